import { execFileSync } from "node:child_process";
import kafkajs from "kafkajs";
import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { needs } from "../../support/programs.ts";
import { replicatedPipeline } from "../../support/workers.ts";

const T0 = Date.UTC(2026, 0, 1);
const HOUR_MS = 3_600_000;
const partitionMetadata = range(2).map((partitionId) => ({ partitionId, leader: 0 }));
const homeOf = (id) => kafkajs.Partitioners.DefaultPartitioner()({ partitionMetadata, message: { key: `${id}` } });
/** By partition, the ids that a producer puts there. */
const IDS = range(2).map((partition) => range(10_000).filter((id) => homeOf(id) === partition));
const keyed = (id, n, more = {}) => ({ key: `${id}`, value: { id, n }, ...more });
const astray = (id, n, more = {}) => keyed(id, n, { partition: 1 - homeOf(id), ...more });
const windowed = (dedup = {}, source = {}) => ({ source: { dedup: { key: "id", window: "1h", ...dedup }, ...source } });

/** Sends a new id to each of some partitions. `sent` has the records' numbers. */
function timedSender(topic) {
  const unused = IDS.map((ids) => [...ids]);
  const sent = [];
  async function sendAt(hours, partitions) {
    const ids = partitions.map((partition) => unused[partition].pop());
    await topic.sendMessages(
      ids.map((id) => keyed(id, sent.push(sent.length) - 1, { timestamp: T0 + hours * HOUR_MS })),
    );
    return ids;
  }
  return { sent, sendAt };
}

/** Sends until the first replica, if it were alone, would let the keys from before `hours` expire. */
function twoLooksAt(hours, store, send) {
  const looks = new Set();
  return until(async () => {
    await send();
    const [{ look }] = await store("select progress #> '{expiries,events,look}' as look from weir_pipelines");
    if (look?.watermarkMs === T0 + hours * HOUR_MS) looks.add(look.atMs);
    expect(looks.size).toBe(2);
  });
}

test.for([0, 1])("a stray in partition %i meets its twin, whichever comes first", async (partition, context) => {
  const pipeline = await replicatedPipeline(context, 2, windowed({}, { filter: "n >= 0" }));
  const { apply, topic, hasCounts, hasReplicas, hasDeal, rows, attempt } = pipeline;
  const [first, second, third] = IDS[1 - partition];
  const [local] = IDS[partition];
  await apply();
  await topic.sendMessages([
    keyed(first, 0),
    keyed(local, 1),
    keyed(first, 2, { value: `{"id":${first}.0,"n":2}` }),
    // The window sees none of these, so they may lie anywhere.
    astray(first, -1),
    astray(first, 3, { value: { n: 3 } }),
    astray(first, 4, { value: "{broken" }),
    astray(first, 5, { value: null }),
  ]);
  await hasCounts({ read: 7, written: 3, duplicates: 1 });
  await hasDeal("partition");

  // The first has a message key that belongs here, but that is not what the window compares.
  await topic.sendMessages([keyed(local, 6, { value: `{"id":${first}e0,"n":6}` }), astray(second, 7), keyed(local, 8)]);
  await hasCounts({ read: 10, written: 4, duplicates: 3 });
  expect((await attempt("status", "events")).stdout).toMatch(
    new RegExp(`dealt +events by key, since the message ${topic.name}/${partition}/\\d+ is not keyed by id`),
  );

  await apply({ pipeline: { replicas: 3 } });
  await hasReplicas(3);
  await topic.sendMessages([keyed(second, 9), keyed(first, 10), keyed(local, 11)]);
  await hasCounts({ read: 13, written: 4, duplicates: 6 });
  await hasDeal("partition");

  await topic.sendMessages([astray(third, 12), keyed(third, 12)]);
  await hasCounts({ read: 15, written: 5, duplicates: 7 });
  expect((await rows("toInt32(n)")).flat()).toEqual([0, 1, 3, 7, 12]);
  expect(await pipeline.store("select from weir_runs where status = 'failed'")).toEqual([]);
});

