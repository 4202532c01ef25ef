import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { clusterProxy, startShards } from "../../support/cluster.ts";
import { until } from "../../support/connector.ts";
import { JoinModel, WINDOWS } from "../../support/join-model.ts";
import { range, seeded } from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";
import { joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";
import { startWorkers } from "../../support/workers.ts";

const SEED = Number(process.env.WEIR_TEST_SEED ?? 1);
const T0 = Date.UTC(2026, 0, 1);
const LONG = { timeout: 400_000 };
const QUICK = { batch: { max_rows: 100, max_delay: "50ms" } };
const byFirst = (rows) => rows.toSorted((a, b) => a[0] - b[0]);

/** It holds the second replica back, so that the replicas are far apart, and can kill a worker in the middle of a batch. */
async function unevenServer(below) {
  const server = { onInsert: undefined, port: 0 };
  ({ port: server.port } = await startProxy(inject("connection"), async (call) => {
    if (!call.isInsert) return call.forward();
    if (call.parameters.get("query_id")?.startsWith("weir2:")) await sleep(100);
    const { onInsert } = server;
    server.onInsert = undefined;
    if (!onInsert || below(2)) return call.forward().finally(onInsert);
    onInsert();
  }));
  return server;
}

async function killInMidBatch(server, pipeline, { workers }, send) {
  const killed = new Promise((resolve) => {
    server.onInsert = () => void resolve(Promise.all(workers.map((worker) => worker.kill())));
  });
  await send();
  await killed;
  workers.push(...(await Promise.all([pipeline.serve(), pipeline.serve()])));
}

test(
  "replicas split the partitions, and follow new ones, new fields and a change of their number",
  LONG,
  async (context) => {
    const server = await unevenServer(seeded(SEED));
    const pipeline = await kafkaPipeline(context, {
      topic: { partitions: 2 },
      destination: QUICK,
      clickhouse: { port: server.port },
    });
    const crew = await startWorkers(pipeline, 2);
    const apply = (replicas) => pipeline.ask("apply", pipeline.file({ pipeline: { replicas } }));
    const rows = [];
    function send(count, partitions) {
      const messages = range(count).map(() => {
        const n = rows.length;
        rows.push([n, n % 700 === 699 ? 0.5 : 1]);
        return { partition: n % partitions, value: { n, amount: rows[n][1], [`field${n >> 9}_${n % partitions}`]: n } };
      });
      return pipeline.topic.sendMessages(messages);
    }
    async function expectExact() {
      await crew.hasCounts({ read: rows.length, written: rows.length });
      expect(await pipeline.rows("toInt32(n), toFloat64(amount)")).toEqual(rows);
    }
    await apply(3);
    await crew.hasReplicas(3);
    await send(1000, 2);
    await expectExact();
    await pipeline.topic.grow(5);
    await send(500, 5);
    await expectExact();
    const runs = await pipeline.store("select (counts ->> 'written')::int as written from weir_runs order by replica");
    expect(runs.filter(({ written }) => written > 0).length).toBeGreaterThanOrEqual(3);
    for (const replicas of [2, 1, 4]) {
      await Promise.all([send(1500, 5), apply(replicas)]);
      await crew.hasReplicas(replicas);
    }
    await killInMidBatch(server, pipeline, crew, () => send(1000, 5));
    await expectExact();

    const ends = (await pipeline.topic.admin.fetchTopicOffsets(pipeline.topic.name))
      .toSorted((a, b) => a.partition - b.partition)
      .map(({ high }) => Number(high));
    expect(await pipeline.ask("status", "events")).toMatchObject({ lag: 0, offsets: { events: ends } });
    await until(async () => {
      const [{ partitions }] = await pipeline.topic.admin.fetchOffsets({
        groupId: "weir-events",
        topics: [pipeline.topic.name],
      });
      expect(partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset))).toEqual(
        ends,
      );
    });
  },
);

