import { describe, expect, inject, test } from "vitest";
import { destination } from "../../../support/connector.ts";
import {
  dedupeStream,
  INTEGER,
  NUMBER,
  OBJECT,
  range,
  record,
  records,
  STRING,
  settings,
  state,
  stream,
  TIMESTAMP,
} from "../../../support/messages.ts";
import { isChange, startProxy } from "../../../support/proxy.ts";

test("an unchanged catalog issues no DDL", async () => {
  const { port, calls } = await startProxy(inject("connection"));
  const options = {
    order_by: ["lower(name)"],
    ttl: "at + interval 1 year",
    partition_by: "toYear(at)",
    columns: [
      { name: "n", type: "Nullable(BIGINT)" },
      { name: "e", type: "Enum('a', 'b')" },
    ],
  };
  const target = destination({
    port,
    enable_json: true,
    ...settings({ ...options, dedup: { key: ["n"], window: "1d" } }),
  });
  const fields = { "the id": INTEGER, n: INTEGER, e: STRING, name: STRING, at: TIMESTAMP, about: OBJECT };
  const streams = [stream(fields), dedupeStream(fields, ["the id"], "at", { name: "keyed" })];
  await target.sync(streams, []);
  await target.sql(`ALTER TABLE ${target.database}.keyed ADD COLUMN passing UInt8 EPHEMERAL`);
  calls.length = 0;
  expect((await target.sync(streams, records({ n: 1 }))).warnings).toEqual([]);
  expect(calls.map(({ sql }) => sql).filter(isChange)).toEqual([]);
  expect(await target.plan(streams)).toBe("");
});

test("columns are added and widened in place, and a dropped field keeps its history", async () => {
  const target = destination();
  await target.sync(
    stream({ a: INTEGER, b: INTEGER, gone: STRING, any: {} }),
    records({ a: 42, b: 1, gone: "kept", any: "x" }),
  );
  const { uuid } = await target.table();
  await target.sync(
    stream({ a: STRING, b: NUMBER, added: STRING, any: STRING }),
    records({ a: "text", b: 1.5, added: "new", any: "y" }),
  );
  expect(await target.rows("a, b, gone, added, any")).toEqual([
    ["42", "1", "kept", null, "x"],
    ["text", "1.5", null, "new", "y"],
  ]);
  expect((await target.table()).uuid).toBe(uuid);
});

const DATE = { type: "string", format: "date" };
test.each([
  [STRING, INTEGER, ["12", null], ["12", null], undefined],
  [STRING, INTEGER, ["12", "abc", "1".repeat(25)], ["12", null, null], ["12", "abc", "1".repeat(25)]],
  [NUMBER, INTEGER, [2, 1.5], ["2", null], ["2", "1.5"]],
  [
    STRING,
    DATE,
    ["2020-01-02", "2020-02-30", "1504-02-29"],
    ["2020-01-02", null, null],
    ["2020-01-02", "2020-02-30", "1504-02-29"],
  ],
  [
    STRING,
    TIMESTAMP,
    ["2020-01-02T05:00:00+05:00", "12"],
    ["2020-01-02T00:00:00.000000Z", null],
    ["2020-01-02T05:00:00+05:00", "12"],
  ],
  [DATE, TIMESTAMP, ["2020-01-02"], ["2020-01-02T00:00:00.000000Z"], undefined],
  [TIMESTAMP, DATE, ["2020-01-02T23:00:00Z"], ["2020-01-02"], ["2020-01-02T23:00:00.000000Z"]],
  [TIMESTAMP, STRING, ["2020-01-02T23:00:00Z"], ["2020-01-02 23:00:00.000000"], undefined],
  [INTEGER, { type: "boolean" }, [1, 7], [true, null], ["1", "7"]],
  [STRING, OBJECT, ['{"a":"b"}', "text"], [{ a: "b" }, null], ['{"a":"b"}', "text"]],
  [OBJECT, STRING, [{ a: "b" }, null], ['{"a":"b"}', null], undefined],
])("%j to %j loses none of %j", async (from, to, values, converted, kept) => {
  const target = destination({ enable_json: true });
  await target.sync(
    stream({ x: from }),
    values.map((x) => record({ x })),
  );
  await target.sync(stream({ x: to }), []);
  const rows = await target.sql(`SELECT * FROM ${target.database}.events ORDER BY _airbyte_raw_id`);
  expect(rows.map(({ x }) => x)).toEqual(converted);
  expect(rows.map(({ x__v1 }) => x__v1)).toEqual(kept ?? values.map(() => undefined));
  expect(await target.plan(stream({ x: to }))).toBe("");
});

