import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { crc32c } from "@node-rs/crc32";
import { compressFrameSync } from "lz4-napi";
import { compressSync } from "snappy";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { FRAME_BYTES_MAX, FrameReader } from "../../../scheduler/sources/kafka/frame-reader.ts";
import { KafkaChunk } from "../../../scheduler/sources/kafka/kafka-chunk.ts";
import { PartitionReader } from "../../../scheduler/sources/kafka/partition-reader.ts";
import { BatchError } from "../../../scheduler/sources/kafka/varints.ts";
import type { Target } from "../target.ts";

/** After its length, as a zigzag varint of one byte. */
const sized = (text: string) => String.fromCharCode(2 * text.length) + text;

/** One with a key and a header, and a tombstone. */
export const RECORDS = Buffer.from(
  sized(`\0\0\0${sized("key")}${sized('{"id":1}')}\x02${sized("h")}${sized("v")}`) +
    sized(`\0\x02\x02${sized("k")}\x01\0`),
  "latin1",
);

export function batchOf(attributes: number, records: Buffer, offset = 0): Buffer {
  const header = Buffer.alloc(61);
  header.writeInt32BE(offset, 4);
  header.writeInt32BE(49 + records.length, 8);
  header.writeInt8(2, 16);
  header.writeInt16BE(attributes, 21);
  header.writeInt32BE(1, 23);
  header.writeInt32BE(2, 57);
  return Buffer.concat([header, records]);
}

/** A copy in which each batch has its checksum, or none that is mutated would get past that. */
export function withChecksums(batches: Buffer): Buffer {
  const copy = Buffer.from(batches);
  for (let at = 0; at + 21 <= copy.length; ) {
    const end = at + 12 + copy.readUInt32BE(at + 8);
    copy.writeUInt32BE(crc32c(copy.subarray(at + 21, end)), at + 17);
    at = end;
  }
  return copy;
}

function framed(bytes: Buffer): Buffer {
  const size = Buffer.alloc(4);
  size.writeInt32BE(bytes.length);
  return Buffer.concat([size, bytes]);
}

const XERIAL_HEADER = Buffer.from("\x82SNAPPY\0\0\0\0\x01\0\0\0\x01", "latin1");
/** A frame of one block that is stored as it is. */
const ZSTD_HEADER = Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, 0, (RECORDS.length << 3) | 1, RECORDS.length >> 5, 0);

export const kafkaBatches: Target = {
  seeds: [
    Buffer.concat([batchOf(0, RECORDS), batchOf(0x18, RECORDS, 2), batchOf(0x30, RECORDS, 4)]),
    batchOf(0, RECORDS),
    batchOf(1, gzipSync(RECORDS)),
    batchOf(2, compressSync(RECORDS)),
    batchOf(2, Buffer.concat([XERIAL_HEADER, framed(compressSync(RECORDS))])),
    batchOf(3, compressFrameSync(RECORDS)),
    batchOf(4, Buffer.concat([ZSTD_HEADER, RECORDS])),
  ],
  refusals: [BatchError],
  check(bytes) {
    const reader = new PartitionReader(0, 0);
    reader.add({ partition: 0, isOutOfRange: false, bytes: withChecksums(bytes), end: 0, aborted: [] });
    for (let count = 0; reader.isReady; ) {
      const chunk = new KafkaChunk({ source: "s", topic: "t", topicId: undefined, isReplayable: true }, [reader]);
      count += chunk.count;
      assert(count <= 1000 * bytes.length, "more records than bytes");
      for (let index = 0; index < chunk.count; index++) {
        assert(chunk.ends[index] <= chunk.inputs[index].bytes.length, "a value past its batch");
        const meta = new ByteWriter();
        chunk.writeMeta(index, meta);
        JSON.parse(meta.written().toString());
      }
    }
  },
};

export const kafkaFrames: Target = {
  seeds: [Buffer.concat([framed(RECORDS), framed(Buffer.of(1))])],
  refusals: [],
  // A frame gets its whole size at once, up to this. Pages that the socket does not fill take no memory.
  reservedBytes: FRAME_BYTES_MAX,
  check(bytes) {
    const frames: Buffer[] = [];
    let hasFailed = false;
    const reader = new FrameReader(
      (frame) => frames.push(frame),
      () => (hasFailed = true),
    );
    for (let at = 0; at < bytes.length && !hasFailed; ) {
      const length = bytes.copy(reader.buffer(), 0, at, at + 1 + (bytes[at] % 16));
      reader.callback(length);
      at += length;
    }
    for (const frame of frames) assert.equal(frame.readInt32BE(), frame.length - 4);
    const joined = Buffer.concat(frames);
    assert.deepEqual(joined, bytes.subarray(0, joined.length));
  },
};
