import { gunzipSync } from "node:zlib";
import { decompress as unzstd } from "fzstd";
import { decompressFrameSync } from "lz4-napi";
import { uncompressSync } from "snappy";

const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER_BYTES = 16;

const unsnappy = (bytes: Buffer) => uncompressSync(bytes, { asBuffer: true }) as Buffer;

/** Java's producer frames its blocks. Others send one bare block. */
function unsnappyFramed(bytes: Buffer): Buffer {
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return unsnappy(bytes);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < bytes.length; at += 4 + bytes.readInt32BE(at)) {
    blocks.push(unsnappy(bytes.subarray(at + 4, at + 4 + bytes.readInt32BE(at))));
  }
  return Buffer.concat(blocks);
}

function unzstdToBuffer(bytes: Buffer): Buffer {
  const { buffer, byteOffset, length } = unzstd(bytes);
  return Buffer.from(buffer, byteOffset, length);
}

/** By the number in a batch's attributes. */
export const DECOMPRESSORS: ((bytes: Buffer) => Buffer)[] = [
  (bytes) => bytes,
  gunzipSync,
  unsnappyFramed,
  decompressFrameSync,
  unzstdToBuffer,
];
