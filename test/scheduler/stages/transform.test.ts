import { expect, test } from "vitest";
import { parsePipelineText, resolvePipeline } from "../../../dist/scheduler/pipeline-file.js";
import { counts, filePipeline, kafkaPipeline, pipelineFrom, queryPostgres } from "../../support/scheduler.ts";

const lines = (...records) =>
  records.map((record) => `${typeof record === "string" ? record : JSON.stringify(record)}\n`).join("");

test("a filtered record claims no key, and one that an expression fails on is a dead letter that can be replayed", async (context) => {
  const { write, run, rows, deadLetters, ask } = await filePipeline(context, {
    source: { filter: "amount > 0 and status != 'test'", dedup: { key: "id", window: "1h" } },
    pipeline: { transform: { set: { id: "id + 1", half: "amount / 2" } } },
  });
  write(
    "a.jsonl",
    lines(
      { id: 1, amount: 5, status: "test" },
      { id: 1, amount: 7, status: "ok" },
      { id: 1, amount: 9, status: "ok" },
      { id: 2, amount: "secret", status: "ok" },
      '{"id":9007199254740993,"amount":1,"status":"ok"}',
    ),
  );
  expect(await run()).toEqual(counts({ read: 5, written: 2, filtered: 1, duplicates: 1, dead_letters: 1 }));
  expect(await rows("id, half")).toEqual([
    ["2", 3.5],
    ["9007199254740994", 0.5],
  ]);
  const [{ reason }] = await deadLetters();
  expect(reason).toMatch(/^the filter failed: /);
  expect(reason).not.toContain("secret");
  await run({ source: { filter: "toFloat(amount) > 0" } });
  expect(await ask("dead-letters", "events", "replay")).toEqual(counts({ read: 1, filtered: 1 }));
});

const RECORD = { a: 1, b: "x", user: { name: "n", pin: 7 }, items: [{ pin: 1, n: 2 }], "c.d": 3 };

test.for([
  [
    { set: { a: "b", b: "a" }, select: ["a", "b"] },
    { a: "x", b: "1" },
  ],
  [
    { rename: { a: "b", b: "a" }, drop: ["user", "items", "c.d"] },
    { b: "1", a: "x" },
  ],
  [
    { set: { t: "upper(b)" }, rename: { t: "u", "user.name": "who" }, select: ["u", "who", "user", "c.d"] },
    { u: "X", who: "n", user: '{"pin":7}', "c.d": "3" },
  ],
  [{ drop: ["user.pin", "items.pin", "a", "b", "c.d"] }, { user: '{"name":"n"}', items: '[{"n":2}]' }],
  [
    { set: { m: "{'k': user.pin}", "user.pin": "'-'" }, select: ["m.k", "user.pin", "user"] },
    { "m.k": "7", "user.pin": "-", user: '{"name":"n"}' },
  ],
  [
    { set: { "card.on.number": "'*'" }, rename: { "card.on": "on", none: "b" }, select: ["on", "b"] },
    { on: '{"kind":1}', b: "x" },
  ],
  [{ rename: { "items.pin": "pin" }, select: ["items"] }, { items: '[{"pin":1,"n":2}]' }],
])(
  "%j lets through only what it should, whatever the hints and later records have",
  async ([transform, expected], context) => {
    const { write, run, sql, database } = await filePipeline(context, {
      source: { fields: transform.select ? { items: "string" } : {}, filter: "user.pin == 7" },
      pipeline: { transform },
    });
    write(
      "a.jsonl",
      lines(RECORD, RECORD).replaceAll("}\n", transform.select ? ',"card":{"on":{"number":4,"kind":1}}}\n' : "}\n"),
    );
    await run();
    const stored = await sql(`SELECT * FROM ${database}.events`);
    expect(stored.map(Object.entries)).toEqual([expected, expected].map(Object.entries));
  },
);

