import { expect, test } from "vitest";
import { range } from "../../support/messages.ts";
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

test("a materialized view that fails stops the run, and nothing becomes a dead letter", async (context) => {
  const { topic, file, give, sql, database, refusal, deadLetters } = await kafkaPipeline(context);
  await give("(id UInt8) ENGINE = MergeTree ORDER BY id");
  await sql(
    `CREATE MATERIALIZED VIEW ${database}.view ENGINE = Log AS SELECT throwIf(id = 2) AS fault FROM ${database}.events`,
  );
  await topic.send([{ id: 1 }, { id: 2 }]);
  expect(await refusal("run", file())).toMatch(/pushing to view/);
  expect(await deadLetters()).toEqual([]);
});
