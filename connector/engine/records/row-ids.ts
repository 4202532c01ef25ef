import { randomUUID } from "node:crypto";
import { ByteWriter } from "./byte-writer.ts";

export const ID_LENGTH = 36;
/** The last 62 bits of an id, with the dashes around them. */
export const ID_SUFFIX_LENGTH = 18;
const COUNTER_OFFSET = 1 + 14;
const COUNTS = 4096;
const COUNTER_WORDS = Int32Array.from({ length: COUNTS }, (_, count) =>
  Buffer.from((0x7000 + count).toString(16)).readInt32LE(),
);

export interface IdOrigin {
  timeMs: number;
  uuid: string;
}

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
  private timeMs = 0;
  private count = COUNTS;
  private suffix = "";
  private followsClock = true;

  /** With an `origin`, the ids depend on nothing else, so that the batch can be made again. */
  startBatch(origin?: IdOrigin): void {
    this.suffix = (origin?.uuid ?? randomUUID()).slice(-ID_SUFFIX_LENGTH);
    this.followsClock = origin === undefined;
    if (origin) this.timeMs = origin.timeMs - 1;
    this.count = COUNTS;
  }

  write(out: ByteWriter): void {
    if (this.count === COUNTS) this.tick();
    const start = out.length;
    out.append(this.template);
    out.view.setInt32(start + COUNTER_OFFSET, COUNTER_WORDS[this.count++], true);
  }

  private tick(): void {
    this.timeMs = Math.max(this.followsClock ? Date.now() : 0, this.timeMs + 1);
    this.count = 0;
    this.template.length = 0;
    this.template.string(`${idPrefixAt(this.timeMs)}-7000${this.suffix}`);
  }
}