test("a computed number is the same in a column of any type, and under another name", async (context) => {
  const set = { f: "a * 1.1", s: "a * 1.1", d: "a / 4", i: "a * 2", old: "a * 1.1", z: "a * -0", w: "2 ** 60 + a" };
  const { write, run, rows, give } = await filePipeline(context, {
    pipeline: { transform: { set, rename: { old: "r" } } },
  });
  await give(
    "(a Int32, f Float64, s String, d Decimal(9, 2), i Int32, r String, z Float32, w String) ENGINE = MergeTree ORDER BY a",
  );
  write("a.jsonl", lines({ a: -3 }, { a: 5 }));
  await run();
  expect(await rows("a, f, s, toString(d), i, r, toString(z), w")).toEqual([
    [-3, -3 * 1.1, "-3.3000000000000003", "-0.75", -6, "-3.3000000000000003", "0", "1152921504606846973"],
    [5, 5.5, "5.5", "1.25", 10, "5.5", "0", "1152921504606846981"],
  ]);
});

test("a column of a given table cannot reach a field that the transform has taken away", async (context) => {
  const { write, run, rows, give } = await filePipeline(context, {
    pipeline: { transform: { drop: ["user.pin", "b"] } },
  });
  await give(
    "(a Int32, b String DEFAULT 'none', `user.pin` Nullable(Int32), `user.name` String) ENGINE = MergeTree ORDER BY a",
  );
  write("a.jsonl", lines(RECORD));
  await run();
  expect(await rows("*")).toEqual([[1, "none", null, "n"]]);
});

test("a tombstone passes the filter, and finds its row under a renamed key", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context, {
    source: { filter: "n > 0" },
    pipeline: { transform: { set: { twice: "n * 2" }, rename: { id: "key" } } },
    destination: { mode: "dedupe", primary_key: "key" },
  });
  await topic.send([1, 2, 3].map((id) => ({ id, n: id })));
  await topic.sendMessages(["1", '{"id":2}'].map((key) => ({ key, value: null })));
  await run();
  expect(await rows("key, twice", "events_current")).toEqual([["3", "6"]]);
});

test("a catalog's types and key follow their fields through the transform", async (context) => {
  let url = "";
  const { run, types, rows, environment, refusal, file } = await pipelineFrom(
    context,
    () => ({
      postgres: { url, tables: [{ name: "people", cursor: "at" }] },
    }),
    { pipeline: { transform: { set: { email: "lower(email)" }, rename: { id: "person" }, drop: "note" } } },
  );
  url = environment.DATABASE_URL;
  await queryPostgres(
    url,
    "create table people (id int primary key, at int, email text, note text); insert into people values (1, 1, 'A@B', 'x')",
  );
  await run();
  expect(await types("people")).toEqual({ person: "Int32", at: "Nullable(Int32)", email: "Nullable(String)" });
  expect(await rows("*", "people_current")).toEqual([[1, 1, "a@b"]]);
  expect(await refusal("run", file({ pipeline: { transform: { select: "email" } } }))).toMatch(/leaves out id/);
});

test("check names a mistake's place, and suggests a cure", async (context) => {
  const { write, attempt, refusal, file } = await filePipeline(context);
  write("a.jsonl", lines({ amount: 1, status: "ok" }, { amount: "?", status: "ok" }));
  expect(await refusal("check", file({ pipeline: { transform: { set: { s: "'' + lowr(status)" } } } }))).toMatch(
    /transform\.set\.s: .*(6.*lower|lower.*6)/s,
  );
  const { code, stdout } = await attempt("check", file({ source: { filter: "amount > 0 and stauts != 'test'" } }));
  expect(code).toBe(1);
  expect(stdout).toMatch(/error .*the filter, at position 16, names "stauts".*Did you mean "status"/);
  expect(stdout).toMatch(/warning .*1 of the next 2 records would fail/);
});

