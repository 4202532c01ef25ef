import { expect, inject, test } from "vitest";
import { range } from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";
import { counts, kafkaPipeline } from "../../support/scheduler.ts";

test("a given table is filled by name, lets its defaults fire, and is not altered", async (context) => {
  const { topic, run, give, sql, database, table } = await kafkaPipeline(context);
  await give(`(id UInt32, user_name LowCardinality(String), flag UInt8, ok Bool, price Decimal(9, 2), level Enum8('low' = 1, 'high' = 2) DEFAULT 'high',
    note Nullable(String) DEFAULT 'none', twice UInt64 MATERIALIZED id * 2, alias ALIAS id + 1, tags Array(String), labels Map(String, UInt8), uid UUID, ip IPv4,
    raw String EPHEMERAL, size UInt64 DEFAULT length(raw)) ENGINE = MergeTree ORDER BY id`);
  const before = (await table()).create_table_query;
  const uid = "123e4567-e89b-12d3-a456-426614174000";
  await topic.send([
    {
      id: 1,
      userName: "a",
      flag: true,
      ok: 1,
      price: "1.239",
      level: "low",
      note: "n",
      tags: ["x"],
      labels: { a: 1 },
      uid,
      ip: "10.0.0.1",
      raw: "abc",
      extra: 1,
    },
    { id: "2", level: null, note: null, tags: null, twice: 9 },
    { id: 3 },
  ]);
  expect(await run()).toEqual(counts({ read: 3, written: 3, ignored_values: 2 }));
  expect(await sql(`SELECT *, twice FROM ${database}.events ORDER BY id`)).toMatchObject([
    {
      id: 1,
      user_name: "a",
      flag: 1,
      ok: true,
      price: "1.23",
      level: "low",
      note: "n",
      tags: ["x"],
      labels: { a: 1 },
      uid,
      ip: "10.0.0.1",
      size: "3",
      twice: "2",
    },
    { id: 2, level: "high", note: null, tags: [], twice: "4" },
    { id: 3, level: "high", note: "none", user_name: "" },
  ]);
  expect((await table()).create_table_query).toBe(before);
});

test.for(["ReplacingMergeTree ORDER BY id", "SummingMergeTree ORDER BY id", "Log", "Memory"])(
  "a %s is loaded",
  async (engine, context) => {
    const { topic, run, give, rows } = await kafkaPipeline(context);
    await give(`(id UInt32, n UInt32) ENGINE = ${engine}`);
    await topic.send(range(3, 1).map((id) => ({ id, n: id })));
    await run();
    expect(await rows("id, n")).toEqual(range(3, 1).map((id) => [id, id]));
  },
);

test("times come as epochs in a stated or evident unit, or in the usual spellings", async (context) => {
  const { topic, run, give, rows, deadLetters } = await kafkaPipeline(context, {
    destination: {
      columns: [
        { name: "stated", from: "ms", unit: "ms" },
        { name: "day", unit: "d" },
      ],
    },
  });
  await give(
    "(id UInt8, at DateTime64(3), stated DateTime64(3), day Date, berlin DateTime('Europe/Berlin')) ENGINE = MergeTree ORDER BY id",
  );
  const spellings = [
    1767323045,
    1767323045000,
    "1767323045000000",
    "1767323045000000000",
    "2026-01-02 03:04:05",
    "2026-01-02T04:04:05+0100",
    "Fri, 02 Jan 2026 03:04:05 GMT",
    "2026/01/02 03:04:05",
  ];
  await topic.send([
    ...spellings.map((at) => ({ id: 1, at })),
    { id: 2, ms: 1500, day: 20455, berlin: "2026-07-01 12:00:00" },
    { id: 3, berlin: "2026-07-01T12:00:00Z", day: "2026-01-02" },
    ...[20455, "02/01/2026", "2026-02-30"].map((at) => ({ id: 4, at })),
  ]);
  await run();
  expect(await rows("at", "events WHERE id = 1")).toEqual(spellings.map(() => ["2026-01-02T03:04:05.000Z"]));
  expect(await rows("id, stated, day, berlin", "events WHERE id > 1")).toEqual([
    [2, "1970-01-01T00:00:01.500Z", "2026-01-02", "2026-07-01T10:00:00Z"],
    [3, "1970-01-01T00:00:00.000Z", "2026-01-02", "2026-07-01T12:00:00Z"],
  ]);
  expect(await deadLetters()).toHaveLength(3);
});

test("new_field: add lets Weir add a column to a given table", async (context) => {
  const { topic, run, give, rows } = await kafkaPipeline(context, {
    pipeline: { on_schema_change: { new_field: "add" } },
  });
  await give("(id UInt8) ENGINE = MergeTree ORDER BY id");
  await topic.send([{ id: 1, note: "kept" }]);
  await run();
  expect(await rows("id, note")).toEqual([[1, "kept"]]);
});