test("a column can become an array, and a key can change its type", async () => {
  const target = destination();
  await target.sync(
    dedupeStream({ id: INTEGER, tags: { type: "array" } }, ["id"]),
    records({ id: 1, tags: ["a"] }, { id: 2, tags: ["b"] }),
  );
  const config = settings({ columns: [{ name: "tags", type: "Array(String)" }] });
  await target.sync(
    dedupeStream({ id: STRING, tags: { type: "array" } }, ["id"]),
    records({ id: "2", tags: ["c"] }),
    config,
  );
  expect(await target.rows("id, tags", "events_current")).toEqual([
    ["1", ["a"]],
    ["2", ["c"]],
  ]);
});

describe("a rebuild", () => {
  const fields = { id: INTEGER, other: INTEGER, rev: INTEGER, name: STRING, at: TIMESTAMP };

  test("for a new cursor lets the new rows win", async () => {
    const target = destination();
    await target.sync(
      dedupeStream({ id: INTEGER, rev: INTEGER, name: STRING }, ["id"], "rev"),
      records({ id: 1, rev: 99, name: "old" }),
    );
    await target.sync(
      dedupeStream({ id: INTEGER, other: INTEGER, name: STRING }, ["id"], "other"),
      records({ id: 1, other: 1, name: "new" }),
    );
    expect(await target.rows("name, rev", "events_current")).toEqual([["new", null]]);
  });

  test("for a new key keeps apart the rows that lack it, and revives no old version", async () => {
    const target = destination();
    await target.sync(
      dedupeStream(fields, ["id", "other"], "rev"),
      records({ id: 1, other: 1, rev: 1 }, { id: 1, other: 1, rev: 2 }, { id: 1, other: 2, rev: 3 }),
    );
    await target.sync(
      dedupeStream({ ...fields, third: INTEGER }, ["id", "third"], "rev"),
      records({ id: 1, third: 0, rev: 4 }),
    );
    expect(await target.rows("rev, other, third", "events_current")).toEqual([
      ["2", "1", "0"],
      ["3", "2", "0"],
      ["4", null, "0"],
    ]);
  });

  test("goes from append to dedupe and back", async () => {
    const target = destination();
    await target.sync(
      stream(fields),
      records(
        { id: 1, rev: 2, name: "a" },
        { id: 1, rev: 1, name: "b" },
        { id: 2, name: "c" },
        { id: 2, name: "d" },
        { name: "e" },
      ),
    );
    await target.sync(dedupeStream(fields, ["id"], "rev"), [], settings({ order_by: ["name"] }));
    expect(await target.rows("name, id__v1", "events_current")).toEqual([
      ["a", "1"],
      ["d", "2"],
      ["e", null],
    ]);
    await target.sync(stream(fields), records({ id: 1, name: "f" }));
    expect([(await target.rows("name")).flat(), await target.tables()]).toEqual([["a", "d", "e", "f"], ["events"]]);
  });

  test.each([
    ["rebuild", stream(fields), settings({ order_by: ["name"], partition_by: "id % 2" })],
    ["overwrite", stream(fields, { destination_sync_mode: "overwrite" }), {}],
  ])("%s keeps what the user added, and does not feed their views twice", async (kind, changed, config) => {
    const target = destination();
    const { database, sql } = target;
    await target.sync(stream(fields), records({ id: 1, name: "a" }));
    await sql(`ALTER TABLE ${database}.events ADD INDEX own name TYPE bloom_filter GRANULARITY 2, ADD COLUMN upper String MATERIALIZED upper(ifNull(name, '')) COMMENT 'a, b) TTL',
      MODIFY COLUMN rev CODEC(ZSTD(3)), ADD PROJECTION by_name (SELECT * ORDER BY _airbyte_raw_id), MODIFY TTL toDateTime(_airbyte_extracted_at) + INTERVAL 50 YEAR`);
    await sql(`ALTER TABLE ${database}.events MODIFY SETTING merge_with_ttl_timeout = 77`);
    await sql(`ALTER TABLE ${database}.events MODIFY COMMENT 'mine'`);
    await sql(`CREATE VIEW ${database}.plain AS SELECT upper FROM ${database}.events`);
    await sql(`CREATE MATERIALIZED VIEW ${database}.fed ENGINE = Memory AS SELECT name FROM ${database}.events`);
    await target.sync(changed, kind === "overwrite" ? records({ id: 1, name: "a" }) : [], config);
    await target.sync(stream(fields), records({ id: 2, name: "b" }), config);

    const { create_table_query: statement } = await target.table();
    for (const part of [
      "INDEX own name TYPE bloom_filter",
      "COMMENT 'a, b) TTL'",
      "CODEC(ZSTD(3))",
      "PROJECTION by_name",
      "toIntervalYear(50)",
      "merge_with_ttl_timeout = 77",
      "COMMENT 'mine'",
    ]) {
      expect(statement).toContain(part);
    }
    expect([await target.rows("upper", "plain"), await target.rows("name", "fed")]).toEqual([[["A"], ["B"]], [["b"]]]);
  });

  test("can be killed after any step", async () => {
    const before = dedupeStream(fields, ["id"], "rev");
    const after = dedupeStream({ ...fields, name: INTEGER }, ["id"], "other");
    const config = settings({ order_by: ["rev"], ttl: "at + INTERVAL 1 DAY" });
    const expected = range(20).map((id) => [id, `name ${id}`]);
    let step = 0;
    for (let hasFinished = false; !hasFinished; step++) {
      const target = destination();
      await target.sync(
        before,
        expected.map(([id, name]) => record({ id, name, rev: id })),
      );
      let changes = 0;
      const { port } = await startProxy(inject("connection"), async (call) => {
        const reply = await call.forward();
        if (isChange(call.sql) && changes++ === step) await run.kill();
        return reply;
      });
      const run = target.start(after, { ...config, port });
      hasFinished = (await run.end()).code !== null;
      expect((await target.rows("toInt32(id)", "events FINAL")).flat()).toEqual(range(20));
      await target.sync(after, [], config);
      expect(await target.rows("toInt32(id), name__v1", "events_current")).toEqual(expected);
      expect(await target.tables()).toEqual(["events", "events_current"]);
    }
    expect(step).toBeGreaterThan(6);
  });

  test("stops before the swap if another writer adds rows", async () => {
    const target = destination();
    await target.sync(stream(fields), records({ id: 1 }));
    const { port } = await startProxy(inject("connection"), async (call) => {
      const reply = await call.forward();
      if (call.sql.startsWith("INSERT")) await target.sql(`INSERT INTO ${target.database}.events (id) VALUES (2)`);
      return reply;
    });
    const run = await target.attempt(stream(fields), [], { port, ...settings({ order_by: ["id"] }) });
    expect(run.error.message).toMatch(/copy of .* differs/);
    expect(await target.rows("id")).toEqual([["1"], ["2"]]);
  });
});

