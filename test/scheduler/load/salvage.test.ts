// A batch in flight of which the source has lost a part.
import { renameSync, rmSync } from "node:fs";
import { expect, inject, test } from "vitest";
import { range } from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";
import { filePipeline, joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";

const N = "toInt32(n)";
const rowsOf = (numbers) => numbers.map((n) => [n]);
const deleteBefore = ({ admin, name }, offset) =>
  admin.deleteTopicRecords({ topic: name, partitions: [{ partition: 0, offset: String(offset) }] });

async function goOn({ refusal, file, ask, run }) {
  expect(await refusal("run", file())).toMatch(/seek events --to available/);
  await ask("seek", "events", "--to", "available");
  await run();
}

test.for(["own", "given"])("is finished once in a table that is %s, where a part had landed", async (kind, context) => {
  const pipeline = await kafkaPipeline(context, { source: { dedup: { key: "id", window: "1h" } } });
  const { topic, give, crash, sql, database, rows, deadLetters, run } = pipeline;
  if (kind === "given") await give("(id Int32, n Int32) ENGINE = MergeTree PARTITION BY n % 2 ORDER BY n");
  await topic.send([...range(8).map((n) => ({ id: n, n })), "broken"]);
  await crash(1);
  // As if the server had died between two partitions.
  await sql(`ALTER TABLE ${database}.events DELETE WHERE n % 2 = 1 SETTINGS mutations_sync = 1`);
  await deleteBefore(topic, 2);
  await goOn(pipeline);
  await topic.send([4, 5, 8].map((n) => ({ id: n, n })));
  await run();
  expect(await rows(N)).toEqual(rowsOf([0, 2, 3, 4, 5, 6, 7, 8]));
  expect(await deadLetters()).toMatchObject([{ record: "broken" }]);
});

test("doubles no row of the files that are still there", async (context) => {
  const pipeline = await filePipeline(context);
  const { write, crash, pathOf, rows } = pipeline;
  write("a.jsonl", '{"n":1}\n');
  write("b.jsonl", '{"n":2}\n{"n":2}\n');
  await crash(1);
  rmSync(pathOf("a.jsonl"));
  await goOn(pipeline);
  expect(await rows(N)).toEqual(rowsOf([1, 2, 2]));
});

test("is left as it is by a seek that is refused", async (context) => {
  const { give, write, crash, sql, database, pathOf, refusal, run, rows } = await filePipeline(context);
  await give("(n Int32) ENGINE = MergeTree PARTITION BY n ORDER BY n");
  write("a.jsonl", '{"n":1}\n{"n":2}\n');
  await crash(1);
  await sql(`ALTER TABLE ${database}.events DROP PARTITION 2`);
  const [here, away] = [pathOf("a.jsonl"), pathOf(".away")];
  renameSync(here, away);
  expect(await refusal("seek", "events", "--to", "latest")).toMatch(/can seek to earliest/);
  renameSync(away, here);
  await run();
  expect(await rows(N)).toEqual(rowsOf([1, 2]));
});

test("stops a run, if the loss comes after a seek that could not finish the batch", async (context) => {
  let isRefusing = true;
  const body = "Code: 395. DB::Exception: No: while pushing to view v. (FUNCTION_THROW_IF_VALUE_IS_NON_ZERO)";
  const { port } = await startProxy(inject("connection"), (call) =>
    isRefusing && call.isInsert ? { status: 500, headers: {}, body } : call.forward(),
  );
  const pipeline = await kafkaPipeline(context, { clickhouse: { port } });
  const { topic, file, rows, refusal, ask } = pipeline;
  await topic.send(range(4).map((n) => ({ n })));
  expect(await refusal("run", file())).toMatch(/materialized view/);
  expect(await refusal("seek", "events", "--to", "available")).toMatch(/while pushing to view/);
  await deleteBefore(topic, 2);
  isRefusing = false;
  await ask("resume", "events");
  await goOn(pipeline);
  expect(await rows(N)).toEqual(rowsOf([2, 3]));
});

test("doubles no row in a table that has lost a column", async (context) => {
  const pipeline = await filePipeline(context);
  const { give, write, crash, sql, database, rows } = pipeline;
  await give("(n Int32, v String) ENGINE = MergeTree ORDER BY n");
  write("a.jsonl", '{"n":1,"v":"a"}\n');
  await crash(1);
  await sql(`ALTER TABLE ${database}.events DROP COLUMN v`);
  await goOn(pipeline);
  expect(await rows(N)).toEqual(rowsOf([1]));
});

test.for(["left records", "outbox"])("doubles no row of a join that has lost its %s", async (lost, context) => {
  const pipeline = await joinPipeline(context, {
    // Its segments are then so small that a batch spans several.
    join: { memory_mb: 2 },
    destination: { batch: { max_delay: "1h" } },
  });
  const { left, right, start, file, rows, give, sql, database, tables, refusal, ask } = pipeline;
  await give("(n Int32, pad String) ENGINE = MergeTree PARTITION BY n % 2 ORDER BY n");
  await right.send([{ id: 1, role: "a" }]);
  await left.send(range(30).map((n) => ({ id: 1, n, pad: "x".repeat(30_000) })));
  const { port } = await startProxy(inject("connection"), async (call) => {
    const reply = await call.forward();
    return /^INSERT INTO \S+\.`?events/.test(call.sql) ? void killed.kill() : reply;
  });
  const killed = start(["run", file({ clickhouse: { port } })]);
  expect((await killed.exited()).code, killed.stderr).toBe(null);
  const [committed = 0] = (await ask("status", "events")).offsets.left;
  if (lost === "outbox") {
    await sql(`DROP TABLE ${database}.${(await tables()).find((name) => name.includes("outbox"))}`);
    expect(await refusal("seek", "events", "--to", "available")).toMatch(/would double any of its rows/);
    await ask("seek", "events", "--to", "latest");
  } else {
    await sql(`ALTER TABLE ${database}.events DELETE WHERE n % 2 = 1 SETTINGS mutations_sync = 1`);
    await deleteBefore(left, committed + 2);
  }
  await goOn(pipeline);
  // It had not landed, and Kafka has lost it.
  const gone = lost === "outbox" ? undefined : committed | 1;
  expect(await rows(N)).toEqual(rowsOf(range(30).filter((n) => n !== gone)));
});
