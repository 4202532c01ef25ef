// An entry is stored as LZ4 of: the number of its records, each one's gap from the last and its size, and their bytes.
import { lz4 } from "../../../connector/engine/native.ts";
import { viewOf } from "../../../connector/engine/records/byte-writer.ts";
import type { StoredEntry } from "../../store/queues.ts";
import type { Block } from "../block-chunk.ts";

const INT_BYTES = 4;

const headBytesFor = (count: number) => (1 + 2 * count) * INT_BYTES;

/** The records of a queue from the one numbered `first` up to `end`, which all arrived at one time. */
export interface Entry {
  first: number;
  end: number;
  timeMs: number;
  joined: Buffer;
}

function writeBounds({ starts, ends }: Block, head: DataView, from: number): number {
  let at = from;
  for (let index = 0, lastEnd = 0; index < starts.length; index++, at += 2 * INT_BYTES) {
    head.setInt32(at, starts[index] - lastEnd, true);
    lastEnd = ends[index];
    head.setInt32(at + INT_BYTES, lastEnd - starts[index], true);
  }
  return at;
}

/** One buffer for the records of several requests. */
export function joinBlocks(blocks: readonly Block[]): Buffer {
  const count = blocks.reduce((sum, { starts }) => sum + starts.length, 0);
  const head = Buffer.allocUnsafe(headBytesFor(count));
  const view = viewOf(head);
  let at = head.writeInt32LE(count);
  for (const block of blocks) at = writeBounds(block, view, at);
  return Buffer.concat([head, ...blocks.map(({ bytes, ends }) => bytes.subarray(0, ends.at(-1) ?? 0))]);
}

export const entryOf = (joined: Buffer, end: number, timeMs: number): Entry => ({
  first: end - joined.readInt32LE(),
  end,
  timeMs,
  joined,
});

/** The records from the one numbered `from` up to `to`. */
export function recordsIn({ first, end, joined }: Entry, from: number, to: number) {
  const head = viewOf(joined);
  const sizeAt = (index: number, part: number) => head.getInt32((1 + 2 * index + part) * INT_BYTES, true);
  let skipped = headBytesFor(end - first);
  for (let index = 0; index < from - first; index++) skipped += sizeAt(index, 0) + sizeAt(index, 1);
  const starts = new Int32Array(to - from);
  const ends = new Int32Array(to - from);
  for (let index = 0, offset = 0; index < starts.length; index++) {
    starts[index] = offset + sizeAt(from - first + index, 0);
    offset = starts[index] + sizeAt(from - first + index, 1);
    ends[index] = offset;
  }
  return { bytes: joined.subarray(skipped), starts, ends };
}

export const packEntry = (joined: Buffer) => lz4().compress(joined);

export const unpackEntry = ({ bytes, end, timeMs }: StoredEntry) => entryOf(lz4().uncompressSync(bytes), end, timeMs);
