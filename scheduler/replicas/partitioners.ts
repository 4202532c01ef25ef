// How Kafka's clients turn a message's key into a number, whose remainder is its partition. They run for each record, and
// are written out because kafkajs's murmur2 allocates at every step, and a call to Node's crc32 costs more than a short key's sum.
import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";

const MURMUR = 0x5bd1e995;

/** Java's client and kafkajs. */
function murmur2({ view, length }: ByteWriter): number {
  const tail = length & ~3;
  let hash = 0x9747b28c ^ length;
  for (let at = 0; at < tail; at += 4) {
    const word = Math.imul(view.getInt32(at, true), MURMUR);
    hash = Math.imul(hash, MURMUR) ^ Math.imul(word ^ (word >>> 24), MURMUR);
  }
  for (let at = tail; at < length; at++) hash ^= view.getUint8(at) << (8 * (at - tail));
  if (tail < length) hash = Math.imul(hash, MURMUR);
  hash = Math.imul(hash ^ (hash >>> 13), MURMUR);
  return (hash ^ (hash >>> 15)) & 0x7fffffff;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let rest = byte;
  for (let bit = 0; bit < 8; bit++) rest = (rest >>> 1) ^ (rest & 1 ? 0xedb88320 : 0);
  return rest;
});

/** librdkafka. */
function crc32({ view, length }: ByteWriter): number {
  let hash = -1;
  for (let at = 0; at < length; at++) hash = CRC_TABLE[(hash ^ view.getUint8(at)) & 0xff] ^ (hash >>> 8);
  return ~hash >>> 0;
}

/** Sarama. */
function fnv1a({ view, length }: ByteWriter): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = 0; at < length; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x01000193);
  return Math.abs(hash);
}

/** In the order in which they are tried. The store has their names, so none may change. */
export const PARTITIONERS = { murmur2, crc32, fnv1a };

export type Partitioner = keyof typeof PARTITIONERS;