test.for([
  ["Weir's table", undefined, {}, "key"],
  ["Weir's table, from a topic that is keyed alike,", undefined, {}, "partition"],
  [
    "a given table, from a compacted topic,",
    "(id Int32, n Int32) ENGINE = MergeTree ORDER BY n",
    { "cleanup.policy": "compact", "min.compaction.lag.ms": 1e12 },
    "key",
  ],
])(
  "a window holds in %s across partitions, replicas, kills and changes of their number",
  LONG,
  async ([, given, config, deal], context) => {
    const below = seeded(SEED);
    const server = await unevenServer(below);
    const pipeline = await kafkaPipeline(context, {
      topic: { partitions: 3, config },
      source: { dedup: { key: "id", window: "2s" } },
      destination: QUICK,
      clickhouse: { port: server.port },
    });
    if (given) await pipeline.give(given);
    const crew = await startWorkers(pipeline, 2);
    const counts = { read: 0, written: 0, duplicates: 0, dead_letters: 0 };
    const keptAt = new Map();
    const rows = [];
    function next() {
      const n = counts.read++;
      const id = below(30) === 0 ? null : below(1500);
      const isBroken = below(50) === 0;
      const isRepeat = id !== null && n - (keptAt.get(id) ?? -1e9) < 2000;
      counts[isBroken ? "dead_letters" : isRepeat ? "duplicates" : "written"]++;
      if (!isBroken && !isRepeat) {
        keptAt.set(id, n);
        rows.push([n]);
      }
      // A given table takes another spelling of a column's name.
      const value = {
        n,
        ...(id !== null && { [given && n > 1500 && below(2) ? "ID" : "id"]: id }),
        [`field${n >> 10}`]: 1,
      };
      const place = deal === "key" ? { key: `${n}`, partition: below(3) } : { key: id?.toString() };
      return { ...place, value: isBroken ? "{broken" : value, timestamp: T0 + n };
    }
    const send = (count) => pipeline.topic.sendMessages(range(count).map(next));
    const apply = (replicas) => pipeline.ask("apply", pipeline.file({ pipeline: { replicas } }));
    await send(3000);
    for (const replicas of [2, 3, 1, 2]) {
      await apply(replicas);
      await crew.hasReplicas(replicas);
      await crew.hasCounts({ read: counts.read });
      // Held back, the records are all there when they are read, so their order is known.
      await pipeline.ask("pause", "events");
      await send(1500);
      const resume = () => pipeline.ask("resume", "events");
      await (replicas === 1 ? resume() : killInMidBatch(server, pipeline, crew, resume));
    }
    await crew.hasCounts(counts);
    await crew.hasDeal(deal);
    expect(await pipeline.rows("toInt32(n)")).toEqual(rows);
    expect(new Set((await pipeline.deadLetters()).map(({ position }) => position)).size).toBe(counts.dead_letters);
    expect((await crew.status()).counts.unverified_batches).toBeUndefined();
  },
);

test.for([
  ["inner", "by partition"],
  ["left", "by the key of a window"],
])(
  "a join that is %s, and is dealt %s, gives the model's rows while its replicas change",
  LONG,
  async ([type, deal], context) => {
    const below = seeded(SEED + type.length);
    const server = await unevenServer(below);
    const dedup = { key: "event", window: `${WINDOWS.dedup}ms` };
    const isKeyed = deal !== "by partition";
    const pipeline = await joinPipeline(context, {
      topics: { left: { partitions: 3 }, right: { partitions: 2 } },
      left: { filter: "flag > 0", ...(isKeyed && { dedup }) },
      right: { filter: "flag > 0", dedup },
      join: { type, memory_mb: 2, left: { window: `${WINDOWS.left}ms` }, right: { window: `${WINDOWS.right}ms` } },
      pipeline: { transform: { set: { other: "right_n ?? -1", twice: "n * 2" }, select: ["n", "other", "twice"] } },
      destination: QUICK,
      clickhouse: { port: server.port },
    });
    const crew = await startWorkers(pipeline, 2);
    const model = new JoinModel(type);
    let serial = 0;
    async function send(fromMs, leftCount, rightCount, spanMs, isPast) {
      const logs = [];
      for (const [side, partitions, count] of [
        ["right", 2, rightCount],
        ["left", 3, leftCount],
      ])
        for (const partition of range(partitions)) {
          const log = range(count).map((index) => {
            const n = serial++;
            const event = side === "left" && !isKeyed ? n : below(1500);
            const value = {
              id: below(600),
              event,
              n,
              flag: below(60) === 0 ? "bad" : below(8),
              pad: "x".repeat(below(600)),
            };
            return { side, value, timeMs: fromMs + Math.floor((index * spanMs) / count) };
          });
          await pipeline[side].sendMessages(
            log.map(({ value, timeMs }) => ({ value, timestamp: `${timeMs}`, partition })),
          );
          logs.push(log);
        }
      model.run(logs, isPast);
    }
    const apply = (replicas) => pipeline.ask("apply", pipeline.file({ pipeline: { replicas } }));
    async function expectModel() {
      await crew.hasCounts({ ...model.counts, waiting: model.waiting.length });
      expect(await pipeline.rows("toInt32(n), toInt32(other), toInt32(twice)")).toEqual(byFirst(model.rows));
    }

    await send(Date.now() - 7_200_000, 3000, 2000, 60_000, true);
    await apply(2);
    await until(async () => expect((await crew.status()).counts.written).toBeGreaterThan(500));
    await apply(3);
    await expectModel();

    // Nothing expires ahead of the clock, so these records wait through each change.
    const aheadMs = Date.now() + 1_800_000;
    for (const [step, replicas] of [2, 4, 1].entries()) {
      await pipeline.ask("pause", "events");
      await send(aheadMs + step * 700, 200, 100, 600, false);
      const resume = () => pipeline.ask("resume", "events");
      await (step === 1 ? killInMidBatch(server, pipeline, crew, resume) : resume());
      await expectModel();
      expect(model.waiting.length).toBeGreaterThan(50);
      await apply(replicas);
      await crew.hasReplicas(replicas);
    }
    await send(aheadMs + 2100, 0, 600, 600, false);
    await expectModel();
    expect(await pipeline.deadLetters()).toHaveLength(model.counts.dead_letters);
    expect(await pipeline.sql(`SHOW TABLES FROM ${pipeline.database} LIKE '%join%'`)).toHaveLength(1);
  },
);

