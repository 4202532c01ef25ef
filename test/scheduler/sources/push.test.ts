import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../../../dist/tools/servers.js";
import { send } from "../../support/api.ts";
import { until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { servePush } from "../../support/push.ts";
import { counts, needsPostgres, pipelineFrom } from "../../support/scheduler.ts";

const MIB = 2 ** 20;
const httpPipeline = (context, options = {}) =>
  pipelineFrom(context, (part) => ({ http: part("http") }), {
    destination: { batch: { max_delay: "100ms" } },
    ...options,
  });
const lines = (events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

test("each layout of JSON is loaded through the stages, and a body that is refused leaves nothing", async (context) => {
  const pipeline = await httpPipeline(context, {
    source: { filter: "id != 0", dedup: { key: "id", window: "1h" } },
    pipeline: { transform: { set: { half: "id == 2" } } },
  });
  const beganMs = Date.now();
  const server = await servePush(
    pipeline,
    pipeline.file({ destination: { columns: [{ name: "at", from: "_push.received_at" }] } }),
  );
  const accepted = [
    ['{"id":1}', 1],
    ['\ufeff[{"id":2},\n {"id":0}]', 2],
    ['\ufeff{"id":3}\r\n\r\n{"id":\r\n{"id":9007199254740993}', 3],
    ['{"id":4}{"id":5} {"id":1}', 3],
    ['{\n  "id": 6\n}\n', 1],
    [gzipSync('{"id":7}\n{"id":2}\n'), 2, { "content-encoding": "gzip", "content-type": "text/plain" }],
    ["", 0],
  ];
  const answers = await Promise.all(accepted.map(([body, , headers]) => server.post(body, headers)));
  expect(answers.map(({ text }) => JSON.parse(text).accepted)).toEqual(accepted.map(([, count]) => count));

  const padded = `{"id":20}${" ".repeat(16 * MIB)}`;
  const refused = [
    [400, '[{"id":20},{"id":'],
    [400, '{"id":20}{"id":21}{"id"'],
    [400, gzipSync('{"id":20}\n'.repeat(100)).subarray(0, -6)],
    [400, Buffer.from([0x92, 0xd7, 0, 0x81, 0xa2, 0x69, 0x64, 20])],
    [413, gzipSync(padded)],
    [413, "{}\n".repeat(1_000_001)],
    [415, '{"id":20}', { "content-encoding": "zstd" }],
    [404, '{"id":20}', {}, "/ingest/other"],
    [404, "", {}, "/ingest/a%00"],
    [404, "", {}, "/ingest/events/v1/logs"],
  ];
  for (const [status, ...sent] of refused) expect((await server.post(...sent)).status).toBe(status);
  // Both are answered though their bodies never end.
  for (const [headers, start] of [
    [{ "content-length": 17 * MIB }, "{"],
    [{}, padded],
  ]) {
    const endless = request(`${server.url}/ingest/events`, { method: "POST", headers }).on("error", () => {});
    endless.write(start);
    expect((await once(endless, "response"))[0].statusCode).toBe(413);
    endless.destroy();
  }

  await server.post('{"id":8}');
  const ids = [1, 2, 3, 4, 5, 6, 7, 8, "9007199254740993"];
  await pipeline.hasRows(
    `toString(id), half, toUnixTimestamp64Milli(at) BETWEEN ${beganMs} AND ${Date.now()}`,
    ids.map((id) => [String(id), id === 2, 1]),
  );
  expect(await pipeline.deadLetters()).toMatchObject([{ record: '{"id":' }]);
  await until(async () => expect(await pipeline.store("select 1 from weir_queue_entries")).toEqual([]));
  expect(await pipeline.ask("status", "events")).toMatchObject({
    lag: 0,
    schedule: "continuous",
    counts: counts({ read: 13, written: 9, duplicates: 2, filtered: 1, dead_letters: 1 }),
  });
});

test("a paused pipeline buffers up to its limit, and no command drops what it has accepted", async (context) => {
  const pipeline = await httpPipeline(context, { http: { buffer_mb: 1 } });
  const { ask, refusal, file, hasRows } = pipeline;
  const server = await servePush(pipeline, file());
  await server.post('{"id":0}');
  await hasRows("toInt32(id)", [[0]]);
  await ask("pause", "events");
  const post = (id) => server.post(lines([{ id, noise: randomBytes(450_000).toString("base64") }]));
  expect([(await post(1)).status, (await post(2)).status]).toEqual([200, 200]);
  expect(await post(3)).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
  expect(await ask("status", "events")).toMatchObject({ lag: 2 });
  expect(JSON.stringify(await ask("check", file()))).toMatch(/waiting to be loaded: 2.*noise/);

  expect(await refusal("seek", "events", "--to", "latest")).toMatch(/skips none/);
  expect(await refusal("apply", file({ source: { name: "renamed" } }))).toMatch(/Renaming/);
  expect(await refusal("apply", file({ source: { name: "f", http: undefined, file: { path: "none" } } }))).toMatch(
    /not loaded \(2\)/,
  );
  await ask("seek", "events", "--to", "earliest");
  await ask("reset", "events");
  await ask("apply", file({ source: { name: "renamed" }, destination: { table: "events" } }));
  await ask("resume", "events");
  await until(async () => expect((await post(4)).status).toBe(200));
  await hasRows("toInt32(id)", [[0], [1], [2], [4]]);
});

test("`run` loads what waits, and repeats a batch that a crash cut in the middle of a request", async (context) => {
  const pipeline = await httpPipeline(context, { destination: { batch: { max_rows: 7 } } });
  await pipeline.ask("apply", pipeline.file(), "--paused");
  const server = await servePush(pipeline, []);
  for (const first of [0, 10, 20]) await server.post(lines(range(10).map((id) => ({ id: first + id }))));
  await server.kill();
  await pipeline.ask("resume", "events");
  await pipeline.crash(2);
  expect(await pipeline.run()).toEqual(counts({ read: 23, written: 23 }));
  await pipeline.hasRows(
    "toInt32(id)",
    range(30).map((id) => [id]),
  );
});

test("a reset after a crash loads nothing twice", async (context) => {
  const pipeline = await httpPipeline(context, { destination: { batch: { max_rows: 7 } } });
  await pipeline.ask("apply", pipeline.file(), "--paused");
  const server = await servePush(pipeline, []);
  await server.post(lines(range(30).map((id) => ({ id }))));
  await server.kill();
  await pipeline.ask("resume", "events");
  await pipeline.crash(2);
  await pipeline.ask("reset", "events");
  await pipeline.crash(2);
  // As a crash between a commit and its drop leaves the queue.
  await pipeline.store("update weir_pipelines set pending = null");
  await pipeline.store(
    `update weir_pipelines set progress = jsonb_set(progress::jsonb, '{positions,events,next}', '28')`,
  );
  await pipeline.ask("reset", "events");
  await pipeline.run();
  expect(await pipeline.rows("toInt32(id)")).toEqual(range(30).map((id) => [id]));
});

test("a buffer that is full of what was loaded just before a crash is emptied", async (context) => {
  const pipeline = await httpPipeline(context, { http: { buffer_mb: 1 } });
  await pipeline.ask("apply", pipeline.file(), "--paused");
  const server = await servePush(pipeline, []);
  await server.post(lines([{ id: 1, noise: randomBytes(MIB).toString("base64") }]));
  await pipeline.store(
    `update weir_pipelines set progress = jsonb_set(progress::jsonb, '{positions}', '{"events":{"channel":"http","next":1}}')`,
  );
  expect((await server.post('{"id":2}')).status).toBe(429);
  await pipeline.ask("resume", "events");
  await until(async () => expect((await server.post('{"id":2}')).status).toBe(200));
  await pipeline.hasRows("toInt32(id)", [[2]]);
});

test("a large batch is sent once senders fall quiet, and a small one waits for its delay", async (context) => {
  const pipeline = await httpPipeline(context, { destination: { batch: { max_delay: "1h" } } });
  await pipeline.give("(id Int32) ENGINE = MergeTree ORDER BY id");
  const server = await servePush(pipeline, pipeline.file());
  await server.post('{"id":1}\n'.repeat(50_000));
  await pipeline.hasRows("toInt32(count())", [[50_000]]);
  await server.post('{"id":2}');
  await sleep(1000);
  expect(await pipeline.rows("toInt32(count())")).toEqual([[50_000]]);
});

test("senders are checked as the API's callers are, and the ingest token can only push", async (context) => {
  const pipeline = await httpPipeline(context);
  const open = await servePush(pipeline, pipeline.file());
  const guarded = await servePush(pipeline, [], { WEIR_API_TOKEN: "all", WEIR_INGEST_TOKEN: "push" });
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  const cases = [
    [200, open, {}],
    [403, open, { host: "weir.example" }],
    [403, open, { origin: "http://other.example" }],
    [401, guarded, {}],
    [401, guarded, bearer("wrong")],
    [200, guarded, { ...bearer("push"), host: "weir.example" }],
    [200, guarded, bearer("all")],
  ];
  for (const [id, [status, server, headers]] of cases.entries())
    expect((await server.post(lines([{ id }]), headers)).status).toBe(status);
  for (const path of ["/api/v1/pipelines", "/metrics"])
    expect((await send(guarded.url + path, { headers: bearer("push") })).status).toBe(401);
  await pipeline.hasRows("toInt32(id)", [[0], [5], [6]]);
});

test("a worker with too many bytes in flight answers 429 until stalled senders leave or are refused, and one whose store is down 503", async (context) => {
  needsPostgres(context);
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const pipeline = await httpPipeline(context, { postgresUrl: postgres.url });
  const server = await servePush(pipeline, pipeline.file());
  const spaces = Buffer.alloc(16 * MIB, " ");
  const open = () => request(`${server.url}/ingest/events`, { method: "POST" }).on("error", () => {});
  async function stall(senders) {
    await Promise.all(senders.map((sent) => new Promise((resolve) => sent.write(spaces, resolve))));
    await sleep(1000);
    await until(async () => expect((await server.post(" ")).status).toBe(429));
  }
  const [leaving, staying] = [range(8).map(open), range(8).map(open)];
  await stall(leaving);
  for (const sent of leaving) sent.destroy();
  await until(async () => expect((await server.post('{"id":0}')).status).toBe(200));
  const firstAnswer = Promise.any(staying.map((sent) => once(sent, "response")));
  await stall(staying);
  await until(async () => expect((await server.post('{"id":1}')).status).toBe(200));
  expect((await firstAnswer)[0]).toMatchObject({ statusCode: 503, headers: { "retry-after": "1" } });
  for (const sent of staying) sent.destroy();

  await postgres.kill();
  expect(await server.post('{"id":2}')).toMatchObject({ status: 503, headers: { "retry-after": "1" } });
  await postgres.restart();
  await until(async () => expect((await server.post('{"id":3}')).status).toBe(200));
  await pipeline.hasRows("toInt32(id)", [[0], [1], [3]]);
});

test("large requests that overlap keep their own bytes, and Postgres gets their space back without autovacuum", async (context) => {
  needsPostgres(context);
  const postgres = await startPostgres();
  onTestFinished(() => postgres.stop());
  const events = range(96).map((id) => ({ id, noise: randomBytes(300_000 + 1000 * id).toString("base64") }));
  const pipeline = await httpPipeline(context, {
    postgresUrl: postgres.url,
    destination: { batch: { max_rows: events.length, max_delay: "1h" } },
  });
  await pipeline.give("(id Int32, noise String) ENGINE = MergeTree ORDER BY id");
  const server = await servePush(pipeline, pipeline.file());
  await pipeline.store("alter table weir_queue_entries set (autovacuum_enabled = off, toast.autovacuum_enabled = off)");
  const storedMib = async () =>
    (await pipeline.store("select pg_table_size('weir_queue_entries') as size"))[0].size / MIB;
  const unsent = events.slice(1).values();
  await Promise.all(
    range(8).map(async () => {
      for (const event of unsent) await server.post(lines([event]));
    }),
  );
  expect(await storedMib()).toBeGreaterThan(32);
  await server.post(lines([events[0]]));
  await pipeline.hasRows(
    "id, lower(hex(SHA256(noise)))",
    events.map(({ id, noise }) => [id, createHash("sha256").update(noise).digest("hex")]),
  );
  await until(async () => expect(await storedMib()).toBeLessThan(1));
});

test.for([
  ["two workers on Postgres", 2, false],
  ["one on the embedded store", 1, true],
])("killing %s under load loses no acknowledged event, and doubles none", async ([, workers, isEmbedded], context) => {
  const EVENTS_EACH = 20;
  const pipeline = await httpPipeline(context);
  const environment = isEmbedded ? { DATABASE_URL: "" } : {};
  const file = pipeline.file();
  const servers = [];
  while (servers.length < workers) servers.push(await servePush(pipeline, file, environment));
  const acknowledged = [];
  let requests = 0;
  let isSending = true;
  onTestFinished(() => (isSending = false));
  async function keepSending() {
    while (isSending) {
      const request = requests++;
      const body = lines(range(EVENTS_EACH).map((event) => ({ request, event })));
      const { status } = await servers[request % workers].post(body).catch(() => ({}));
      if (status === 200) acknowledged.push(request);
      await sleep(10);
    }
  }
  const senders = range(6).map(keepSending);
  const stored = () =>
    pipeline.sql(
      `SELECT toInt32(request) AS request, toInt32(count()) AS rows, toInt32(uniqExact(event)) AS events FROM ${pipeline.database}.events GROUP BY 1`,
    );
  for (const round of range(4)) {
    const newest = requests;
    await until(async () => expect((await stored()).some(({ request }) => request > newest)).toBe(true));
    await servers[round % workers].kill();
    servers[round % workers] = await servePush(pipeline, file, environment);
  }
  isSending = false;
  await Promise.all(senders);
  await until(async () => {
    const found = new Set((await stored()).map(({ request }) => request));
    expect(acknowledged.filter((request) => !found.has(request))).toEqual([]);
    expect(JSON.parse((await send(`${servers[0].url}/api/v1/pipelines/events?fresh=true`)).text).lag).toBe(0);
  });
  expect((await stored()).filter(({ rows, events }) => rows !== EVENTS_EACH || events !== EVENTS_EACH)).toEqual([]);
});
