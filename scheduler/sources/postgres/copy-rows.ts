import type { Block } from "../block-chunk.ts";

const SIGNATURE_BYTES = 19;
const BLOCK_BYTES = 2 ** 19;

/** Where the fields of a row of a pass lie, in COPY's binary format. */
const enum Field {
  Oid = 6,
  Page = 14,
  Slot = 18,
  JsonLength = 20,
  Json = 24,
}

/** The table or partition of the row whose JSON starts at `start`. */
export const oidAt = (bytes: Buffer, start: number) => bytes.readUInt32BE(start - Field.Json + Field.Oid);
export const placeAt = (bytes: Buffer, start: number) =>
  `(${bytes.readUInt32BE(start - Field.Json + Field.Page)},${bytes.readUInt16BE(start - Field.Json + Field.Slot)})`;

/** Notes where each row's JSON lies in the output of a pass. */
export async function* copyBlocks(reads: AsyncIterable<Buffer>): AsyncGenerator<Block> {
  let waiting: Buffer[] = [];
  let waitingBytes = 0;
  let neededBytes = BLOCK_BYTES;
  let first = SIGNATURE_BYTES;
  function take(): Block {
    const bytes = Buffer.concat(waiting);
    const block: Block = { bytes, starts: [], ends: [] };
    let at = first;
    neededBytes = BLOCK_BYTES;
    while (at + Field.Json <= bytes.length) {
      const end = at + Field.Json + bytes.readInt32BE(at + Field.JsonLength);
      if (end > bytes.length) {
        neededBytes = Math.max(BLOCK_BYTES, end - at);
        break;
      }
      block.starts.push(at + Field.Json);
      block.ends.push(end);
      at = end;
    }
    first = 0;
    waiting = [bytes.subarray(at)];
    waitingBytes = waiting[0].length;
    return block;
  }
  for await (const read of reads) {
    waiting.push(read);
    waitingBytes += read.length;
    if (waitingBytes >= neededBytes) yield take();
  }
  yield take();
}
