import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { counts, kafkaPipeline } from "../../support/scheduler.ts";

const nullable = (types) =>
  Object.fromEntries(Object.entries(types).map(([name, type]) => [name, `Nullable(${type})`]));

test("types are inferred from the data, and every value reads back as it was sent", async (context) => {
  const { topic, run, types, sql, database } = await kafkaPipeline(context);
  await topic.send([
    '{"id":9007199254740993,"hash":18446744073709551615,"price":1,"exact":0.12345678901234567891,"ok":true,"at":"2026-01-02T03:04:05.123456+01:00","day":"2026-01-02","zip":"01234","user":{"a":[1,2]},"tags":["x"],"never":null,"user-name é":"a","_weir_id":1,"":2}',
    '\ufeff { "price" : 51.123456789012 , "id":-1, "hash":1 }\r\n',
  ]);
  expect(await run()).toEqual(counts({ read: 2, written: 2 }));
  expect(await types()).toEqual(
    nullable({
      ...{
        id: "Int64",
        hash: "UInt64",
        price: "Float64",
        exact: "Decimal(76, 38)",
        ok: "Bool",
        at: "DateTime64(6, 'UTC')",
        day: "Date32",
      },
      ...{
        zip: "String",
        user: "String",
        tags: "String",
        "user-name é": "String",
        field_weir_id: "Int64",
        field_12ae32cb: "Int64",
      },
    }),
  );
  expect(await sql(`SELECT * FROM ${database}.events ORDER BY id DESC`)).toMatchObject([
    {
      ...{
        id: "9007199254740993",
        hash: "18446744073709551615",
        price: 1,
        exact: "0.12345678901234567891",
        ok: true,
        at: "2026-01-02T02:04:05.123456Z",
      },
      ...{
        day: "2026-01-02",
        zip: "01234",
        user: '{"a":[1,2]}',
        tags: '["x"]',
        "user-name é": "a",
        field_weir_id: "1",
        field_12ae32cb: "2",
      },
    },
    { id: "-1", price: 51.123456789012, zip: null },
  ]);
  await topic.send(['{"_weir_id":5,"id":0}']);
  await run();
  expect(await sql(`SELECT field_weir_id FROM ${database}.events WHERE id = 0`)).toEqual([{ field_weir_id: "5" }]);
});

test("columns widen with no value changed, new fields keep their first value, and the history has each step", async (context) => {
  const { topic, run, types, rows, ask } = await kafkaPipeline(context);
  await topic.send(['{"n":1,"small":2,"big":9007199254740993,"huge":1,"at":"2026-01-02","ratio":0.1}']);
  await run();
  await topic.send([
    '{"n":2,"small":1.5,"added":"first"}',
    '{"n":3,"big":1.5,"huge":18446744073709551616}',
    '{"n":4,"at":"2026-01-02T03:04:05Z","ratio":9007199254740993}',
  ]);
  expect(await run()).toEqual(counts({ read: 3, written: 3 }));
  expect(await types()).toEqual(
    nullable({
      n: "Int64",
      small: "Float64",
      big: "Decimal(38, 9)",
      huge: "Int128",
      at: "DateTime64(6, 'UTC')",
      ratio: "Decimal(38, 9)",
      added: "String",
    }),
  );
  expect(await rows("n, small, big, huge, at, ratio, added")).toEqual([
    ["1", 2, "9007199254740993", "1", "2026-01-02T00:00:00.000000Z", "0.1", null],
    ["2", 1.5, null, null, null, null, "first"],
    ["3", null, "1.5", "18446744073709551616", null, null, null],
    ["4", null, null, null, "2026-01-02T03:04:05.000000Z", "9007199254740993", null],
  ]);
  await run();
  const history = await ask("schema", "events");
  expect(history.map(({ version, status }) => [version, status])).toEqual(
    range(5, 1).map((version) => [version, "applied"]),
  );
  expect(history[0].ddl.join()).toMatch(/CREATE TABLE/);
  expect(history[1].changes).toEqual(["change small from Nullable(Int64) to Nullable(Float64)"]);
  expect(history[2]).toMatchObject({
    changes: ["add added Nullable(String)"],
    ddl: [expect.stringMatching(/ADD COLUMN/)],
    changed_at: expect.stringMatching(/^20/),
  });
});

test("one odd value neither decides a type nor changes it", async (context) => {
  const { topic, run, types, deadLetters, rows, ask } = await kafkaPipeline(context);
  await topic.send([
    { amount: "n/a" },
    { amount: 1 },
    { amount: 2 },
    { amount: "3" },
    { amount: 4 },
    { amount: 5 },
    { amount: "007" },
  ]);
  expect(await run()).toEqual(counts({ read: 7, written: 5, dead_letters: 2 }));
  expect(await types()).toEqual(nullable({ amount: "Int64" }));
  expect((await deadLetters())[0].reason).toBe(
    'the field "amount" has a string that does not fit the column "amount" Nullable(Int64)',
  );

  await run({ source: { fields: { amount: "string" } } });
  expect(await ask("dead-letters", "events", "replay")).toEqual(counts({ read: 2, written: 2 }));
  expect((await rows("amount")).flat()).toEqual(["007", "1", "2", "3", "4", "5", "n/a"]);
});

