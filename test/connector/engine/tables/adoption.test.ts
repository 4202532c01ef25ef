import { expect, inject, test } from "vitest";
import { stagingName } from "../../../../connector/airbyte/names.ts";
import { destination } from "../../../support/connector.ts";
import {
  dedupeStream,
  generation,
  INTEGER,
  NUMBER,
  record,
  records,
  STRING,
  status,
  stream,
  TIMESTAMP,
} from "../../../support/messages.ts";
import { isChange, startProxy } from "../../../support/proxy.ts";

const fields = { id: INTEGER, at: TIMESTAMP, name: STRING };
const APPEND =
  "id Nullable(Int64), at Nullable(DateTime64(3)), name Nullable(String)) ENGINE = MergeTree() ORDER BY (_airbyte_raw_id)";
const BY_CURSOR = "id Int64, at DateTime64(3), name Nullable(String)) ENGINE = ReplacingMergeTree(at) ORDER BY (id)";

/** A table as Airbyte's own destination makes it. Each row is a part of its own. */
async function makeOriginal({ sql, database }, shape, rows, name = "events", generationId = 1) {
  await sql(`CREATE DATABASE IF NOT EXISTS ${database}`);
  await sql(
    `CREATE TABLE ${database}.${name} (_airbyte_raw_id String, _airbyte_extracted_at DateTime64(3), _airbyte_meta String, _airbyte_generation_id UInt32, ${shape}`,
  );
  for (const row of rows)
    await sql(`INSERT INTO ${database}.${name} VALUES (generateUUIDv7(), now64(), '{}', ${generationId}, ${row})`);
}

test("an append table is adopted in place, with its sort key and its milliseconds", async () => {
  const target = destination();
  await makeOriginal(target, APPEND, ["1, NULL, 'old'"]);
  const { uuid, create_table_query } = await target.table();
  const plan = await target.plan(stream(fields));
  expect(plan).toMatch(/MODIFY SETTING non_replicated_deduplication_window/);
  expect((await target.table()).create_table_query).toBe(create_table_query);

  const { port, calls } = await startProxy(inject("connection"));
  await target.sync(stream(fields), records({ id: 2, at: "2024-01-01T00:00:00.123456Z" }), { port });
  expect(plan.replace(/^--.*\n/gm, "").trim()).toBe(
    calls
      .filter(({ sql }) => isChange(sql))
      .map(({ sql }) => `${sql};`)
      .join("\n"),
  );
  expect(await target.table()).toMatchObject({ uuid, sorting_key: "(_airbyte_raw_id)" });
  expect(await target.rows("id, at, _airbyte_meta LIKE '%TRUNCATED%'")).toEqual([
    ["1", null, 0],
    ["2", "2024-01-01T00:00:00.123Z", 1],
  ]);
  expect(await target.plan(stream(fields))).toBe("");
});

test("a dedupe table is adopted without copying a row, and may be killed after any step", async () => {
  const keyed = dedupeStream(fields, ["id"], "at");
  let step = 0;
  for (let hasFinished = false; !hasFinished; step++) {
    const target = destination();
    await makeOriginal(target, BY_CURSOR, [
      "1, '2024-06-01 00:00:00', 'kept'",
      "1, '2024-01-01 00:00:00', 'stale'",
      "2, '2024-01-01 00:00:00', 'stale'",
      "0, '2024-01-01 00:00:00', 'zero'",
    ]);
    expect(await target.plan(keyed)).not.toContain("INSERT");
    let changes = 0;
    const { port } = await startProxy(inject("connection"), async (call) => {
      const reply = await call.forward();
      if (isChange(call.sql) && changes++ === step) await run.kill();
      return reply;
    });
    const run = target.start(keyed, { port });
    hasFinished = (await run.end()).code !== null;
    expect(await target.plan(keyed)).not.toContain("INSERT");
    await target.sync(
      keyed,
      records(
        { id: 1, at: "2024-03-01", name: "late" },
        { id: 2, at: "2024-03-01", name: "new" },
        { id: 3, name: "no cursor" },
        { name: "no key" },
      ),
    );
    await target.sql(`OPTIMIZE TABLE ${target.database}.events FINAL`);
    expect(await target.rows("id, name, isNull(at)", "events_current")).toEqual([
      ["0", "no key", 1],
      ["0", "zero", 0],
      ["1", "kept", 0],
      ["2", "new", 0],
      ["3", "no cursor", 1],
    ]);
    expect([await target.plan(keyed), await target.tables()]).toEqual(["", ["events", "events_current"]]);
  }
  expect(step).toBeGreaterThan(6);
});

