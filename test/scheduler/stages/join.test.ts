import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { startKafka } from "../../../dist/tools/servers.js";
import { until } from "../../support/connector.ts";
import { needsKafka } from "../../support/kafka.ts";
import { range } from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";
import { counts, joinPipeline } from "../../support/scheduler.ts";

const HOUR_MS = 3_600_000;
const user = (id) => ({ id, name: `user ${id}`, email: `${id}@example.com`, created_at: "2026-01-31 12:00:00" });
const at = (timestamp, ...values) => values.map((value) => ({ timestamp: String(timestamp), value, partition: 0 }));
const makeSweepDue = (store) =>
  store(
    `update weir_pipelines set progress = regexp_replace(progress::text, '"sweptAtMs":\\d+', '"sweptAtMs":0')::json`,
  );

test.for(["users", "roles"])(
  "users and roles join into a given table with no mapping, the %s first",
  async (first, context) => {
    const { left, right, give, run, rows, ask, tables } = await joinPipeline(context, {
      topics: { left: { partitions: 3 }, right: { partitions: 2 } },
    });
    await give("(id UInt32, name String, email String, created_at String, role String) ENGINE = MergeTree ORDER BY id");
    const sends = [
      () => left.send(range(50).map(user)),
      () => right.send(range(50).map((id) => ({ id, role: `r${id}` }))),
    ];
    if (first === "roles") sends.reverse();
    await sends[0]();
    const waiting = first === "users" ? 50 : 0;
    expect(await run()).toEqual(counts({ read: 50, ...(waiting ? { waiting } : { right_records: 50 }) }));
    expect([(await run()).waiting, (await ask("status", "events")).counts.waiting]).toEqual([waiting, waiting]);
    await sends[1]();
    expect(await run()).toMatchObject({ read: 50, written: 50, waiting: 0 });
    expect(await rows("*")).toEqual(range(50).map((id) => [...Object.values(user(id)), `r${id}`]));
    expect(await ask("status", "events")).toMatchObject({ lag: 0, offsets: { left: [17, 17, 16], right: [25, 25] } });
    await ask("delete", "events");
    expect(await tables()).toEqual(["events"]);
  },
);

test("two clusters join live, by two keys; a clash keeps the left's name, and a left join lets go when time is up", async (context) => {
  needsKafka(context);
  const other = await startKafka();
  onTestFinished(() => other.stop());
  const { left, right, serve, file, hasRows, types, ask } = await joinPipeline(context, {
    topics: { right: { broker: other.broker } },
    join: { type: "left", left: { key: ["id", "shop.code"], window: "5s" }, right: { key: ["id", "code"] } },
    destination: { columns: [{ name: "key", from: "_kafka.key" }] },
  });
  await right.send(['{"id":"9007199254740993","code":"a","name":"right"}']);
  await serve(file());
  await left.sendMessages([
    { key: "k1", value: '{"id":9007199254740993,"shop":{"code":"a"},"name":null}' },
    { key: "k2", value: '{"id":9007199254740992,"shop":{"code":"a"},"name":"left"}' },
    { key: "k3", value: { id: 3 } },
  ]);
  await hasRows("key, id, name, right_name", [
    ["k1", "9007199254740993", null, "right"],
    ["k2", "9007199254740992", "left", null],
    ["k3", "3", null, null],
  ]);
  expect(Object.keys(await types()).sort()).toEqual(["code", "id", "key", "name", "right_name", "shop"]);
  await until(async () => expect((await ask("status", "events")).counts).toMatchObject({ unmatched: 2, waiting: 0 }));
});

test("a record from the far future expires nothing and holds nothing back", async (context) => {
  const { left, right, run, rows } = await joinPipeline(context, { topics: { right: { partitions: 2 } } });
  const t0 = Date.now() - 100 * HOUR_MS;
  await right.admin.alterConfigs({
    resources: [
      { type: 2, name: right.name, configEntries: [{ name: "message.timestamp.after.max.ms", value: "999999999999" }] },
    ],
  });
  await left.sendMessages([...at(t0, { id: 1 }), ...at(t0 + 9 * HOUR_MS, { id: 2 })]);
  await right.sendMessages([{ ...at(t0 + 9 * HOUR_MS, { id: 2, n: 2 })[0], partition: 1 }]);
  await until(() => right.sendMessages(at(t0 + 5000 * HOUR_MS, { id: 9, n: 9 })));
  await right.sendMessages(at(t0 + 1, { id: 1, n: 1 }));
  expect(await run()).toMatchObject({ written: 2, expired: 0 });
  expect(await rows("id, n")).toEqual([
    ["1", "1"],
    ["2", "2"],
  ]);
});

