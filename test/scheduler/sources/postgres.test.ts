import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range, seeded } from "../../support/messages.ts";
import { commandsIn, counts } from "../../support/scheduler.ts";
import { ids, postgresPipeline } from "./postgres-pipeline.ts";

test("a whole schema has the user's tables of any name, and none of a store's", async (context) => {
  const { url, file, tables } = await postgresPipeline(
    context,
    "create table weir_levels (id int); insert into weir_levels values (1)",
  );
  await commandsIn({ DATABASE_URL: url }).ask("run", file());
  expect(await tables()).toEqual(["weir_levels"]);
});

test("keys and types come from the catalog, and every value is exact", async (context) => {
  const { run, types, sql, database, table } = await postgresPipeline(
    context,
    `create type mood as enum ('glad'); create domain price as numeric(12, 2);
     create table "Order Items" (id bigint, line smallint, price price, free numeric, ratio float8, ok boolean, uid uuid, day date, at timestamptz, wall timestamp,
       clock time, span interval, doc jsonb, raw json, numbers int[], grid text[][], blob bytea, mood mood, cash money, "a ""quote""" text, primary key (line, id));
     insert into "Order Items" values (9223372036854775807, 1, 0.1, 0.33333333333333333333, 'NaN', true, '123e4567-e89b-12d3-a456-426614174000', '1901-02-03',
       '2026-01-02 03:04:05.123456+05:30', '2026-01-02 03:04:05', '23:59:59.5', '1 day 2 hours', '{"n": 12345678901234567890.5}', E'"a\\\\nb"\\n', '{1,NULL}', '{{a,"b c"}}', '\\x00ff', 'glad', 1.25, E'\\\\ \\n é');
     insert into "Order Items" (id, line, doc, ratio) values (1, 2, 'null', 0.1 + 0.2::float8)`,
    { destination: { mode: "dedupe" } },
  );
  expect(await run()).toEqual(counts({ read: 2, written: 2 }));
  expect(await types("Order Items")).toMatchObject({
    id: "Int64",
    line: "Int16",
    price: "Nullable(Decimal(12, 2))",
    uid: "Nullable(UUID)",
    numbers: "Array(Nullable(Int32))",
  });
  expect((await table("Order Items")).primary_key).toBe("line, id");
  expect(await sql(`SELECT * FROM ${database}.\`Order Items_current\` ORDER BY line`)).toMatchObject([
    {
      ...{
        id: "9223372036854775807",
        price: "0.1",
        free: "0.33333333333333333333",
        ratio: "nan",
        ok: true,
        uid: "123e4567-e89b-12d3-a456-426614174000",
        day: "1901-02-03",
      },
      ...{
        at: "2026-01-01T21:34:05.123456Z",
        wall: "2026-01-02T03:04:05.000000Z",
        clock: "23:59:59.5",
        span: "P1DT2H",
        doc: '{"n": 12345678901234567890.5}',
        raw: '"a\\nb"\n',
      },
      ...{
        numbers: [1, null],
        grid: [["a", "b c"]],
        blob: "\\x00ff",
        mood: "glad",
        cash: "1.25",
        'a "quote"': "\\ \n é",
      },
    },
    { doc: "null", raw: null, ratio: 0.30000000000000004, numbers: [] },
  ]);
});

test.for(["append", "dedupe"])(
  "in %s mode no row is missed or doubled through ties, nulls and late commits",
  async (mode, context) => {
    const { run, rows, source, connect } = await postgresPipeline(
      context,
      "create table events (id int primary key, at int); insert into events values (1, 5), (2, null)",
      {
        destination: { mode, cursor: "at" },
      },
    );
    const from = mode === "dedupe" ? "events_current" : "events";
    const late = await connect();
    await late.query(
      "begin; insert into events values (3, 1); savepoint a; insert into events values (4, 2); release a",
    );
    await source("insert into events values (5, 5)");
    await run();
    expect(await rows("id", from)).toEqual(ids(1, 2, 5));
    await source("insert into events values (6, 5), (7, null), (8, 0)");
    expect(await run()).toMatchObject({ read: 3 });
    await late.query("commit");
    expect(await run()).toMatchObject({ read: 2 });
    expect(await run()).toEqual(counts({}));
    await source("vacuum full events");
    await source("alter table events alter at type bigint; insert into events values (9, 6)");
    await run();
    expect(await rows("id", from)).toEqual(range(9, 1).map((id) => [id]));
  },
);

