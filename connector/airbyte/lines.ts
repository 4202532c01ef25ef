import { Char } from "../engine/records/chars.ts";

export const LINE_BYTES_MAX = 128 * 2 ** 20;
const NEWLINE = Buffer.from("\n");

/**
 * Regroups bytes into runs of whole lines, each ending in LF. Only a line that spans reads is copied. A line over the
 * limit is passed on unfinished, at once, for the reader to refuse.
 */
export async function* wholeLines(reads: AsyncIterable<Buffer>): AsyncGenerator<Buffer[]> {
  let partial: Buffer[] = [];
  let partialBytes = 0;
  for await (const read of reads) {
    const firstEnd = read.indexOf(Char.Newline) + 1;
    if (firstEnd === 0) {
      partial.push(Buffer.from(read));
      partialBytes += read.length;
      if (partialBytes > LINE_BYTES_MAX) break;
      continue;
    }
    const lastEnd = read.lastIndexOf(Char.Newline) + 1;
    yield [Buffer.concat([...partial, read.subarray(0, firstEnd)]), read.subarray(firstEnd, lastEnd)];
    partial = [Buffer.from(read.subarray(lastEnd))];
    partialBytes = read.length - lastEnd;
  }
  yield [Buffer.concat([...partial, NEWLINE])];
}
