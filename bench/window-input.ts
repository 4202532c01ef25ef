// A stream that has run for a week, and the records that come next, each marked with the windows that must drop it.
import { open } from "node:fs/promises";
import { randomFrom } from "../tools/seeded.ts";
import { recordMaker, SHAPES } from "./shapes.ts";

export const [SHAPE] = SHAPES;
export const WINDOWS = { small: { ms: 3_600_000, mark: 1 }, large: { ms: 7 * 86_400_000, mark: 2 } };
export type Window = (typeof WINDOWS)["small"];
/** The field that has the sum of the marks. */
export const MARKS = "user_id";
export const WEEK_START_MS = Date.UTC(2026, 0, 1);
/** One of so many of the week's keys is loaded through Weir, and can be repeated. */
const SAMPLE_EVERY = 200;
const REPEAT_EVERY = 6;
const RECENT_IDS = 1000;
const LINES_AT_ONCE = 10_000;

export interface Input {
  /** As JSON Lines, and as Airbyte messages. */
  linesPath: string;
  messagesPath: string;
  records: number;
  fromMs: number;
  /** By a window's mark, how many it must keep. */
  kept: Record<number, number>;
}

type Event = { id: number; timeMs: number; marks: number };

export class WindowInput {
  readonly sampleSize: number;
  /** Between two new keys. */
  private readonly stepMs: number;
  private readonly below: (limit: number) => number;
  private readonly recordAt: (index: number) => object;
  /** For each window, when it last kept each key of the sample. */
  private readonly keptAtMs = new Map<Window, Float64Array>();
  private newKeys = 0;

  constructor(
    keys: number,
    seed: number,
    private readonly directory: string,
  ) {
    this.sampleSize = Math.ceil(keys / SAMPLE_EVERY);
    this.stepMs = WINDOWS.large.ms / keys;
    this.below = randomFrom(seed);
    this.recordAt = recordMaker(SHAPE, seed);
    for (const window of Object.values(WINDOWS)) this.keptAtMs.set(window, new Float64Array(this.sampleSize));
  }

  sample(): Promise<Input> {
    return this.write(this.sampleSize, WEEK_START_MS, (id) =>
      this.sampled(id, WEEK_START_MS + Math.floor(id * SAMPLE_EVERY * this.stepMs)),
    );
  }

  /** Every sixth is a repeat. One repeat in `oldEvery` is of a key from anywhere in the week, which may have lapsed by now. */
  next(records: number, oldEvery: number): Promise<Input> {
    this.newKeys++;
    return this.write(records, this.nowMs, (index) => {
      if (index % REPEAT_EVERY < REPEAT_EVERY - 1)
        return { id: this.sampleSize + ++this.newKeys, timeMs: this.nowMs, marks: 0 };
      if (this.below(oldEvery) === 0) return this.sampled(this.below(this.sampleSize), this.nowMs);
      const back = this.below(Math.min(RECENT_IDS, index >> 1, Math.floor(WINDOWS.small.ms / this.stepMs)) || 1);
      const marks = WINDOWS.small.mark + WINDOWS.large.mark;
      return { id: this.sampleSize + this.newKeys - back, timeMs: this.nowMs, marks };
    });
  }

  private get nowMs(): number {
    return WEEK_START_MS + WINDOWS.large.ms + Math.floor(this.newKeys * this.stepMs);
  }

  private sampled(id: number, timeMs: number): Event {
    let marks = 0;
    for (const [{ ms, mark }, keptAtMs] of this.keptAtMs) {
      if (timeMs - keptAtMs[id] < ms) marks += mark;
      else keptAtMs[id] = timeMs;
    }
    return { id, timeMs, marks };
  }

  private async write(records: number, fromMs: number, eventAt: (index: number) => Event): Promise<Input> {
    const [linesPath, messagesPath] = ["lines", "messages"].map((name) => `${this.directory}/${name}.jsonl`);
    const files = await Promise.all([open(linesPath, "w"), open(messagesPath, "w")]);
    const kept = { [WINDOWS.small.mark]: 0, [WINDOWS.large.mark]: 0 };
    for (let first = 0; first < records; first += LINES_AT_ONCE) {
      let [lines, messages] = ["", ""];
      for (let index = first; index < Math.min(records, first + LINES_AT_ONCE); index++) {
        const { id, timeMs, marks } = eventAt(index);
        for (const { mark } of this.keptAtMs.keys()) if (!(marks & mark)) kept[mark]++;
        const created_at = new Date(timeMs).toISOString();
        const data = JSON.stringify(Object.assign(this.recordAt(index), { id, [MARKS]: marks, created_at }));
        lines += `${data}\n`;
        messages += `{"type":"RECORD","record":{"stream":"events","data":${data},"emitted_at":${timeMs}}}\n`;
      }
      await Promise.all([files[0].writeFile(lines), files[1].writeFile(messages)]);
    }
    await Promise.all(files.map((file) => file.close()));
    return { linesPath, messagesPath, records, fromMs, kept };
  }
}
