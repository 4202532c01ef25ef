import fc from "fast-check";
import { expect, test } from "vitest";
import { FrameReader } from "../../../scheduler/sources/kafka/frame-reader.ts";
import { KafkaChunk } from "../../../scheduler/sources/kafka/kafka-chunk.ts";
import { PartitionReader } from "../../../scheduler/sources/kafka/partition-reader.ts";
import { withChecksums } from "../../../tools/fuzz/targets/kafka.ts";

const LABEL = { source: "s", topic: "t", topicId: undefined, isReplayable: true };

function varint(value) {
  const bytes = [];
  let rest = BigInt(value < 0 ? -2 * value - 1 : 2 * value);
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const sized = (bytes) => (bytes ? Buffer.concat([varint(bytes.length), bytes]) : varint(-1));

/** A record batch as Kafka's documentation lays it out. */
function encodeBatch(first, last, records) {
  const firstTime = records[0]?.time ?? 0;
  const body = records.map(({ offset, time, value }) =>
    sized(
      Buffer.concat([
        Buffer.from([0]),
        varint(time - firstTime),
        varint(offset - first),
        sized(Buffer.from("k")),
        sized(value === null ? null : Buffer.from(value)),
        varint(0),
      ]),
    ),
  );
  const batch = Buffer.concat([Buffer.alloc(61), ...body]);
  batch.writeBigInt64BE(BigInt(first));
  batch.writeInt32BE(batch.length - 12, 8);
  batch[16] = 2;
  batch.writeInt32BE(last - first, 23);
  batch.writeBigInt64BE(BigInt(firstTime), 27);
  batch.writeInt32BE(records.length, 57);
  return { last, bytes: withChecksums(batch) };
}

/** Records that compaction has taken leave gaps, and may empty a batch. */
function makeLog(batches, partition) {
  const start = 2 ** 40;
  let offset = start;
  const records = [];
  const encoded = batches.map((entries) => {
    const first = offset;
    const kept = entries.map((entry) => ({ ...entry, partition, offset: offset++ })).filter(({ isGone }) => !isGone);
    records.push(...kept);
    return encodeBatch(first, offset - 1, kept);
  });
  return { start, end: offset, records, encoded };
}

/** Fetches a few batches at a time, the last of them cut short. */
function* readAll(logs, readers, batchesPerFetch) {
  while (readers.some(({ position, limit }) => position < limit)) {
    const chunk = new KafkaChunk(LABEL, readers);
    if (chunk.count > 0) yield chunk;
    const reader = readers.find(({ hasHead, isBehind }) => !hasHead && isBehind);
    if (!reader) continue;
    const { encoded, end } = logs[reader.partition];
    const bytes = encoded
      .filter(({ last }) => last >= reader.fetchOffset)
      .slice(0, batchesPerFetch + 1)
      .map((batch, index) => (index < batchesPerFetch ? batch.bytes : batch.bytes.subarray(0, 30)));
    reader.add({ bytes: Buffer.concat(bytes), end, aborted: [] });
  }
}

const recordsOf = (chunk) =>
  chunk.inputs.map(({ bytes }, index) => [
    chunk.placeOf(index),
    chunk.timesMs[index],
    chunk.ends[index] < 0 ? null : bytes.toString("utf8", chunk.starts[index], chunk.ends[index]),
  ]);
const readerOf = (partition, first, limit) => Object.assign(new PartitionReader(partition, first), { limit });

test("partitions merge by time however they are fetched, and any stretch can be read again in the same order", () => {
  const time = fc.oneof(
    fc.nat(20),
    fc.nat(20).map((step) => step * 1e11),
  );
  const entry = fc.record({
    time,
    value: fc.option(fc.string({ maxLength: 200, size: "max" })),
    isGone: fc.nat(3).map((odds) => odds === 0),
  });
  const partitions = fc.array(fc.array(fc.array(entry, { minLength: 1, maxLength: 6 }), { maxLength: 5 }), {
    minLength: 1,
    maxLength: 7,
  });
  fc.assert(
    fc.property(partitions, fc.integer({ min: 1, max: 5 }), fc.nat(), (all, batchesPerFetch, cut) => {
      const logs = all.map(makeLog);
      const queues = logs.map(({ records }) => [...records]);
      const expected = [];
      while (queues.some(({ length }) => length > 0)) {
        const [earliest] = queues.filter(({ length }) => length > 0).sort((a, b) => a[0].time - b[0].time);
        const { partition, offset, time, value } = earliest.shift();
        expected.push([`t/${partition}/${offset}`, time, value]);
      }
      const chunks = [
        ...readAll(
          logs,
          logs.map(({ start, end }, partition) => readerOf(partition, start, end)),
          batchesPerFetch,
        ),
      ];
      expect(chunks.flatMap(recordsOf)).toEqual(expected);

      let before = 0;
      for (const chunk of chunks) {
        const from = cut % chunk.count;
        const { spans } = chunk.origin.rangeOf(from, chunk.count);
        expect(
          [
            ...readAll(
              logs,
              spans.map((span) => readerOf(...span)),
              1,
            ),
          ].flatMap(recordsOf),
        ).toEqual(recordsOf(chunk).slice(from));
        const resumed = chunk.origin
          .positionAt(from)
          .offsets.map((offset, partition) => readerOf(partition, offset, logs[partition].end));
        expect([...readAll(logs, resumed, 2)].flatMap(recordsOf)).toEqual(expected.slice(before + from));
        before += chunk.count;
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("responses are gathered whole from reads of any size, and other protocols are refused", () => {
  const feed = (bytes, step) => {
    const heard = [];
    const reader = new FrameReader(
      (frame) => heard.push(frame.subarray(4)),
      ({ message }) => heard.push(message),
    );
    for (let at = 0; at < bytes.length; ) {
      const length = bytes.copy(reader.buffer(), 0, at, Math.min(bytes.length, at + step));
      at += length;
      reader.callback(length);
    }
    return heard;
  };
  fc.assert(
    fc.property(
      fc.array(fc.uint8Array({ minLength: 1 }).map(Buffer.from)),
      fc.integer({ min: 1, max: 20 }),
      (bodies, step) => {
        expect(
          feed(Buffer.concat(bodies.flatMap((body) => [Buffer.from([0, 0, 0, body.length]), body])), step),
        ).toEqual(bodies);
      },
    ),
    { seed: 1 },
  );
  expect(feed(Buffer.from("HTTP"), 4)).toEqual(["its answer is not in Kafka's protocol"]);
});