test("with trust_cursor, only rows from a recent cursor on are looked at, and a late commit is still found", async (context) => {
  const { run, rows, source, connect } = await postgresPipeline(
    context,
    "create table events (id int primary key, at int); insert into events values (1, 10)",
    {
      postgres: { tables: [{ name: "events", cursor: "at", trust_cursor: true }] },
    },
  );
  await run();
  const late = await connect();
  await late.query("begin; insert into events values (2, 11)");
  for (const id of [3, 4, 5]) {
    await source(`insert into events values (${id}, ${id * 10})`);
    await run();
  }
  await late.query("commit");
  await source("insert into events values (6, 1)");
  await run();
  expect(await rows("id", "events_current")).toEqual(ids(1, 2, 3, 4, 5));
});

test.for([
  ["append", ""],
  ["append", "partition by hash (id)"],
  ["dedupe", ""],
])(
  "a large first load in %s mode resumes where it stopped, while its table %s is written to",
  async ([mode, partitioning], context) => {
    const parts = range(partitioning ? 3 : 0).map(
      (part) => `create table part${part} partition of events for values with (modulus 3, remainder ${part});`,
    );
    const { run, source, crash, sql, database } = await postgresPipeline(
      context,
      `create table events (id int primary key, at int) ${partitioning}; ${parts.join("")} insert into events select n, 1 from generate_series(1, 60000) n`,
      { destination: { mode, cursor: "at", batch: { max_rows: 9000 } } },
    );
    for (const round of [1, 2]) {
      await crash(3);
      await source(`insert into events values (${60_000 + round}, 2)`);
    }
    expect((await run()).read).toBeLessThan(30_000);
    await run();
    const from = mode === "dedupe" ? "events_current" : "events";
    expect(await sql(`SELECT arraySort(groupArray(id)) = range(1, 60003) AS isExact FROM ${database}.${from}`)).toEqual(
      [{ isExact: 1 }],
    );
  },
);

test("a full refresh that is appended is appended once, though its run is killed", async (context) => {
  const { run, rows, crash } = await postgresPipeline(
    context,
    "create table a as select generate_series(1, 3) id; create table b as select * from a",
    {
      destination: { mode: "append", batch: { max_rows: 2 } },
    },
  );
  await crash(3);
  await run();
  expect([await rows("id", "a"), await rows("id", "b")]).toEqual([ids(1, 2, 3), ids(1, 2, 3)]);
  await run();
  expect(await rows("id", "a")).toEqual(ids(1, 1, 2, 2, 3, 3));
});

test("changes in the catalog go into the history, and destroy nothing", async (context) => {
  const { run, source, ask, rows, types } = await postgresPipeline(
    context,
    "create table events (id int primary key, n int, old text, code text); insert into events values (1, 1, 'kept', 'x'); create table doomed (id int primary key)",
    { destination: { mode: "dedupe" } },
  );
  await run();
  await source(`alter table events alter n type bigint, add added text default 'new', drop constraint events_pkey, add primary key (id, n);
    drop table doomed; create table fresh (id int primary key); insert into fresh values (7)`);
  await run();
  await source("alter table events drop old, alter code type int using 5");
  await run();
  expect(await types()).toMatchObject({ n: "Int64", old: "Nullable(String)", code: "Nullable(String)" });
  expect([await rows("id, added, code", "events_current"), await rows("id", "fresh")]).toEqual([
    [[1, "new", "5"]],
    ids(7),
  ]);
  const changes = (await ask("schema", "events")).flatMap((version) =>
    version.changes.map((change) => `${version.stream}: ${change}`),
  );
  expect(changes).toEqual(
    expect.arrayContaining([
      "events.public.doomed: the stream is no longer synced, and its table stays",
      "events.public.events: add added Nullable(String)",
      "events.public.events: change n from Nullable(Int32) to Int64",
      "events.public.events: the key is now (id, n)",
      "events.public.events: the source no longer has old, whose column stays",
      "events.public.events: the source now gives code as Int32",
      "events.public.fresh: add id Int32",
    ]),
  );
});

