// An entry is stored as LZ4 of: the number of its records, each one's gap from the last and its size, and their bytes.
import { compress, uncompressSync } from "lz4-napi";
import type { StoredEntry } from "../../store/queues.ts";
import type { Block } from "../block-chunk.ts";

const INT_BYTES = 4;

/** The records of a queue from the one numbered `first`, which all arrived at one time. */
export interface Entry {
  first: number;
  timeMs: number;
  block: Block;
}

export const endOf = ({ first, block }: Entry) => first + block.starts.length;

/** One buffer for the records of several requests. */
export function joinBlocks(blocks: readonly Block[]): Buffer {
  const count = blocks.reduce((sum, { starts }) => sum + starts.length, 0);
  const head = new DataView(new ArrayBuffer((1 + 2 * count) * INT_BYTES));
  head.setInt32(0, count, true);
  let at = INT_BYTES;
  for (const { starts, ends } of blocks) {
    for (let index = 0; index < starts.length; index++, at += 2 * INT_BYTES) {
      head.setInt32(at, starts[index] - (index === 0 ? 0 : ends[index - 1]), true);
      head.setInt32(at + INT_BYTES, ends[index] - starts[index], true);
    }
  }
  return Buffer.concat([
    Buffer.from(head.buffer),
    ...blocks.map(({ bytes, ends }) => bytes.subarray(0, ends.at(-1) ?? 0)),
  ]);
}

export function entryOf(joined: Buffer, end: number, timeMs: number): Entry {
  const head = new DataView(joined.buffer, joined.byteOffset);
  const count = head.getInt32(0, true);
  const headBytes = (1 + 2 * count) * INT_BYTES;
  const block: Block = { bytes: joined.subarray(headBytes), starts: [], ends: [] };
  for (let at = INT_BYTES, offset = 0; at < headBytes; at += 2 * INT_BYTES) {
    offset += head.getInt32(at, true);
    block.starts.push(offset);
    offset += head.getInt32(at + INT_BYTES, true);
    block.ends.push(offset);
  }
  return { first: end - count, timeMs, block };
}

export const packEntry = (joined: Buffer) => compress(joined);

export const unpackEntry = ({ bytes, end, timeMs }: StoredEntry) => entryOf(uncompressSync(bytes), end, timeMs);
