import { gunzipSync } from "node:zlib";
import { decompress as unzstd } from "fzstd";
import { lz4, snappy } from "../../../connector/engine/native.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { damaged } from "./varints.ts";

const XERIAL_MAGIC = Buffer.from("\x82SNAPPY\0", "latin1");
const XERIAL_HEADER_BYTES = 16;
/** What zstd's own decoder takes, and so a broker. */
export const ZSTD_WINDOW_MAX = 2 ** 27;
/** Four bytes can stand for a block of 128 KiB. */
const ZSTD_RATIO_MAX = 2 ** 15;

const unsnappy = (bytes: Buffer) => snappy().uncompressSync(bytes, { asBuffer: true }) as Buffer;

/** Java's producer frames its blocks. Others send one bare block. */
function unsnappyFramed(bytes: Buffer): Buffer {
  if (!bytes.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return unsnappy(bytes);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < bytes.length; at += 4 + bytes.readInt32BE(at)) {
    blocks.push(unsnappy(bytes.subarray(at + 4, at + 4 + bytes.readInt32BE(at))));
  }
  return Buffer.concat(blocks);
}

/** The window and the content's size that a frame's header states. The library reserves those before it reads on. */
function zstdClaim(frame: Buffer): number {
  const flags = frame[4];
  const hasWindow = (flags & 0x20) === 0;
  const sizeAt = (hasWindow ? 6 : 5) + [0, 1, 2, 4][flags & 3];
  return Math.max(hasWindow ? 2 ** (10 + (frame[5] >> 3)) : 0, flags >= 0x80 ? frame.readUInt32LE(sizeAt) : 0);
}

function unzstdToBuffer(bytes: Buffer): Buffer {
  if (zstdClaim(bytes) > Math.max(ZSTD_WINDOW_MAX, ZSTD_RATIO_MAX * bytes.length)) throw new RangeError("too large");
  const { buffer, byteOffset, length } = unzstd(bytes);
  return Buffer.from(buffer, byteOffset, length);
}

/** By the number in a batch's attributes. */
const DECOMPRESSORS: ((bytes: Buffer) => Buffer)[] = [
  (bytes) => bytes,
  gunzipSync,
  unsnappyFramed,
  (bytes) => lz4().decompressFrameSync(bytes),
  unzstdToBuffer,
];

export function decompress(codec: number, bytes: Buffer): Buffer {
  try {
    return DECOMPRESSORS[codec](bytes);
  } catch (error) {
    if (error instanceof ConfigError) throw error;
    damaged(error);
  }
}