test("new tables and columns follow new_field", async (context) => {
  const { run, source, ask, tables, types, refusal, file } = await postgresPipeline(
    context,
    "create table events as select 1 id",
  );
  const policy = (new_field) => ({ pipeline: { on_schema_change: { new_field } } });
  await run(policy("ignore"));
  await source("alter table events add extra int; create table other as select 2 id");
  await run(policy("ignore"));
  expect([await tables(), Object.keys(await types())]).toEqual([["events"], ["id"]]);
  expect(await refusal("run", file(policy("pause")))).toMatch(
    /events waits for approval: add extra.*other waits for approval: add id/,
  );
  await ask("schema", "events", "--approve");
  await run(policy("pause"));
  expect([await tables(), Object.keys(await types())]).toEqual([
    ["events", "other"],
    ["id", "extra"],
  ]);
});

test("check says that a cursor cannot see deletes, and names what is wrong", async (context) => {
  const { attempt, file, refusal, tables } = await postgresPipeline(
    context,
    "create table events (id int primary key, at date)",
  );
  const { stdout, code } = await attempt("check", file({ postgres: { tables: [{ name: "Events", cursor: "at" }] } }));
  expect([code, await tables()]).toEqual([0, []]);
  expect(stdout).toMatch(/A cursor cannot see deletes.*ENGINE = ReplacingMergeTree/s);
  expect(await refusal("run", file({ postgres: { tables: "missing" } }))).toMatch(/no table public.missing/);
  expect(await refusal("run", file({ postgres: { tables: [{ name: "events", cursor: "when" }] } }))).toMatch(
    /has no column "when". It has: id, at/,
  );
  expect(
    await refusal("run", file({ destination: { mode: "dedupe" }, source: { dedup: { key: "id", window: "1h" } } })),
  ).toMatch(/would drop real updates/);
});

test("thirty tables sync on a schedule while they are written to, and end equal to their source", async (context) => {
  const modes = ["dedupe", "append", "overwrite"];
  const tables = range(30).map((number) => ({ name: `t${number}`, mode: modes[number % 3], cursor: "at" }));
  const { serve, file, connect, source, rows, ask } = await postgresPipeline(
    context,
    tables
      .map(({ name }) => `create table ${name} (id serial primary key, n int, at timestamptz default now());`)
      .join(""),
    { postgres: { tables }, pipeline: { schedule: "1s" } },
  );
  const server = await serve(file());
  let isWriting = true;
  async function write(seed) {
    const below = seeded(seed);
    const client = await connect();
    while (isWriting) {
      const { name, mode } = tables[below(30)];
      const others = {
        dedupe: `update ${name} set n = ${below(1000)} where id = ${below(20)}`,
        overwrite: `delete from ${name} where id = ${below(20)}`,
        append: "",
      };
      await client.query(`begin; insert into ${name} (n) values (${below(1000)}); ${others[mode]}`);
      await sleep(below(20) === 0 ? 700 : below(20));
      await client.query(below(10) === 0 ? "rollback" : "commit");
    }
  }
  const writers = Promise.all([1, 2, 3].map(write));
  const succeeded = async () =>
    (await ask("runs", "events", "--limit", "200")).filter(({ status }) => status === "succeeded").length;
  await until(async () => expect(await succeeded()).toBeGreaterThanOrEqual(4));
  isWriting = false;
  await writers;
  await ask("sync", "events");
  await server.kill("SIGTERM");
  for (const { name, mode } of tables) {
    const expected = (await source(`select id, n from ${name} order by id`)).map(Object.values);
    expect(await rows("id, n", mode === "dedupe" ? `${name}_current` : name), name).toEqual(expected);
  }
  expect(server.stderr).not.toMatch(/"level":"(error|warn)"/);
});