test("preview shows each stage and the rows, and writes nothing", async (context) => {
  const { write, ask, attempt, file, tables, store, give } = await filePipeline(context, {
    source: { filter: "id > 1", dedup: { key: "id", window: "1h" } },
    pipeline: { transform: { set: { day: "'2026-01-31'" }, drop: "x" } },
  });
  write("a.jsonl", lines({ id: 1 }, { id: 2, x: 0 }, { id: 2 }, "{", { id: 2.5 }));
  const shown = async () =>
    Object.fromEntries(
      (await ask("preview", file()))[0].stages.map(({ stage, records }) => [
        stage,
        records.map(({ record, dropped }) => record ?? dropped),
      ]),
    );
  const transformed = ['{"id":2,"day":"2026-01-31"}', '{"id":2.5,"day":"2026-01-31"}'];
  expect(await shown()).toEqual({
    source: ['{"id":1}', '{"id":2,"x":0}', '{"id":2}', expect.stringMatching(/not valid JSON/), '{"id":2.5}'],
    filter: ["filtered", '{"id":2,"x":0}', '{"id":2}', '{"id":2.5}'],
    dedup: ['{"id":2,"x":0}', "a duplicate", '{"id":2.5}'],
    transform: transformed,
    row: transformed,
  });
  expect([await tables(), await store("select * from weir_pipelines")]).toEqual([[], []]);
  await give("(id UInt8, day DateTime('UTC'), at DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY id");
  expect((await shown()).row).toEqual([
    '{"id":2,"day":"2026-01-31 00:00:00"}',
    expect.stringMatching(/dead letter.*UInt8/),
  ]);
  expect((await attempt("preview", file())).stdout).toMatch(/after the dedup\n.*\n.*\(a duplicate\)/);
});

test("a tombstone makes a computed key from its own, or else deletes nothing", async (context) => {
  const { topic, run, rows, deadLetters } = await kafkaPipeline(context, {
    pipeline: { transform: { set: { id: "toInt(user_id)" } } },
    destination: { mode: "dedupe", primary_key: "id" },
  });
  await topic.send([{ user_id: "0" }, { user_id: "7" }]);
  await topic.sendMessages(["7", '{"other":1}'].map((key) => ({ key, value: null })));
  await run();
  expect(await rows("id", "events_current")).toEqual([["0"]]);
  expect(await deadLetters()).toMatchObject([{ reason: expect.stringMatching(/its key lacks "user_id"/) }]);
});

test("stages find a CSV header however it is spelled", async (context) => {
  const { write, run, rows, types } = await filePipeline(context, {
    source: { filter: "status != 'test'" },
    pipeline: { transform: { drop: "email" } },
  });
  write("a.csv", "id,email,status\n1,a@example.com,ok\n");
  write("b.csv", "ID,E-Mail,Status\n2,b@example.com,test\n3,c@example.com,ok\n");
  await run();
  expect([Object.keys(await types()), await rows("*")]).toEqual([
    ["id", "status"],
    [
      ["1", "ok"],
      ["3", "ok"],
    ],
  ]);
});

test("on Postgres, drop reaches into jsonb, a rename spares tables that lack its field, and check tries the filter", async (context) => {
  let url = "";
  const { run, rows, environment, refusal, file, attempt } = await pipelineFrom(context, () => ({
    postgres: { url, tables: ["a", { name: "b", cursor: "id" }] },
  }));
  url = environment.DATABASE_URL;
  await queryPostgres(
    url,
    `create table a (mail text, doc jsonb); create table b (id int primary key, email text);
    insert into a values ('a', '{"n": 1, "pin": 7}'); insert into b values (1, 'b')`,
  );
  const staged = (transform) => ({ pipeline: { transform } });
  expect((await attempt("check", file({ source: { filter: "doc.n == 1" } }))).stdout).toMatch(
    /would fail.*member of string/,
  );
  expect(await refusal("run", file(staged({ rename: { email: "id" } })))).toMatch(/leaves out id/);
  expect(await refusal("run", file(staged({ set: { id: "string(id)" } })))).toMatch(/sets id.*Give its type/);
  await run(staged({ rename: { mail: "email" }, drop: "doc.pin" }));
  expect([await rows("*", "a"), await rows("*", "b")]).toEqual([[["a", '{"n": 1}']], [[1, "b"]]]);
});

test("the file's expressions are taken as typed, or refused", () => {
  const load = (more) => {
    const text = `name: a\ndestination: { clickhouse: embedded }\nsources:\n  - name: a\n    file: { path: a }\n${more}`;
    return resolvePipeline({ document: parsePipelineText(text, "a.yaml"), environment: {} });
  };
  expect(() => load("    filter: ! (a == 1)")).toThrow(/line 6.*a lone !.*quotes/);
  expect(() => load("transform: { rename: { user: u }, drop: user.pin }")).toThrow(/write u\.pin/);
  expect(load("transform: { set: { a: null, b: 12345678901234567890, c: True } }").transform.set).toEqual({
    a: "nil",
    b: "12345678901234567890",
    c: "true",
  });
});