test.for(["murmur2", "consistent", "fnv1a"])(
  "a topic that %s places by a part of the key stays split, until it grows",
  async (partitioner, context) => {
    const kcat = needs(context, "kcat", "apt-get install kcat");
    const pipeline = await replicatedPipeline(context, 2, {
      ...windowed({ key: ["kind", "user"] }),
      topic: { partitions: 3 },
    });
    const { apply, topic, hasCounts, hasDeal, rows } = pipeline;
    const lines = range(200).map((n) => {
      const user = `${"ü".repeat(n % 3)}${(n >> 1) ** 3}`;
      return `${user}|${JSON.stringify({ kind: n % 2, user, n }).replaceAll("ü", "\\u00fc")}`;
    });
    const options = ["-P", "-b", topic.broker, "-t", topic.name, "-K", "|", "-X", `partitioner=${partitioner}`];
    const send = () => execFileSync(kcat, options, { input: lines.join("\n") });
    send();
    send();
    await apply();
    await hasCounts({ read: 400, written: 200 });
    await hasDeal("partition");
    await topic.grow(5);
    send();
    await hasCounts({ read: 600, written: 200 });
    await hasDeal("key");
    expect((await rows("toInt32(n)")).flat()).toEqual(range(200));
  },
);

test("keys of a split topic are deleted, but not while a replica that is behind may need them", async (context) => {
  const pipeline = await replicatedPipeline(context, 2, windowed({ window: "1s", lateness: "1s" }));
  const { apply, ask, topic, hasCounts, hasReplicas, store, sql, database } = pipeline;
  const { sent, sendAt } = timedSender(topic);
  await apply({ pipeline: { replicas: 1 } });
  await sendAt(0, [0, 1]);
  await hasCounts({ written: 2 });
  await apply();
  await hasReplicas(2);
  await sendAt(0, [0, 1]);
  const [{ name }] = await sql(`SHOW TABLES FROM ${database} LIKE '%window%'`);
  await until(async () => {
    await sendAt(1, [0, 1]);
    expect(await sql(`SELECT 1 FROM ${database}.${name} WHERE _weir_window_time = ${T0}`)).toEqual([]);
  });
  await hasCounts({ written: sent.length });

  await ask("pause", "events");
  await store("update weir_replicas set due_at = now() + interval '1 hour'");
  const [id] = await sendAt(2, [0]);
  await topic.sendMessages([astray(id, -1, { timestamp: T0 + 2 * HOUR_MS })]);
  await sendAt(3, Array(40).fill(0));
  await ask("resume", "events");
  await twoLooksAt(3, store, () => sendAt(3, [0]));
  await store("update weir_replicas set due_at = now()");
  await hasCounts({ read: sent.length + 1, written: sent.length, duplicates: 1 });
  expect((await pipeline.rows("toInt32(n)")).flat()).toEqual(sent);
});

test("a replica whose records are live but older keeps its keys through a regroup", async (context) => {
  const pipeline = await replicatedPipeline(context, 2, windowed({ window: "1s", lateness: "1s" }));
  const { apply, topic, hasCounts, rows, store } = pipeline;
  const { sent, sendAt } = timedSender(topic);
  await apply();
  const [id] = await sendAt(0, [1]);
  await until(async () =>
    expect(await store("select from weir_replicas where progress #> '{expiries,events}' is not null")).toHaveLength(1),
  );
  await twoLooksAt(3, store, () => Promise.all([sendAt(3, [0]), sendAt(0, [1])]));
  await topic.sendMessages([astray(id, -1, { timestamp: T0 })]);
  await hasCounts({ read: sent.length + 1 });
  expect((await rows("toInt32(n)")).flat()).toEqual(sent);
});

test("a split holds through a seek and a replay, and a regroup does not pass over a new topic", async (context) => {
  const { apply, ask, topic, hasCounts, hasDeal, hasReplicas, rows, status } = await replicatedPipeline(
    context,
    2,
    windowed(),
  );
  const messages = range(20).map((id) => keyed(id, id));
  await apply();
  await topic.sendMessages([...messages, { value: "{broken" }]);
  await hasCounts({ read: 21, written: 20 });
  await ask("seek", "events", "--to", "earliest");
  await hasCounts({ read: 42, written: 20 });
  await ask("dead-letters", "events", "replay");
  await hasReplicas(2);
  await topic.sendMessages(messages);
  await hasCounts({ written: 20, duplicates: 40 });
  await hasDeal("partition");

  await ask("pause", "events");
  await topic.recreate();
  await topic.sendMessages([...messages, keyed(20, 20)]);
  await apply({ pipeline: { replicas: 3 } });
  await ask("resume", "events");
  await until(async () => expect(JSON.stringify(await status())).toMatch(/was deleted and made again/));
  await ask("seek", "events", "--to", "earliest");
  await hasReplicas(3);
  await hasCounts({ written: 21, duplicates: 60 });
  expect((await rows("toInt32(n)")).flat()).toEqual(range(21));
});