test("an adopted CDC table is ordered by log position, whatever the order of its key", async () => {
  const target = destination({ cdc_deletes: "hard" });
  const shape =
    "a Int64, b String, _ab_cdc_lsn Nullable(Decimal(38, 9)), _ab_cdc_deleted_at Nullable(String)) ENGINE = ReplacingMergeTree(_airbyte_extracted_at) ORDER BY (b, a)";
  await makeOriginal(target, shape, ["1, 'x', 10, NULL", "2, 'x', 11, '2024-01-01'"]);
  const keyed = dedupeStream(
    { a: INTEGER, b: STRING, _ab_cdc_lsn: NUMBER, _ab_cdc_deleted_at: STRING },
    ["a", "b"],
    "_ab_cdc_lsn",
  );
  expect(await target.plan(keyed)).not.toContain("INSERT");
  await target.sync(keyed, records({ a: 1, b: "x", _ab_cdc_lsn: 9 }, { a: 2, b: "x", _ab_cdc_lsn: 8 }));
  expect(await target.rows("a, _ab_cdc_lsn", "events FINAL")).toEqual([["1", "10"]]);
});

test("a refresh that Airbyte's destination began is resumed", async () => {
  const target = destination();
  await makeOriginal(target, BY_CURSOR, ["1, now(), 'old'"]);
  await makeOriginal(
    target,
    BY_CURSOR,
    ["2, now(), 'staged'"],
    stagingName({ database: target.database, name: "events" }).name,
    2,
  );
  await target.sync(dedupeStream(fields, ["id"], "at", generation(2)), [
    record({ id: 3, name: "new" }),
    status("COMPLETE"),
  ]);
  expect([await target.rows("name", "events_current"), await target.tables()]).toEqual([
    [["new"], ["staged"]],
    ["events", "events_current"],
  ]);
});

test("a table from a newer Weir is refused", async () => {
  const target = destination();
  await target.sync(stream(fields), []);
  await target.sql(`ALTER TABLE ${target.database}.events COMMENT COLUMN _airbyte_raw_id '{"weir":2}'`);
  expect((await target.attempt(stream(fields), [])).error.message).toMatch(/format 2, from a newer Weir/);
});

test.each([
  ["TTL", "ORDER BY id TTL toDateTime(at) + INTERVAL 50 YEAR", "toIntervalYear(50)"],
  ["partitions", "PARTITION BY toYYYYMM(at) ORDER BY id", "PARTITION BY toYYYYMM(at)"],
  ["sort key", "ORDER BY (toDate(at), id)", "ORDER BY (toDate(at), id, _weir_row)"],
])("a dedupe table keeps the user's %s on its cursor", async (_, clauses, kept) => {
  const target = destination();
  await makeOriginal(target, BY_CURSOR.replace("ORDER BY (id)", clauses), [
    "1, '2024-01-05', 'stale'",
    "1, '2024-02-05', 'kept'",
    "2, '2024-01-05', 'stale'",
  ]);
  const keyed = dedupeStream(fields, ["id"], "at");
  await target.sync(keyed, records({ id: 2, at: "2024-03-05", name: "new" }));
  expect(await target.rows("id, name", "events_current")).toEqual([
    ["1", "kept"],
    ["2", "new"],
  ]);
  expect([(await target.table()).engine_full, await target.plan(keyed)]).toEqual([expect.stringContaining(kept), ""]);
});

test("rows whose versions tie still become one", async () => {
  const target = destination();
  await makeOriginal(target, APPEND, []);
  await target.sql(
    `INSERT INTO ${target.database}.events (_airbyte_raw_id, id, name) SELECT generateUUIDv4(), 1, toString(number) FROM numbers(3)`,
  );
  for (const _ of [1, 2]) {
    await target.sync(dedupeStream(fields, ["id"], "at"), [], { streams: [{ name: "events", order_by: ["name"] }] });
    expect(await target.rows("id", "events_current")).toEqual([["1"]]);
  }
});

test("a view of the user's that looks like Weir's is left alone", async () => {
  const target = destination();
  await makeOriginal(target, BY_CURSOR, ["1, now(), 'named'"]);
  await target.sql(
    `CREATE VIEW ${target.database}.events_current AS SELECT * FROM ${target.database}.events FINAL WHERE name IS NULL`,
  );
  await target.sync(dedupeStream(fields, ["id"], "at"), records({ id: 2 }));
  expect(await target.rows("id", "events_current")).toEqual([["2"]]);
});
