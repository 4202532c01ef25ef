import { execFileSync } from "node:child_process";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { needs } from "../../support/programs.ts";
import { listen } from "../../support/proxy.ts";
import { counts, kafkaPipeline } from "../../support/scheduler.ts";

const events = (count, from = 0) => range(count, from).map((id) => ({ id }));
const ids = (count, from = 0) => range(count, from).map((id) => [id]);
const ID = "toInt32(id)";
const T0 = Date.UTC(2026, 0, 1);

test("every partition is read, and a later run goes on from there", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context, { topic: { partitions: 12 } });
  await topic.send(events(5000));
  expect(await run()).toEqual(counts({ read: 5000, written: 5000 }));
  expect(await run()).toEqual(counts({}));
  await topic.send(events(7, 5000));
  expect(await run()).toEqual(counts({ read: 7, written: 7 }));
  expect(await rows(ID)).toEqual(ids(5007));
  const [{ partitions }] = await topic.admin.fetchOffsets({ groupId: "weir-events", topics: [topic.name] });
  expect(partitions.reduce((sum, { offset }) => sum + Number(offset), 0)).toBe(5007);
});

test("a partition that is added later is read from its start, also by a pipeline that started at the end", async (context) => {
  const { topic, file, serve, hasRows, run, ask } = await kafkaPipeline(context, { kafka: { start: "latest" } });
  await topic.send(events(3, 100));
  expect(await run()).toEqual(counts({}));
  await topic.grow(2);
  await topic.sendMessages([{ value: { id: 0 }, partition: 1 }]);
  await serve(file());
  await hasRows(ID, ids(1));
  await topic.grow(3);
  await topic.sendMessages([1, 2].map((id) => ({ value: { id }, partition: id })));
  await hasRows(ID, ids(3));
  await until(async () =>
    expect(await ask("status", "events")).toMatchObject({ state: "running", lag: 0, counts: { written: 3 } }),
  );
});

test("it can start at a time, or where another group has come", async (context) => {
  const { topic, run, rows, ask, refusal, file } = await kafkaPipeline(context, { topic: { partitions: 3 } });
  await topic.sendMessages(
    range(10).map((id) => ({ value: { id }, partition: id === 0 ? 2 : id % 2, timestamp: T0 + id * 1000 })),
  );
  await run({ kafka: { start: { timestamp: "2026-01-01T01:00:06+01:00" } } });
  expect(await rows(ID)).toEqual(ids(4, 6));

  await ask("reset", "events", "--truncate");
  const kafka = { start: { group: topic.name } };
  expect(await refusal("run", file({ kafka }))).toMatch(/has no offsets/);
  await topic.admin.setOffsets({
    groupId: topic.name,
    topic: topic.name,
    partitions: [0, 1].map((partition) => ({ partition, offset: "3" })),
  });
  await run({ kafka });
  expect(await rows(ID)).toEqual([[0], [7], [8], [9]]);
});

test.for(["gzip", "snappy", "lz4", "zstd"])(
  "%s batches from librdkafka and from Java are read",
  async (codec, context) => {
    const kcat = needs(context, "kcat", "apt-get install kcat");
    const { topic, run, rows } = await kafkaPipeline(context);
    const text = (id) => `é${"word ".repeat(id % 90)}`;
    const lines = (from) => range(3000, from).map((id) => JSON.stringify({ id, text: text(id) }));
    execFileSync(kcat, ["-P", "-b", topic.broker, "-t", topic.name, "-z", codec], { input: lines(0).join("\n") });
    // The broker compresses these itself, with Java's libraries.
    const resources = [{ type: 2, name: topic.name, configEntries: [{ name: "compression.type", value: codec }] }];
    await topic.admin.alterConfigs({ resources });
    await until(async () =>
      expect(
        (await topic.admin.describeConfigs({ resources: [{ ...resources[0], configNames: ["compression.type"] }] }))
          .resources[0].configEntries[0].configValue,
      ).toBe(codec),
    );
    await topic.send(lines(3000));
    await run();
    expect(await rows(`${ID}, text`)).toEqual(range(6000).map((id) => [id, text(id)]));
  },
);

test("only committed transactions are loaded, and an open one holds back what follows it", async (context) => {
  const { topic, run, rows, ask } = await kafkaPipeline(context);
  const [first, second] = await Promise.all(
    ["a", "b"].map((name) =>
      topic.newProducer({ transactionalId: topic.name + name, idempotent: true, maxInFlightRequests: 1 }),
    ),
  );
  const begin = async (producer, id) => {
    const transaction = await producer.transaction();
    await topic.sendMessages([{ value: { id } }], transaction);
    return transaction;
  };
  const [aborted, committed] = [await begin(first, -1), await begin(second, 0)];
  await topic.sendMessages([{ value: { id: -2 } }], aborted);
  await aborted.abort();
  await committed.commit();
  await (await begin(first, 1)).commit();
  await (await begin(second, -3)).abort();
  const open = await begin(first, 2);
  await topic.send(events(1, 3));
  await until(async () => expect((await run()) && (await rows(ID))).toEqual(ids(2)));
  await open.commit();
  await until(async () => expect((await run()) && (await rows(ID))).toEqual(ids(4)));
  expect((await ask("status", "events")).lag).toBe(0);
});

