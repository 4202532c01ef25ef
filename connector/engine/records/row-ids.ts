import { randomUUID } from "node:crypto";
import { ByteWriter } from "./byte-writer.ts";

export const ID_LENGTH = 36;
/** The last 62 bits of an id, with the dashes around them. */
export const ID_SUFFIX_LENGTH = 18;
const COUNTER_OFFSET = 1 + 14;
const COUNT_BITS = 12;
const COUNTS = 1 << COUNT_BITS;
const COUNTER_WORDS = Int32Array.from({ length: COUNTS }, (_, count) =>
  Buffer.from((0x7000 + count).toString(16)).readInt32LE(),
);

/** How far the time in ids moves on over `count` of them. */
export const idSpanMs = (count: number) => Math.ceil(count / COUNTS);

/** How the ids of one millisecond begin. */
export const idPrefixAt = (timeMs: number) => timeMs.toString(16).padStart(12, "0").replace(/.{8}/, "$&-");

/**
 * Writes UUIDs of version 7 as text. The time and a counter order a table's rows by arrival; the random part is drawn
 * once per batch, so it says which batch a row came from.
 */
export class RowIds {
  private readonly template = new ByteWriter(256);
  private templateMs = -1;
  private timeMs = 0;
  private count = COUNTS;
  private suffix = "";

  startBatch(uuid: string = randomUUID()): void {
    this.suffix = uuid.slice(-ID_SUFFIX_LENGTH);
    this.count = COUNTS;
    this.templateMs = -1;
  }

  /** The next id, by the clock. */
  write(out: ByteWriter): void {
    if (this.count === COUNTS) {
      this.timeMs = Math.max(Date.now(), this.timeMs + 1);
      this.count = 0;
    }
    this.writeAt(this.timeMs, this.count++, out);
  }

  /** The id that comes `ordinal` places after the first of `startMs`. */
  writeAt(startMs: number, ordinal: number, out: ByteWriter): void {
    const timeMs = startMs + (ordinal >> COUNT_BITS);
    if (timeMs !== this.templateMs) {
      this.templateMs = timeMs;
      this.template.length = 0;
      this.template.string(`${idPrefixAt(timeMs)}-7000${this.suffix}`);
    }
    const start = out.length;
    out.append(this.template);
    out.view.setInt32(start + COUNTER_OFFSET, COUNTER_WORDS[ordinal & (COUNTS - 1)], true);
  }
}
