import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, test } from "vitest";
import { until } from "../../support/connector.ts";
import { listen, startProxy } from "../../support/proxy.ts";
import { counts, filePipeline, kafkaPipeline } from "../../support/scheduler.ts";

const RUNS = "select cause, status, error, started_at, ended_at from weir_runs order by id";
const hasRuns = (store, expected) => until(async () => expect(await store(RUNS)).toMatchObject(expected));
const overlaps = (runs) => runs.filter((run, index) => index > 0 && run.started_at < runs[index - 1].ended_at);

/** Each run takes at least `ms`. */
const slowServer = async (ms) => ({
  port: (
    await startProxy(inject("connection"), (call) => sleep(call.sql.includes("version()") ? ms : 0).then(call.forward))
  ).port,
});

test("runs that were missed in downtime are made up once, and the history says so", async (context) => {
  const { write, ask, file, store, serve, hasRows } = await filePipeline(context, {
    pipeline: { schedule: "0 3 * * *", timezone: "Asia/Tokyo" },
  });
  write("a.jsonl", '{"id":1}\n');
  await ask("apply", file());
  const { next_run_at } = await ask("status", "events");
  expect(next_run_at).toMatch(/T18:00:00/);
  await store("update weir_pipelines set due_at = due_at - interval '72 hours'");
  await serve();
  await hasRows("id", [["1"]]);
  await until(async () => expect(await ask("status", "events")).toMatchObject({ state: "idle", next_run_at }));
  expect(await ask("runs", "events")).toMatchObject([
    {
      cause: "schedule",
      status: "succeeded",
      counts: { written: 1 },
      duration_ms: expect.any(Number),
      log: expect.arrayContaining([expect.stringMatching(/Schema of/)]),
    },
    { status: "skipped", error: expect.stringMatching(/^2 runs were due while .* no scheduler was up/) },
  ]);
});

test("two schedulers never run one pipeline together, and a time that comes during a run is skipped", async (context) => {
  const { write, file, store, serve } = await filePipeline(context, {
    pipeline: { schedule: "* * * * * *" },
    clickhouse: await slowServer(1200),
  });
  write("a.jsonl", '{"id":1}\n');
  await serve(file());
  await serve();
  const done = async () => (await store(RUNS)).filter(({ status }) => status === "succeeded");
  await until(async () => expect((await done()).length).toBeGreaterThanOrEqual(3));
  expect(overlaps(await done())).toEqual([]);
  expect(await store(RUNS)).toContainEqual(
    expect.objectContaining({ status: "skipped", error: expect.stringMatching(/the one before was still running/) }),
  );
});

test("past the cap, runs wait their turn", async (context) => {
  const { write, file, store, start } = await filePipeline(context, { clickhouse: await slowServer(400) });
  write("a.jsonl", '{"id":1}\n');
  const names = ["a", "b", "c"];
  start([
    "serve",
    "--port",
    "0",
    "--max-runs",
    "1",
    ...names.map((name) => file({ pipeline: { name }, destination: { table: name } })),
  ]);
  await hasRuns(
    store,
    names.map(() => ({ cause: "serve", status: "succeeded" })),
  );
  expect(overlaps(await store(RUNS))).toEqual([]);
});

test("a run that is killed is run again", async (context) => {
  const { write, file, store, serve } = await filePipeline(context, {
    pipeline: { schedule: "1d" },
    clickhouse: await slowServer(1500),
  });
  write("a.jsonl", '{"id":1}\n');
  const first = await serve(file());
  await hasRuns(store, [{ status: "running" }]);
  await first.kill();
  await serve();
  await hasRuns(store, [{ status: "interrupted" }, { status: "succeeded" }]);
});

test("a failed run is retried with backoff, and the webhook hears of the failure, the recovery, a schema change and a pause", async (context) => {
  const heard = [];
  const port = await listen(
    createServer(async (request, response) => response.end(String(heard.push(await json(request))))),
  );
  const { write, append, file, store, serve, ask, pathOf, attempt } = await filePipeline(context, {
    pipeline: { schedule: "1d", notify: { webhook: `http://127.0.0.1:${port}/secret-path` } },
  });
  const server = await serve(file({ files: { path: pathOf("a.jsonl") } }));
  await hasRuns(store, [
    { cause: "schedule", status: "failed" },
    { cause: "retry", status: "failed", error: expect.stringMatching(/does not exist/) },
  ]);
  write("a.jsonl", '{"id":1}\n');
  await hasRuns(store, [{}, {}, { cause: "retry", status: "succeeded" }]);
  const [first, second, third] = await store(RUNS);
  expect(second.started_at - first.ended_at).toBeGreaterThanOrEqual(2000);
  expect(third.started_at - second.ended_at).toBeGreaterThanOrEqual(8000);
  append("a.jsonl", '{"id":2,"note":"x"}\n');
  expect(await ask("sync", "events")).toEqual(counts({ read: 1, written: 1 }));
  await ask("pause", "events");
  expect(heard.map(({ event }) => event)).toEqual(["failure", "recovery", "schema_change", "pause"]);
  expect(heard[2]).toMatchObject({ pipeline: "events", message: expect.stringMatching(/add note/) });
  expect((await attempt("runs", "events", "--log")).stdout).toMatch(/sync +succeeded +1 read.*\n +\S+ info Started/);
  expect(server.stderr + JSON.stringify(await store("select * from weir_versions"))).not.toContain("secret-path");
});

test("Kafka too runs on a schedule or by hand, with or without serve", async (context) => {
  const { topic, file, ask, serve, hasRows } = await kafkaPipeline(context, { pipeline: { schedule: "manual" } });
  await ask("apply", file());
  await topic.send([{ id: 1 }]);
  expect(await ask("sync", "events")).toEqual(counts({ read: 1, written: 1 }));
  await topic.send([{ id: 2 }]);
  await serve();
  expect(await ask("sync", "events")).toEqual(counts({ read: 1, written: 1 }));
  await ask("apply", file({ pipeline: { schedule: "*/2 * * * * *" } }));
  await topic.send([{ id: 3 }]);
  await hasRows("id", [["1"], ["2"], ["3"]]);
});

test("the webhook hears of a pipeline that does not load, and its password may hold any character", async (context) => {
  const heard = [];
  const port = await listen(
    createServer(async (request, response) =>
      response.end(String(heard.push([request.headers.authorization, (await json(request)).message]))),
    ),
  );
  const { start, file, serve } = await filePipeline(context, {
    pipeline: { notify: { webhook: `http://me:100%sure@127.0.0.1:${port}/` } },
    destination: { table: `\${TABLE}` },
  });
  await start(["apply", file()], { TABLE: "events" }).exited();
  await serve();
  await until(() => expect(heard).toEqual([[`Basic ${btoa("me:100%sure")}`, expect.stringMatching(/variable TABLE/)]]));
});

test("an overwrite that reads nothing but bad records leaves its table", async (context) => {
  const { write, run, refusal, file, rows } = await filePipeline(context, { destination: { mode: "overwrite" } });
  write("a.jsonl", '{"id":1}\n');
  await run();
  write("a.jsonl", "<html>Not found</html>\n");
  expect(await refusal("run", file())).toMatch(/gave only dead letters, so the earlier rows stay/);
  expect(await rows("id")).toEqual([["1"]]);
});