test("a file that does not agree with a given table is refused, and nothing is read", async (context) => {
  const { topic, file, give, refusal, run } = await kafkaPipeline(context);
  await give("(id UInt8, shape Point) ENGINE = MergeTree ORDER BY id");
  await topic.send([{ id: 1 }]);
  expect(await refusal("run", file({ destination: { columns: [{ name: "idd", from: "id" }] } }))).toMatch(
    /has no column idd .* It has: id\./,
  );
  expect(await refusal("run", file({ destination: { mode: "dedupe", primary_key: "id" } }))).toMatch(
    /needs a ReplacingMergeTree/,
  );
  expect(await run()).toEqual(counts({ read: 1, written: 1 }));
  await topic.send([{ id: 2, shape: [1, 2] }]);
  expect(await refusal("run", file())).toMatch(/cannot write the type Point/);
});

test("a materialized view that fails pauses the pipeline until it is resumed, and its words are not repeated", async (context) => {
  const { topic, file, give, sql, database, refusal, deadLetters, ask, run, rows } = await kafkaPipeline(context);
  await give("(id UInt8, text String) ENGINE = MergeTree ORDER BY id");
  await sql(
    `CREATE MATERIALIZED VIEW ${database}.view ENGINE = Log AS SELECT toInt64(text) AS n FROM ${database}.events`,
  );
  await topic.send([
    { id: 1, text: "1" },
    { id: 2, text: "SECRET" },
  ]);
  expect(await refusal("run", file())).toMatch(/^Paused. A materialized view on \S+ failed with CANNOT_PARSE_TEXT/);
  expect(await refusal("run", file())).toMatch(/is paused/);
  expect(JSON.stringify([await ask("status"), await ask("runs", "events")])).not.toContain("SECRET");
  await sql(`DROP VIEW ${database}.view`);
  await ask("resume", "events");
  await run();
  expect([await rows("id"), await deadLetters()]).toEqual([[[1], [2]], []]);
});

test("a row that the table's key cannot be computed from is a dead letter", async (context) => {
  const { topic, run, give, rows, deadLetters } = await kafkaPipeline(context);
  await give("(id UInt8, at String) ENGINE = MergeTree PARTITION BY toYYYYMM(parseDateTimeBestEffort(at)) ORDER BY id");
  await topic.send([
    { id: 1, at: "2026-01-01" },
    { id: 2, at: "SECRET" },
  ]);
  await run();
  expect(await rows("id")).toEqual([[1]]);
  expect(await deadLetters()).toMatchObject([{ reason: "ClickHouse refused it with CANNOT_PARSE_DATETIME" }]);
});

test("a batch that has landed is recognised though a TTL has taken some of it", async (context) => {
  const { topic, run, give, rows, crash, sql, database } = await kafkaPipeline(context);
  await give("(id UInt8, at DateTime) ENGINE = MergeTree ORDER BY id TTL at + INTERVAL 30 DAY");
  await topic.send([1, 2, 3].map((id) => ({ id, at: id === 1 ? Date.now() : "2020-01-01" })));
  await crash(1);
  await sql(`OPTIMIZE TABLE ${database}.events FINAL`);
  expect((await run()).unverified_batches).toBeUndefined();
  expect(await rows("id", "events WHERE id = 1")).toEqual([[1]]);
});

test("another writer's rows do not pass for a batch that never landed, in a table whose columns all have defaults", async (context) => {
  const { topic, file, give, rows, sql, database, ask } = await kafkaPipeline(context);
  await give("(id Int32 DEFAULT 0, kind String DEFAULT lower('X')) ENGINE = MergeTree ORDER BY id");
  await topic.send([{ id: 1, kind: "a" }]);
  let hasDropped = false;
  const { port } = await startProxy(inject("connection"), async (call) => {
    if (!call.isInsert || hasDropped) return call.forward();
    hasDropped = true;
    await sql(`INSERT INTO ${database}.events VALUES (2, 'a')`);
  });
  await ask("run", file({ clickhouse: { port } }));
  expect(await rows("id")).toEqual([[1], [2]]);
});

test("a table that goes away is waited for, and one that loses a column keeps the batch in flight", async (context) => {
  const { topic, file, run, give, refusal, sql, database, crash, rows } = await kafkaPipeline(context);
  await give("(id UInt8, v String) ENGINE = MergeTree ORDER BY id");
  await topic.send([{ id: 1, v: "a" }]);
  await run();
  await sql(`RENAME TABLE ${database}.events TO ${database}.old`);
  await topic.send([{ id: 2, v: "b" }]);
  expect(await refusal("run", file())).toMatch(/is gone, and it was not Weir's/);
  await sql(`RENAME TABLE ${database}.old TO ${database}.events`);
  await crash(1);
  await sql(`ALTER TABLE ${database}.events RENAME COLUMN v TO w`);
  expect(await refusal("run", file())).toMatch(/has lost the column v/);
  await sql(`ALTER TABLE ${database}.events RENAME COLUMN w TO v`);
  await run();
  expect(await rows("id, v")).toEqual([
    [1, "a"],
    [2, "b"],
  ]);
});

test("dedupe mode is refused where the table would merge by another key or version", async (context) => {
  const { file, give, refusal } = await kafkaPipeline(context);
  await give("(id UInt8, v UInt8) ENGINE = ReplacingMergeTree ORDER BY id");
  expect(await refusal("run", file({ destination: { mode: "dedupe", primary_key: "v" } }))).toMatch(
    /is not sorted by v/,
  );
  expect(await refusal("run", file({ destination: { mode: "dedupe", primary_key: "id", cursor: "v" } }))).toMatch(
    /does not choose between versions by v/,
  );
});
