import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import pg from "pg";
import { expect, test } from "vitest";
import { scratchFile, until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { filePipeline, kafkaPipeline } from "../../support/scheduler.ts";
import { startWorkers } from "../../support/workers.ts";

const rowsUpTo = (count) => range(count).map((n) => [n]);
const records = (from, count) => range(count).map((index) => ({ n: from + index }));

test("workers share the streams evenly as they come, stop and freeze, and every table stays exact", {
  timeout: 240_000,
}, async (context) => {
  const pipeline = await kafkaPipeline(context, { destination: { batch: { max_delay: "50ms" } } });
  const names = range(6).map((index) => `p${index}`);
  const { workers, pids } = await startWorkers(pipeline, 2);
  await Promise.all(
    names.map((name) => pipeline.ask("apply", pipeline.file({ pipeline: { name }, destination: { table: name } }))),
  );
  let sent = 0;
  async function expectLoads(loads) {
    await pipeline.topic.send(records(sent, 50));
    sent += 50;
    await until(async () => {
      const running = await pids();
      expect(workers.map(({ pid }) => running.filter((other) => other === pid).length)).toEqual(loads);
    });
    for (const name of names) await pipeline.hasRows("toInt32(n)", rowsUpTo(sent), name);
  }
  await expectLoads([3, 3]);
  workers.push(await pipeline.serve());
  await expectLoads([2, 2, 2]);

  // A clean stop leaves no lease to run out.
  expect((await workers[0].kill("SIGTERM")).code).toBe(0);
  expect(await pipeline.store(`select from weir_pipelines where (owner ->> 'pid')::int = ${workers[0].pid}`)).toEqual(
    [],
  );
  await expectLoads([0, 3, 3]);

  workers[1].isFrozen = process.kill(workers[1].pid, "SIGSTOP");
  await expectLoads([0, 0, 6]);
  workers[1].isFrozen = !process.kill(workers[1].pid, "SIGCONT");
  await expectLoads([0, 3, 3]);
  await workers[2].kill();
  await expectLoads([0, 6, 0]);
});

test("leases are renewed and streams load while another fails, and while writes wait for every connection to the store", async (context) => {
  const pipeline = await kafkaPipeline(context, { destination: { batch: { max_delay: "50ms" } } });
  await startWorkers(pipeline, 1);
  await pipeline.ask("apply", pipeline.file({ pipeline: { name: "broken" }, kafka: { topic: "none" } }));
  const names = range(9).map((index) => `p${index}`);
  await Promise.all(
    names.map((name) => pipeline.ask("apply", pipeline.file({ pipeline: { name }, destination: { table: name } }))),
  );
  await pipeline.topic.send(records(0, 10));
  for (const name of names) await pipeline.hasRows("toInt32(n)", rowsUpTo(10), name);

  // Each table's change now holds a connection, for longer than a lease lasts.
  const epochs = () => pipeline.store("select name, epoch from weir_pipelines where name <> 'broken' order by name");
  const before = await epochs();
  const locked = pipeline.store("do $$ begin lock weir_schemas; perform pg_sleep(13); end $$");
  await until(async () =>
    expect(
      await pipeline.store(
        "select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()",
      ),
    ).toHaveLength(1),
  );
  await pipeline.topic.send([{ n: 10, more: true }]);
  await locked;
  for (const name of names) await pipeline.hasRows("toInt32(n)", rowsUpTo(11), name);
  expect(await epochs()).toEqual(before);
});

test("a stream loads, and keeps its lease, beside a pipeline that takes all the CPU that it can", async (context) => {
  const pipeline = await kafkaPipeline(context, { destination: { batch: { max_delay: "50ms" } } });
  await startWorkers(pipeline, 1);
  // Two billion records, which no test lasts long enough to read.
  const path = scratchFile(Buffer.concat(Array(2000).fill(gzipSync('{"n":1}\n'.repeat(1e6)))));
  const sources = [{ name: "heavy", file: { path }, filter: "n < 0" }];
  await pipeline.ask("apply", pipeline.file({ pipeline: { name: "heavy", sources, schedule: "1s" } }));
  await pipeline.ask("apply", pipeline.file());
  const heavyRead = async () => (await pipeline.ask("status", "heavy")).counts.read;
  const epochs = () => pipeline.store("select name, epoch from weir_pipelines order by name");
  await pipeline.topic.send(records(0, 1));
  await pipeline.hasRows("toInt32(n)", rowsUpTo(1));
  await until(async () => expect(await heavyRead()).toBeGreaterThan(0));
  const [before, readBefore] = [await epochs(), await heavyRead()];
  // For longer than a lease lasts.
  for (const n of range(12, 1)) {
    await Promise.all([pipeline.topic.send(records(n, 1)), sleep(1000)]);
    await pipeline.hasRows("toInt32(n)", rowsUpTo(n + 1));
  }
  expect(await heavyRead()).toBeGreaterThan(readBefore);
  expect(await epochs()).toEqual(before);
});

test("a worker that stands still while it opens the store starts all the same", async (context) => {
  const pipeline = await filePipeline(context);
  const migrator = new pg.Client(pipeline.environment.DATABASE_URL);
  await migrator.connect();
  await migrator.query("select pg_advisory_lock(x'77656972'::int)");
  const worker = pipeline.start(["serve", "--port", "0"]);
  const waiters = "select from pg_stat_activity where wait_event = 'advisory' and datname = current_database()";
  await until(async () => expect(await pipeline.store(waiters)).toHaveLength(1));
  process.kill(worker.pid, "SIGSTOP");
  await migrator.end();
  await sleep(7000);
  process.kill(worker.pid, "SIGCONT");
  await worker.logged(/Serving on|cannot be opened/);
  expect(worker.stderr).toMatch(/Serving on/);
});