test("a TTL is changed and removed in place, and spares a key that holds no time", async () => {
  const target = destination();
  const keyed = dedupeStream({ id: INTEGER, at: TIMESTAMP }, ["id", "at"]);
  await target.sync(keyed, records({ id: 1, at: "2020-01-01" }, { id: 2 }), settings({ ttl: "at + INTERVAL 50 YEAR" }));
  const { uuid } = await target.table();
  await target.sync(keyed, [], settings({ ttl: "at + INTERVAL 1 DAY DELETE WHERE id > 0" }));
  expect(await target.rows("id")).toEqual([["2"]]);
  await target.sync(keyed, []);
  expect(await target.table()).toMatchObject({ uuid, engine_full: expect.not.stringContaining("TTL") });
});

test("a table dropped by hand is made again with a warning, between syncs or during one", async () => {
  const target = destination(settings({ dedup: { key: ["id"], window: "1h" } }));
  const events = stream({ id: INTEGER });
  await target.sync(events, records({ id: 1 }));
  await target.sql(`DROP TABLE ${target.database}.events`);
  const run = target.start(events).send(record({ id: 1 }), state(1));
  await run.echoed(1);
  await target.sql(`DROP DATABASE ${target.database}`);
  await run.send(records({ id: 2 }, { id: 2 })).end();
  expect(run.warnings).toEqual([
    expect.stringContaining("If it was dropped"),
    expect.stringContaining("dropped during the sync"),
  ]);
  expect([run.code, await target.rows("id")]).toEqual([0, [["2"]]]);
});

test("a table or view that is not Weir's is left alone", async () => {
  const target = destination();
  const { database, sql } = target;
  await sql(`CREATE DATABASE ${database}`);
  await sql(`CREATE TABLE ${database}.foreign (id Int8) ENGINE = MergeTree ORDER BY id`);
  await sql(`CREATE VIEW ${database}.events_current AS SELECT 'mine' AS owner`);
  const refused = await target.attempt(
    stream({ id: INTEGER }, { name: "foreign", destination_sync_mode: "overwrite" }),
    [],
  );
  expect(refused.error).toMatchObject({
    failure_type: "config_error",
    message: expect.stringContaining("no column _airbyte_raw_id"),
  });
  await target.sync(dedupeStream({ id: INTEGER }, ["id"]), []);
  expect(await target.rows("owner", "events_current")).toEqual([["mine"]]);
});