test("new_field: ignore counts what it leaves out, and type_change: dead_letter widens nothing", async (context) => {
  const { topic, run, types, ask } = await kafkaPipeline(context, {
    pipeline: { on_schema_change: { new_field: "ignore", type_change: "dead_letter" } },
  });
  await topic.send([{ id: 1 }]);
  await run();
  await topic.send([{ id: 2, extra: 1 }, { id: 3, extra: 2 }, { id: 3.5 }]);
  expect(await run()).toEqual(counts({ read: 3, written: 2, dead_letters: 1, ignored_values: 2 }));
  expect(await types()).toEqual(nullable({ id: "Int64" }));
  expect((await ask("schema", "events"))[1].changes).toEqual(["ignore the field extra"]);
});

test("a paused change waits for approval, and the record that brought it keeps its value", async (context) => {
  const { topic, file, serve, hasRows, ask, types, refusal } = await kafkaPipeline(context, {
    pipeline: { on_schema_change: { new_field: "pause", type_change: "pause" } },
  });
  const isPaused = (reason) =>
    until(async () =>
      expect(await ask("status", "events")).toMatchObject({
        state: "paused",
        paused_because: expect.stringMatching(reason),
      }),
    );
  await topic.send([{ id: 1 }]);
  await serve(file());
  await hasRows("id", [["1"]]);
  await topic.send([{ id: 2 }, { id: 3, note: "kept" }, { id: "four" }]);
  await isPaused(/add note Nullable\(String\)/);
  await hasRows("id", [["1"], ["2"]]);
  expect((await ask("schema", "events")).at(-1)).toMatchObject({
    status: "pending",
    ddl: [expect.stringMatching(/ADD COLUMN/)],
  });
  expect(await refusal("resume", "events")).toMatch(/--approve/);
  await ask("schema", "events", "--approve");
  await isPaused(/change id from Nullable\(Int64\) to Nullable\(String\)/);
  await ask("schema", "events", "--approve");
  await hasRows("id, note", [
    ["1", null],
    ["2", null],
    ["3", "kept"],
    ["four", null],
  ]);
  expect(await types()).toEqual(nullable({ id: "String", note: "String" }));
});

test("hints, columns and layout shape a new table, and a change of layout keeps its rows", async (context) => {
  const destination = {
    columns: [
      { name: "at", from: "meta.timestamp", type: "DateTime64(3)", unit: "s" },
      { name: "who", from: "user" },
    ],
    order_by: ["tenant", "at"],
    partition_by: "toYYYYMM(at)",
  };
  const { topic, run, types, rows, table } = await kafkaPipeline(context, {
    destination,
    source: { fields: { id: "string", amount: "float", later: "uint8" } },
  });
  await topic.send([
    { id: 1, amount: 2, tenant: "a", user: 7, meta: { timestamp: 86400.5 }, at: "own" },
    { id: 2, "meta.timestamp": 1767225600, meta: { timestamp: 1 } },
  ]);
  await run();
  expect(await types()).toEqual({
    ...nullable({
      id: "String",
      amount: "Float64",
      later: "UInt8",
      tenant: "String",
      who: "Int64",
      meta: "String",
      at_1: "String",
    }),
    at: "DateTime64(3)",
  });
  const expected = [
    ["1", "1970-01-02T00:00:00.500Z", "7", "own"],
    ["2", "2026-01-01T00:00:00.000Z", null, null],
  ];
  expect(await rows("id, at, who, at_1")).toEqual(expected);
  expect(await table()).toMatchObject({ sorting_key: "tenant, at", partition_key: "toYYYYMM(at)" });
  await run({ destination: { order_by: "id", partition_by: undefined } });
  expect(await table()).toMatchObject({ sorting_key: "id", partition_key: "" });
  expect(await rows("id, at, who, at_1")).toEqual(expected);
});

test("a table that is dropped, or altered by hand, is followed", async (context) => {
  const { topic, file, serve, hasRows, sql, database } = await kafkaPipeline(context, {
    destination: { batch: { max_delay: "50ms" } },
  });
  const server = await serve(file());
  await topic.send([{ id: 1 }]);
  await hasRows("id", [["1"]]);
  await sql(`DROP TABLE ${database}.events SYNC`);
  await topic.send([{ id: 2 }]);
  await hasRows("id", [["2"]]);
  await server.logged(/is gone, and will be made again/);
  await sql(`ALTER TABLE ${database}.events ADD COLUMN level UInt8 DEFAULT 9`);
  await topic.send([{ id: 3, level: 1 }, { id: 4 }]);
  await hasRows("id, level", [
    ["2", 9],
    ["3", 1],
    ["4", 9],
  ]);
});

test("sources can share a table, or have one each", async (context) => {
  const { topic, run, rows, ask } = await kafkaPipeline(context);
  await topic.send([{ id: 1 }, { id: 2, note: "x" }]);
  const sources = ["a", "b"].map((name) => ({ name, kafka: { brokers: topic.broker, topic: topic.name } }));
  await run({ pipeline: { sources }, destination: { table: "events" } });
  expect((await rows("id")).flat()).toEqual(["1", "1", "2", "2"]);
  await ask("reset", "events");
  await run({ pipeline: { sources }, destination: { table: "raw_{stream}" } });
  for (const name of ["raw_a", "raw_b"])
    expect(await rows("id, note", name)).toEqual([
      ["1", null],
      ["2", "x"],
    ]);
});

test("a record with more fields than a table may have is a dead letter", async (context) => {
  const { topic, run, types, deadLetters } = await kafkaPipeline(context);
  await topic.send([{ id: 1 }, Object.fromEntries(range(5000).map((number) => [`key${number}`, 1])), { id: 2 }]);
  expect(await run()).toEqual(counts({ read: 3, written: 2, dead_letters: 1 }));
  expect(Object.keys(await types())).toEqual(["id"]);
  expect((await deadLetters())[0].reason).toMatch(/past 1000 columns/);
});