test("every command works on all replicas, and a new window's key holds from one place on", LONG, async (context) => {
  const base = { source: { dedup: { key: "id", window: "1h" } }, pipeline: { replicas: 2 }, destination: QUICK };
  const pipeline = await kafkaPipeline(context, { topic: { partitions: 2 }, ...base });
  const crew = await startWorkers(pipeline, 2);
  const twice = (from, count) =>
    range(2 * count).map((index) => ({ id: from + (index >> 1), group: (from + (index >> 1)) % 5 }));
  const strict = { source: { filter: "id < 90 or group.x > 0" } };
  await pipeline.topic.send(twice(0, 100));
  await pipeline.ask("apply", pipeline.file(strict));
  await crew.hasCounts({ read: 200, written: 90, duplicates: 90, dead_letters: 20 });

  await pipeline.ask("apply", pipeline.file());
  expect(await pipeline.ask("dead-letters", "events", "replay")).toMatchObject({ written: 10, duplicates: 10 });
  await crew.hasReplicas(2);
  await pipeline.ask("seek", "events", "--to", "earliest");
  await crew.hasCounts({ read: 420, written: 100, duplicates: 300 });
  await pipeline.ask("seek", "events", "--to", "earliest", "--truncate");
  await crew.hasCounts({ read: 620, written: 200 });
  await crew.hasReplicas(2);
  await pipeline.ask("reset", "events", "--truncate");
  await crew.hasCounts({ read: 200, written: 100, duplicates: 100, dead_letters: 0 });
  expect((await pipeline.rows("toInt32(id)")).flat()).toEqual(range(100));

  await pipeline.ask("apply", pipeline.file({ source: { dedup: { key: "group", window: "1h" } } }));
  await until(async () => expect(await pipeline.store("select from weir_replicas where version = 3")).toHaveLength(1));
  await pipeline.topic.send(twice(100, 50));
  await crew.hasCounts({ read: 300, written: 105 });

  await pipeline.ask("pause", "events");
  expect((await crew.status()).workers).toEqual([null, null]);
  await Promise.all(crew.workers.map((worker) => worker.kill("SIGTERM")));
  await pipeline.ask("resume", "events");
  await pipeline.topic.send([...twice(150, 5), { id: 1000, group: 5 }]);
  expect(await pipeline.run({ source: { dedup: { key: "group", window: "1h" } } })).toMatchObject({
    read: 11,
    written: 1,
  });
  await pipeline.ask("delete", "events");
  expect(await pipeline.sql(`SHOW TABLES FROM ${pipeline.database}`)).toEqual([{ name: "events" }]);
});

test("replicas are refused where they could not keep the records' order", async (context) => {
  const pipeline = await kafkaPipeline(context, { pipeline: { replicas: 2 } });
  expect(await pipeline.refusal("apply", pipeline.file({ pipeline: { schedule: "1h" } }))).toMatch(
    /replicas: must be 1, unless/,
  );
  const dedupe = {
    destination: { mode: "dedupe", primary_key: ["id"] },
    source: { dedup: { key: "event", window: "1h" } },
  };
  expect(await pipeline.refusal("apply", pipeline.file(dedupe))).toMatch(
    /replicas: must be 1 in dedupe mode with a window/,
  );
});

test("a window and dedupe mode hold across the shards of a Distributed table", LONG, async (context) => {
  const shards = await startShards();
  onTestFinished(() => Promise.all(shards.map((shard) => shard.stop())));
  let inserts = 0;
  const { port } = await clusterProxy(shards, "sharded", () => ++inserts % 5 === 0);
  const pipeline = await kafkaPipeline(context, {
    connection: shards[0].connection,
    topic: { partitions: 3 },
    clickhouse: { port, cluster: "sharded" },
    pipeline: { replicas: 2 },
  });
  const crew = await startWorkers(pipeline, 2);
  const windowed = (replicas) =>
    pipeline.file({ source: { dedup: { key: "id", window: "1h" } }, pipeline: { replicas } });
  const latest = { table: "latest", mode: "dedupe", primary_key: ["id"], cursor: "round" };
  await pipeline.ask("apply", pipeline.file({ pipeline: { name: "latest" }, destination: latest }));
  for (const [round, replicas] of [2, 3].entries()) {
    await pipeline.ask("apply", windowed(replicas));
    await crew.hasReplicas(replicas);
    await pipeline.topic.send(
      range(100 + 100 * round)
        .map((id) => ({ id, round }))
        .toReversed(),
    );
    await crew.hasCounts({ written: 100 + 100 * round, duplicates: 100 * round });
  }
  expect(await pipeline.rows("toInt32(id), toInt32(round)")).toEqual(
    range(200).map((id) => [id, Math.floor(id / 100)]),
  );
  await pipeline.hasRows(
    "toInt32(id), toInt32(round)",
    range(200).map((id) => [id, 1]),
    "latest_current",
  );
  for (const { sql } of shards)
    expect((await sql(`SELECT id FROM ${pipeline.database}.events_local`)).length).toBeGreaterThan(50);
});
