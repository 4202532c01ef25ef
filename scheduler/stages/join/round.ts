import type { DedupWindow } from "../../../connector/engine/dedup/window.ts";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { RowBatch } from "../../../connector/engine/records/row-batch.ts";
import { noCountsWith } from "../../counts.ts";
import { KafkaChunk, type KafkaPosition } from "../../sources/kafka/kafka-chunk.ts";
import { type KeptChunk, keepRecord } from "../../sources/kept-chunk.ts";
import type { Chunk } from "../../sources/source.ts";
import type { DeadLetter } from "../../store/dead-letters.ts";
import { FILTERED } from "../staged-reader.ts";
import type { LeftTopic } from "./abridged.ts";
import { Frame, Role, setRole } from "./frame.ts";
import type { Side } from "./side.ts";

const DEAD_LETTERS_MAX = 2000;
const noRoundCounts = () => noCountsWith({ right_records: 0, tombstones: 0, keyless: 0 });
export const enum Hand {
  Left,
  Right,
}

/** The next records of both sides, as frames in the order in which the join is to take them. */
export class Round {
  readonly counts = noRoundCounts();
  private readonly uncounted = noRoundCounts();
  readonly deadLetters: DeadLetter[] = [];
  readonly replayedIds: number[] = [];
  /** By hand, for a side with a window. For each frame, a row with its offset, and its claim. */
  readonly claims: (RowBatch | undefined)[];
  /** By hand, where the sides have come. */
  positions: unknown[] = [];
  /** The time of the last record that has moved the clock, or zero. */
  clockMs = 0;
  /** How far its last frame moves the clock. */
  closingMs = 0;
  /** Set if its left records can be read again as they are. */
  leftTopic: LeftTopic | undefined;
  private lastLefts: Chunk | undefined;
  private readBytes = 0;
  /** Of the records since the last frame. */
  private passedClockMs = 0;

  /** `frames` is its buffer, until the next round is made. */
  constructor(
    readonly frames: ByteWriter,
    private readonly sides: readonly Side[],
    private readonly bytesMax: number,
  ) {
    frames.length = 0;
    this.claims = sides.map(({ settings }) => settings.config.dedup && new RowBatch([]));
    for (const side of sides) side.nowMs = Date.now();
  }

  get isEmpty(): boolean {
    return this.readBytes === 0;
  }

  private countsOf({ options }: Side) {
    return options.isUncounted ? this.uncounted : this.counts;
  }

  get isFull(): boolean {
    return this.readBytes >= this.bytesMax || this.deadLetters.length >= DEAD_LETTERS_MAX;
  }

  /** `timeMs` is the record's for matching, and `clockMs` how far it shows time to have come, or zero. */
  add(hand: Hand, chunk: KafkaChunk | KeptChunk, index: number, timeMs: number, clockMs: number): void {
    const { frames } = this;
    const side = this.sides[hand];
    const counts = this.countsOf(side);
    const frame = frames.length;
    counts.read++;
    this.readBytes += Frame.Record + Math.max(0, chunk.ends[index] - chunk.starts[index]);
    if (clockMs > this.passedClockMs) this.passedClockMs = clockMs;
    if (clockMs > 0) this.clockMs = clockMs;
    const fault = side.write(chunk, index, timeMs, frames);
    if (fault === FILTERED) {
      counts.filtered++;
      if (chunk.ends[index] < 0) counts.tombstones++;
    } else if (fault !== undefined) {
      if (!side.options.isUncounted)
        this.deadLetters.push({ ...keepRecord(chunk, index, { readMs: Date.now(), ordinal: 0 }), reason: fault });
      counts.dead_letters++;
    } else {
      this.stamp(frame, chunk, index);
      if (hand === Hand.Right) counts.right_records++;
      else this.lastLefts = chunk;
      const batch = this.claims[hand];
      if (!batch) return;
      if (!side.writeClaim(batch.claims, chunk.timesMs[index])) counts.keyless++;
      batch.out.int32(frame);
      batch.endRow();
    }
  }

  private stamp(frame: number, chunk: KafkaChunk | KeptChunk, index: number): void {
    const { view } = this.frames;
    const kept = chunk instanceof KafkaChunk ? undefined : chunk.placeOf(index).split("/").map(Number);
    view.setInt32(frame + Frame.Partition, kept?.[1] ?? (chunk as KafkaChunk).partitions[index], true);
    view.setFloat64(frame + Frame.Offset, kept?.[2] ?? (chunk as KafkaChunk).offsets[index], true);
    view.setFloat64(frame + Frame.Clock, this.passedClockMs, true);
    this.passedClockMs = 0;
  }

  /** Ends it with a frame that only moves the clock. */
  close(clockMs: number, positions: unknown[]): this {
    const { frames, lastLefts } = this;
    this.closingMs = Math.max(clockMs, this.passedClockMs);
    frames.zeros(Frame.Record);
    frames.view.setFloat64(frames.length - Frame.Record + Frame.Clock, this.closingMs, true);
    this.positions = positions;
    if (lastLefts?.origin?.rangeOf && !lastLefts.originals)
      this.leftTopic = { topicId: (positions[Hand.Left] as KafkaPosition).topicId };
    return this;
  }

  /** The window has to know all earlier rounds, or be able to ask for them. */
  async dropDuplicates(hand: Hand, window: DedupWindow): Promise<void> {
    const batch = this.claims[hand] as RowBatch;
    const framesLeft = () =>
      Array.from({ length: batch.rowCount }, (_, row) => batch.out.view.getInt32(batch.bounds[row], true));
    const all = framesLeft();
    await window.dropDuplicates(batch);
    const kept = framesLeft();
    let next = 0;
    for (const frame of all) {
      if (kept[next] === frame) next++;
      else setRole(this.frames.view, frame, Role.None);
    }
    const counts = this.countsOf(this.sides[hand]);
    counts.duplicates += batch.duplicates;
    if (hand === Hand.Right) counts.right_records -= batch.duplicates;
  }
}
