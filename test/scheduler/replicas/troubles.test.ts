import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { scratchDirectory, scratchFile, until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { avroType, framed, makeRegistry, record } from "../../support/registry.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";
import { replicatedPipeline } from "../../support/workers.ts";

test("the heartbeat does not deadlock with a transaction that takes the replicas in their order", async (context) => {
  const { apply, hasReplicas, store } = await replicatedPipeline(context, 3);
  await apply();
  await hasReplicas(3);
  const touch = (replica) => `update weir_replicas set lag = 0 where replica = ${replica};`;
  // A scan now comes to it last.
  await store(touch(1));
  await store(`do $$ begin ${touch(1)} perform pg_sleep(3); ${touch(2)} end $$`);
  expect(await store("select from weir_replicas where lease_until > now()")).toHaveLength(2);
});

test("`resume --force` holds for a failing replica while another is sound", async (context) => {
  const { apply, ask, sendTo, hasCounts, status } = await replicatedPipeline(context, 2);
  const broken = Array(150).fill("{broken");
  await apply();
  await sendTo(1, broken);
  await until(async () => expect(await status()).toMatchObject({ paused_by: "failures", workers: [null, null] }));
  await ask("resume", "events", "--force");
  // The new table has the other replica start over.
  await sendTo(
    0,
    range(150).map((n) => ({ n })),
  );
  await hasCounts({ written: 150 });
  for (const total of [300, 450, 600]) {
    await sendTo(1, broken);
    await hasCounts({ dead_letters: total });
  }
  expect((await status()).paused_by).toBe(null);
});

test("a stream that goes on failing under a new version still waits between its tries", async (context) => {
  const { apply, store } = await replicatedPipeline(context, 1, { kafka: { topic: "none" } });
  const row = async () => (await store("select failures, retry_at from weir_pipelines"))[0];
  await apply();
  await until(async () => expect((await row()).failures).toBeGreaterThan(0));
  await apply({ kafka: { topic: "none_either" } });
  await until(async () => expect((await row()).retry_at).toBe(null));
});

test("a replica that has read nothing yet makes no table in place of a given one that is away", async (context) => {
  const { apply, give, sendTo, hasCounts, hasRows, status, sql, database } = await replicatedPipeline(context, 2);
  await give("(n Int32) ENGINE = MergeTree ORDER BY n");
  await apply();
  await sendTo(0, [{ n: 0 }]);
  await hasCounts({ written: 1 });
  await sql(`RENAME TABLE ${database}.events TO ${database}.away`);
  await sendTo(1, [{ n: 1 }]);
  await until(async () => expect((await status()).last_error.message).toMatch(/is gone, and it was not Weir's/));
  await sql(`RENAME TABLE ${database}.away TO ${database}.events`);
  await hasRows("n", [[0], [1]]);
});

test("the run of a replica that is killed and then done away with is not left open", async (context) => {
  const { apply, run, ask, hasReplicas, workers } = await replicatedPipeline(context, 2);
  const statuses = async () => (await ask("runs", "events")).map(({ status }) => status);
  await apply();
  await hasReplicas(2);
  await until(async () => expect(await statuses()).toEqual(["running", "running"]));
  await workers[0].kill();
  await run();
  expect(await statuses()).toEqual(["succeeded", "interrupted", "interrupted"]);
});

test("no message is lost between replicas that could not all read it", async (context) => {
  const registry = await makeRegistry();
  const { apply, ask, refusal, file, sendTo, topic, hasReplicas, hasCounts, hasRows, store } = await replicatedPipeline(
    context,
    2,
    {
      // So it is dealt by key from the start.
      topic: { partitions: 1 },
      kafka: { registry: { url: registry.url } },
      source: { dedup: { key: "id", window: "1h" } },
    },
  );
  const schema = record("Event", { id: "int" });
  const delaySecond = (delay) => store(`update weir_replicas set due_at = now() + interval '${delay}'`);
  await apply();
  await hasReplicas(2);
  await ask("pause", "events");
  await topic.grow(2);
  await delaySecond("1 hour");
  await ask("resume", "events");
  await sendTo(
    1,
    range(20).map((id) => framed(1, avroType(schema).toBuffer({ id }))),
  );
  await hasCounts({ dead_letters: 20 });
  expect(await refusal("apply", file({ kafka: { registry: undefined } }))).toMatch(/format of events cannot change/);

  expect(registry.register("events-value", schema)).toBe(1);
  await delaySecond("0");
  await ask("dead-letters", "events", "replay");
  await hasRows(
    "toInt32(id)",
    range(20).map((id) => [id]),
  );
});

test("no message is lost between replicas when their schema file is edited", async (context) => {
  const schema = record("Event", { id: "int", n: "int" });
  const schema_file = scratchFile(schema);
  const { apply, ask, sendTo, hasReplicas, hasCounts, hasRows, store } = await replicatedPipeline(context, 2, {
    topic: { partitions: 1 },
    kafka: { format: "avro", schema_file },
    source: { dedup: { key: "id", window: "1h" } },
  });
  const send = (from) =>
    sendTo(
      0,
      range(20, from).map((id) => avroType(schema).toBuffer({ id, n: id + 100 })),
    );
  await apply();
  await hasReplicas(2);
  await ask("pause", "events");
  await store("update weir_replicas set due_at = now() + interval '1 hour'");
  await ask("resume", "events");
  await send(0);
  await until(async () => expect((await ask("status", "events")).counts.written).toBeGreaterThan(0));
  // The same bytes now have another key, and only the second replica starts after that.
  writeFileSync(schema_file, JSON.stringify(record("Event", { n: "int", id: "int" })));
  await store("update weir_replicas set due_at = now()");
  const before = range(20).map((id) => [id]);
  await hasRows("id", before);
  const dealing = () => store("select progress ->> 'dealing' from weir_pipelines");
  const firstDealing = await dealing();
  await ask("pause", "events");
  await ask("resume", "events");
  await until(async () => expect(await dealing()).not.toEqual(firstDealing));
  await send(20);
  await hasCounts({ read: 40 });
  await hasRows("id", [...before, ...range(20, 120).map((id) => [id])]);
});

test("a pipeline stays with one worker's embedded ClickHouse", async (context) => {
  const { topic, file, start, ask, store, environment } = await kafkaPipeline(context, { topic: { partitions: 2 } });
  const homes = [environment.WEIR_DATA_DIR, scratchDirectory()];
  const servers = homes.map((WEIR_DATA_DIR) => start(["serve", "--port", "0"], { WEIR_DATA_DIR }));
  for (const server of servers) await server.logged(/Serving on/);
  await topic.send(range(4).map((n) => ({ n })));
  const destination = { clickhouse: "embedded", batch: { max_delay: "50ms" } };
  await ask("apply", file({ pipeline: { replicas: 2, destination } }));
  await until(async () => expect((await ask("status", "events")).counts.written).toBe(4));
  const { workers } = await ask("status", "events");
  const home = servers.findIndex(({ pid }) => workers.some((worker) => worker?.endsWith(`:${pid}`)));
  const query = start(["sql", "SELECT toInt32(count()) AS rows FROM events", "--json"], { WEIR_DATA_DIR: homes[home] });
  expect((await query.exited()).stdout).toMatch(/\b4\b/);

  await ask("pause", "events");
  await until(async () => expect(await store("select 1 from weir_runs where ended_at is null")).toEqual([]));
  process.kill(servers[home].pid, "SIGSTOP");
  await store("update weir_workers set seen_at = now() + interval '1 hour'");
  await ask("resume", "events");
  await sleep(2500);
  process.kill(servers[home].pid, "SIGCONT");
  await topic.send([{ n: 4 }]);
  await until(async () => expect((await ask("status", "events")).counts.written).toBe(5));
  expect(await store("select 1 from weir_runs where status = 'failed'")).toEqual([]);

  await servers[home].kill("SIGTERM");
  await servers[1 - home].logged(/in the embedded ClickHouse of another data directory/);
});

test("`check` goes by the offsets of all replicas", async (context) => {
  const { apply, ask, file, sendTo, hasCounts } = await replicatedPipeline(context, 2);
  await apply();
  await sendTo(1, [{ n: 1 }]);
  await hasCounts({ written: 1 });
  expect(JSON.stringify(await ask("check", file()))).toMatch(/and 0 offsets to read/);
});

test("replicas share a topic on the embedded store too", async (context) => {
  const { apply, sendTo, hasCounts, hasReplicas } = await replicatedPipeline(context, 3, { isEmbedded: true });
  for (const [round, replicas] of [3, 2].entries()) {
    await apply({ pipeline: { replicas } });
    await hasReplicas(replicas);
    for (const partition of range(3)) await sendTo(partition, [{ [`n${partition}`]: round }]);
    await hasCounts({ read: 3 + 3 * round, written: 3 + 3 * round });
  }
});
