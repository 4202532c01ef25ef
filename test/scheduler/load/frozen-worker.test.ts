import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { ClickHouse } from "../../../connector/engine/clickhouse/client.ts";
import { connectionSchema } from "../../../spec/connection.ts";
import { destination, until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { startProxy, startRelay } from "../../support/proxy.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";

const IDS = range(10);
const events = IDS.map((id) => ({ id }));
const rows = IDS.map((id) => [id]);

/** Each worker has its own way to ClickHouse. */
const THROUGH_PORT = { clickhouse: { port: `\${PORT}` } };
const serve = (pipeline, file, environment) => pipeline.start(["serve", "--port", "0", file], environment);

test("an insert whose last byte comes after a takeover is not doubled in a table that keeps no tokens", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.give("(id Int32) ENGINE = MergeTree ORDER BY id");
  await pipeline.topic.send(events);
  const file = pipeline.file(THROUGH_PORT);
  let hasAnswer = false;
  async function beforeLastByte() {
    process.kill(frozen.pid, "SIGSTOP");
    let asked = 0;
    const { port } = await startProxy(inject("connection"), async (call) => {
      const reply = await call.forward();
      if (call.isInsert || reply.body.includes("QUERY_WITH_SAME_ID")) asked++;
      return reply;
    });
    serve(pipeline, file, { PORT: port });
    // The other has either sent the batch again, or been told to wait.
    await until(() => expect(asked).toBeGreaterThan(0));
    process.kill(frozen.pid, "SIGCONT");
  }
  const { port } = await startProxy(inject("connection"), (call) =>
    call.isInsert ? call.forward({ beforeLastByte }).finally(() => (hasAnswer = true)) : call.forward(),
  );
  const frozen = serve(pipeline, file, { PORT: port });
  await until(() => expect(hasAnswer).toBe(true));
  await until(async () => expect((await pipeline.store("select counts from weir_pipelines"))[0].counts.read).toBe(10));
  expect(await pipeline.rows("id")).toEqual(rows);
});

test("a worker that freezes in mid-insert into Weir's table does not hold up one that stood by", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.topic.send(events.slice(0, 5));
  await pipeline.run();
  const file = pipeline.file(THROUGH_PORT);
  let isFrozen = false;
  let waits = 0;
  for (const _ of range(2)) {
    const { port } = await startProxy(inject("connection"), async (call) => {
      const freezes = call.isInsert && !isFrozen;
      isFrozen ||= freezes;
      const beforeLastByte = () => new Promise(() => process.kill(worker.pid, "SIGSTOP"));
      const reply = await call.forward(freezes ? { beforeLastByte } : undefined);
      if (reply.body.includes("QUERY_WITH_SAME_ID")) waits++;
      return reply;
    });
    const worker = serve(pipeline, file, { PORT: port });
  }
  await until(async () => expect(await pipeline.store("select id from weir_workers")).toHaveLength(2));
  // Each looks for the others several times a second.
  await sleep(2000);
  await pipeline.topic.send(events.slice(5));
  await until(async () => expect(await pipeline.rows("toInt32(id)")).toEqual(rows));
  expect([isFrozen, waits]).toEqual([true, 0]);
});

test("a worker that wakes in the middle of a rebuild, past its lease, asks nothing more of ClickHouse", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.topic.send(events);
  await pipeline.run();
  const file = pipeline.file({ ...THROUGH_PORT, destination: { order_by: ["id"] } });
  let callsBefore = 0;
  const { port, calls } = await startProxy(inject("connection"), async (call) => {
    const reply = await call.forward();
    if (!/^CREATE TABLE.*_weir_scratch/.test(call.sql)) return reply;
    process.kill(frozen.pid, "SIGSTOP");
    callsBefore = calls.length;
    return reply;
  });
  // It cannot hear from the store that its lease is gone.
  const url = new URL(pipeline.environment.DATABASE_URL);
  url.port = (await startRelay(url.port, () => (callsBefore > 0 ? "cut" : undefined))).port;
  const frozen = serve(pipeline, file, { PORT: port, DATABASE_URL: url.href });
  await until(() => expect(callsBefore).toBeGreaterThan(0));
  await serve(pipeline, file, { PORT: inject("connection").port }).logged(/Schema of/);
  process.kill(frozen.pid, "SIGCONT");
  await frozen.logged(/"level":"error"/);
  expect(calls.slice(callsBefore).map(({ sql }) => sql)).toEqual([]);
  expect(await pipeline.rows("toInt32(id)")).toEqual(rows);
});

test("a body that is still on its way out when the lease ends is not stored", async () => {
  const { sql, database } = destination();
  await sql(`CREATE DATABASE ${database}`);
  await sql(`CREATE TABLE ${database}.events (id UInt64) ENGINE = Memory`);
  let hasEnded = false;
  const relay = await startRelay(inject("connection").port, (sent) => {
    hasEnded ||= sent.includes("query=INSERT");
  });
  const server = await ClickHouse.connect(connectionSchema.parse({ ...inject("connection"), port: relay.port }), {
    graceMs: 0,
    warn() {},
    guard() {
      if (hasEnded) throw new Error("The lease has ended.");
    },
  });
  onTestFinished(() => server.close());
  // More than a socket takes at once.
  const inserting = server.insert(`INSERT INTO ${database}.events FORMAT RowBinary`, Buffer.alloc(2 ** 24), {});
  await expect(inserting).rejects.toThrow("The lease has ended.");
  await sleep(500);
  expect(await sql(`SELECT id FROM ${database}.events LIMIT 1`)).toEqual([]);
});

test("a worker that has lost its lease, and does not know yet, adds nothing to the schema's history", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.topic.send(events);
  const { port } = await startProxy(inject("connection"), async (call) => {
    if (/^CREATE TABLE.*`events`/.test(call.sql))
      await pipeline.store(`update weir_pipelines
        set epoch = epoch + 1, owner = '{"id":"other","host":"other","pid":1}', lease_until = now() + interval '1 hour'`);
    return call.forward();
  });
  await pipeline.refusal("run", pipeline.file({ clickhouse: { port } }));
  expect(await pipeline.store("select status from weir_schemas")).toEqual([{ status: "applying" }]);
});