test("dead letters of a side are replayed through the join, and those of a joined record past it", async (context) => {
  const { left, right, run, rows, give, deadLetters, ask } = await joinPipeline(context, { left: { filter: "n > 0" } });
  await give("(id Int32, role String) ENGINE = MergeTree ORDER BY id");
  await right.send([{ id: 1, role: "a" }, { id: 2, role: null }, { role: "keyless" }]);
  await left.send([
    { id: 1, n: "1" },
    { id: 2, n: 1 },
  ]);
  expect(await run()).toMatchObject({ read: 5, dead_letters: 3, written: 0 });
  expect((await deadLetters()).map(({ stream, position, record }) => [stream, position, record]).sort()).toEqual([
    ["left+right", `${left.name}/0/1`, '{"id":2,"n":1,"role":null}'],
    ["left", `${left.name}/0/0`, '{"id":1,"n":"1"}'],
    ["right", `${right.name}/0/2`, '{"role":"keyless"}'],
  ]);
  await run({ left: { filter: "toInt(n) > 0" }, pipeline: { transform: { set: { role: "role ?? 'none'" } } } });
  expect(await ask("dead-letters", "events", "replay")).toMatchObject({ read: 3, written: 2, dead_letters: 1 });
  expect(await rows("*")).toEqual([
    [1, "a"],
    [2, "none"],
  ]);
  expect(await deadLetters()).toMatchObject([{ reason: expect.stringMatching(/lacks a part of the join's key/) }]);
});

test("far more records wait under one key than the budget holds, and each lands once", async (context) => {
  const { left, right, run, rows } = await joinPipeline(context, {
    join: { memory_mb: 1 },
    pipeline: { transform: { drop: "pad" } },
  });
  await left.send(range(6000).map((n) => ({ id: 1, n, pad: "x".repeat(300) })));
  expect(await run()).toMatchObject({ waiting: 6000 });
  await right.send([{ id: 1, role: "a" }]);
  expect(await run()).toMatchObject({ written: 6000, waiting: 0 });
  expect(await rows("toInt32(n), role")).toEqual(range(6000).map((n) => [n, "a"]));
});

test("a producer of old records that pauses finds the state as it left it", async (context) => {
  const dedup = { key: "id", window: "1s", lateness: "1s" };
  const { left, right, run, rows, store } = await joinPipeline(context, { left: { dedup } });
  const oldMs = Date.now() - 9 * HOUR_MS;
  await right.sendMessages(at(oldMs, { id: 1, n: 1 }, { id: 2, n: 2 }));
  await left.sendMessages(at(oldMs, { id: 1 }));
  await run();
  await sleep(2500);
  await makeSweepDue(store);
  await run();
  await left.sendMessages(at(oldMs + 1, { id: 1 }, { id: 2 }));
  expect(await run()).toMatchObject({ written: 1, duplicates: 1 });
  expect((await rows("toInt32(n)")).flat()).toEqual([1, 2]);
});

test("spent state is deleted, and the rest goes on matching", async (context) => {
  const dedup = { key: "id", window: "1s" };
  const { left, right, run, rows, store, tables } = await joinPipeline(context, { left: { dedup } });
  const oldMs = Date.now() - 9 * HOUR_MS;
  await left.sendMessages(at(oldMs, { id: 1 }));
  await right.sendMessages(at(oldMs, { id: 2, n: 2 }));
  await run({ join: { left: { window: "1d" } } });
  await left.send(range(100, 10).map((id) => ({ id })));
  await right.send([{ id: 4, n: 3 }]);
  await run();
  await right.send([{ id: 4, n: 4 }]);
  await run();
  const [state, outbox] = await tables();
  // A right record, a left one, the note that it is gone, and its claim.
  const spent = () => rows("role", `${state} WHERE role != 7 AND _weir_window_time < ${oldMs + 1}`);
  expect(await spent()).toEqual([[1], [2], [4], [5]]);
  for (const expected of [[[4]], []]) {
    await makeSweepDue(store);
    await run();
    await until(async () => expect(await spent()).toEqual(expected));
  }
  expect(await rows("role", `${state} WHERE role = 2`)).toEqual([[2]]);
  await left.send([{ id: 4 }]);
  await right.send([{ id: 10, n: 10 }]);
  expect(await run()).toMatchObject({ written: 2, waiting: 99 });
  expect([await rows("id, n"), await rows("segment", outbox)]).toEqual([
    [
      ["4", "4"],
      ["10", "10"],
    ],
    [],
  ]);
});

test.for(["committed", "all"])(
  "a batch in flight needs only the left records that are not committed, when Kafka has lost %s",
  async (lost, context) => {
    const { left, right, start, file, run, ask, refusal, rows, give } = await joinPipeline(context, {
      topics: { left: { partitions: 2 } },
      // Its segments are then so small that a batch spans several.
      join: { memory_mb: 2 },
      destination: { batch: { max_rows: 25, max_delay: "1h" }, columns: [{ name: "key", from: "_kafka.key" }] },
    });
    await give("(n Int32, key String, pad String, role String) ENGINE = MergeTree ORDER BY n");
    await right.send([{ id: 1, role: "a" }]);
    const padOf = (n) => `{${n}}`.padEnd(30_000, "x");
    const messageOf = (n) => `${["", " ", "\ufeff"][n % 3]}${JSON.stringify({ id: 1, n, pad: padOf(n) })}\n`;
    await left.sendMessages(range(60).map((n) => ({ key: `k${n}`, value: messageOf(n), partition: n % 2 })));
    let batches = 0;
    const { port } = await startProxy(inject("connection"), (call) =>
      /^INSERT INTO \S+\.`?events/.test(call.sql) && ++batches === 2 ? void killed.kill() : call.forward(),
    );
    const killed = start(["run", file({ clickhouse: { port } })]);
    expect((await killed.exited()).code, killed.stderr).toBe(null);

    const committed = (await ask("status", "events")).offsets.left;
    const ends = lost === "all" ? [30, 30] : committed;
    const partitions = ends.map((offset, partition) => ({ partition, offset: String(offset) }));
    await left.admin.deleteTopicRecords({ topic: left.name, partitions });
    if (lost === "all") {
      expect(await refusal("run", file())).toMatch(/--to available/);
      await ask("seek", "events", "--to", "available");
    }
    await run();
    const kept = range(60).filter((n) => lost !== "all" || n >> 1 < committed[n % 2]);
    expect(kept.length).toBeGreaterThanOrEqual(25);
    const stored = await rows("*");
    // The segment in which the batch ends is stored whole, so its records are saved too.
    const saved = range(60).filter((n) => kept.includes(n) || stored.some(([other]) => other === n));
    expect(stored).toEqual(saved.map((n) => [n, `k${n}`, padOf(n), "a"]));
  },
);

test("state that is lost, or a key that is changed, stops the join and names the cure", async (context) => {
  const { left, right, run, refusal, file, sql, database, tables, ask } = await joinPipeline(context);
  await left.send([{ id: 1 }]);
  await run();
  expect(await refusal("run", file({ join: { left: { key: "other" } } }))).toMatch(
    /keys changed.*scheduler reset events/,
  );
  await sql(`DROP TABLE ${database}.${(await tables())[0]}`);
  expect(await refusal("run", file())).toMatch(/state is not in ClickHouse as it was left/);
  await ask("seek", "events", "--to", "available");
  await ask("seek", "events", "--to", "earliest", "--source", "left");
  expect(await run()).toEqual(counts({ read: 1, waiting: 1 }));
  await ask("seek", "events", "--to", "latest", "--truncate");
  await right.send([{ id: 1 }]);
  expect(await run()).toEqual(counts({ read: 1, right_records: 1 }));
  expect(await refusal("run", file({ destination: { database: `${database}_other` } }))).toMatch(/state is not in/);
});

test("preview and check show a join, and make no table", async (context) => {
  const { left, right, ask, file, tables } = await joinPipeline(context, { join: { right: { prefix: "r_" } } });
  await left.send([{ id: 1 }]);
  await right.send([{ id: 1, role: "a" }]);
  const [{ stages }] = await ask("preview", file());
  expect(stages.map(({ stage, source, records }) => [stage, source, records[0].record])).toEqual([
    ["source", "left", '{"id":1}'],
    ["source", "right", '{"id":1,"role":"a"}'],
    ["join", "left+right", '{"id":1,"r_id":1,"r_role":"a"}'],
    ["row", "left+right", '{"id":1,"r_id":1,"r_role":"a"}'],
  ]);
  expect((await ask("check", file())).ddl.join()).toMatch(/r_role/);
  expect(await tables()).toEqual([]);
});

test("a right record that is a little ahead of the clock does not let a backlog expire", async (context) => {
  const { left, right, run, rows } = await joinPipeline(context, { join: { left: { window: "1s" } } });
  const t0 = Date.now() - HOUR_MS;
  await right.sendMessages(at(Date.now() + HOUR_MS / 3, { id: -1 }));
  for (const topic of [left, right]) await topic.sendMessages(range(20).flatMap((id) => at(t0 + id * 60_000, { id })));
  await run();
  expect(await rows("toInt32(id)")).toEqual(range(20).map((id) => [id]));
});

test("a live left record meets the right one that was written just before it", async (context) => {
  const { left, right, serve, file, hasRows } = await joinPipeline(context);
  await serve(file());
  for (const n of range(40)) {
    await right.send([{ id: 1, n }]);
    await sleep(2);
    await left.send([{ id: 1, n }]);
    await sleep(2 + (n % 7) * 5);
  }
  await hasRows(
    "toInt32(n), toInt32(right_n)",
    range(40).map((n) => [n, n]),
  );
});

test("in dedupe mode the last version wins though it overtakes or ties, and a tombstone is not passed over", async (context) => {
  const { left, right, run, rows, refusal, file, deadLetters } = await joinPipeline(context, {
    join: { type: "left" },
    destination: { mode: "dedupe", primary_key: "key" },
  });
  expect(await refusal("run", file())).toMatch(/cursor: is required for a join/);
  const t0 = Date.now() - 9 * HOUR_MS;
  const tied = range(10).map((v) => ({ key: "tied", id: 9, v }));
  await left.sendMessages(at(t0, { key: "moved", id: 1, v: 1 }, { key: "moved", id: 2, v: 2 }, ...tied, null));
  await right.sendMessages([...at(t0, { id: 2 }), ...at(t0 + 1, { id: 1 })]);
  await run({ destination: { cursor: "_kafka.offset" } });
  expect(await rows("key, v", "events_current")).toEqual([
    ["moved", "2"],
    ["tied", "9"],
  ]);
  expect(await deadLetters()).toMatchObject([{ reason: expect.stringMatching(/passes on no deletes/) }]);
});

test("a right field's hint follows it through a clash, and a later clash is warned of", async (context) => {
  const { left, right, run, types, attempt, file } = await joinPipeline(context, {
    right: { fields: { code: "UInt8" } },
  });
  await right.send([{ id: 1, code: 1, name: "right" }]);
  await left.send([{ id: 1, code: "text" }]);
  await run();
  expect(await types()).toMatchObject({ code: "Nullable(String)", right_code: "Nullable(UInt8)" });
  await left.send([{ id: 1, name: "left" }]);
  expect((await attempt("run", file())).stderr).toMatch(/name of right goes on as right_name, not as name/);
});

test("a join's tables that were made with no syncing to disk gain it", async (context) => {
  const { left, right, run, rows, sql, tables, database } = await joinPipeline(context);
  await right.send([{ id: 1, role: "a" }]);
  await run();
  const own = (await tables()).filter((name) => name.startsWith("_weir_")).map((name) => `${database}.${name}`);
  expect(own).toHaveLength(2);
  for (const table of own) await sql(`ALTER TABLE ${table} RESET SETTING fsync_after_insert, fsync_part_directory`);
  await left.send([{ id: 1 }]);
  await run();
  expect(await rows("role")).toEqual([["a"]]);
  for (const table of own)
    expect(JSON.stringify(await sql(`SHOW CREATE TABLE ${table}`))).toContain("fsync_after_insert = 1");
});