test("a compacted topic is read across its gaps, and its tombstones are counted", async (context) => {
  const config = { "cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0 };
  const { topic, run, rows, ask } = await kafkaPipeline(context, {
    topic: { config },
    destination: { columns: [{ name: "at", from: "_kafka.offset" }] },
  });
  const round = (number, keys) =>
    topic.sendMessages(
      keys.map((id) => ({ key: `k${id}`, value: { id, number }, timestamp: Date.now() + number * 10 })),
    );
  for (const [number, keys] of [range(50), range(50), range(25), [99]].entries()) await round(number, keys);
  await topic.sendMessages([{ key: "gone", value: null, timestamp: Date.now() + 1000 }]);
  await until(async () => {
    await run();
    const loaded = await rows(`${ID}, toInt32(number), toInt32(at)`);
    await ask("reset", "events", "--truncate");
    expect(loaded).toEqual([
      ...range(25).map((id) => [id, 2, 100 + id]),
      ...range(25, 25).map((id) => [id, 1, 50 + id]),
      [99, 3, 125],
    ]);
  });
  expect(await run()).toEqual(counts({ read: 52, written: 51, filtered: 1, tombstones: 1 }));
});

test("key, headers, partition, offset and timestamp can be columns", async (context) => {
  const columns = ["key", "headers", "partition", "offset", "timestamp", "topic"].map((name) => ({
    name,
    from: `_kafka.${name}`,
  }));
  const { topic, run, sql, database, rows } = await kafkaPipeline(context, {
    topic: { partitions: 2 },
    destination: { columns: [...columns, { name: "trace", from: "_kafka.headers.trace.id" }] },
  });
  await topic.sendMessages([
    { value: { id: 0 }, partition: 1, key: 'a"\\\né', headers: { "trace.id": "t1", other: "" }, timestamp: T0 + 5 },
    { value: { id: 1 }, partition: 1, timestamp: T0 },
    { value: { id: 2 }, partition: 0, key: Buffer.from("00ff80fe01", "hex"), timestamp: T0 },
  ]);
  await run();
  const common = { partition: 1, topic: topic.name };
  expect(await sql(`SELECT * FROM ${database}.events WHERE id < 2 ORDER BY id`)).toEqual([
    {
      ...common,
      id: "0",
      key: 'a"\\\né',
      headers: { "trace.id": "t1", other: "" },
      offset: "0",
      timestamp: "2026-01-01T00:00:00.005Z",
      trace: "t1",
    },
    { ...common, id: "1", key: null, headers: {}, offset: "1", timestamp: "2026-01-01T00:00:00.000Z", trace: null },
  ]);
  expect(await rows("hex(key)", "events WHERE id = 2")).toEqual([["00FF80FE01"]]);
});

test("offsets lost to retention stop the pipeline until someone accepts the loss", async (context) => {
  const { topic, run, rows, refusal, file, ask } = await kafkaPipeline(context, { topic: { partitions: 2 } });
  await topic.send(events(4));
  await run();
  await topic.send(events(6, 4));
  await topic.admin.deleteTopicRecords({ topic: topic.name, partitions: [{ partition: 0, offset: "4" }] });
  expect(await refusal("run", file())).toMatch(
    /Partition 0 .* offsets 2 to 3 were deleted before they were read.*scheduler seek events --to available/,
  );
  expect((await ask("status", "events")).state).toBe("failing");
  await ask("seek", "events", "--to", "available");
  await run();
  expect((await rows(ID)).flat()).toEqual([0, 1, 2, 3, 5, 7, 8, 9]);
});

test("a recreated topic is reported, even once it has grown past the saved offsets", async (context) => {
  const { topic, file, serve, hasRows, ask } = await kafkaPipeline(context);
  await topic.send(events(2));
  const server = await serve(file());
  await hasRows(ID, ids(2));
  await topic.recreate();
  await topic.send(events(5, 2));
  await server.logged(/was deleted and made again/);
  await hasRows(ID, ids(2));
  await ask("seek", "events", "--to", "earliest");
  await hasRows(ID, ids(7));
});

test("a message larger than a fetch is read", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context, {
    topic: { partitions: 3, config: { "max.message.bytes": 20e6 } },
  });
  for (const id of range(3)) await topic.sendMessages([{ partition: id, value: { id, text: "x".repeat(10e6) } }]);
  await run();
  expect(await rows(`${ID}, toInt32(length(text))`)).toEqual(range(3).map((id) => [id, 10e6]));
});

test("a frozen broker at the head of the list is passed over", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context);
  const frozen = await listen(createServer((socket) => socket.on("error", () => {}).resume()));
  await topic.send(events(3));
  await run({ kafka: { brokers: [`127.0.0.1:${frozen}`, topic.broker] } });
  expect(await rows(ID)).toEqual(ids(3));
});
