import { openSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { destination, scratchFile, startConnector } from "../../support/connector.ts";
import {
  dedupeStream,
  EMITTED_AT,
  generation,
  INTEGER,
  OBJECT,
  range,
  record,
  records,
  STRING,
  settings,
  state,
  stream,
  TIMESTAMP,
} from "../../support/messages.ts";

const events = stream({ id: INTEGER, text: STRING });

test("a row has Airbyte's metadata, and the changes that came with it", async () => {
  const target = destination();
  const change = { field: "text", change: "NULLED", reason: "SOURCE_RETRIEVAL_ERROR" };
  await target.sync({ ...events, ...generation(7, 0) }, [
    record({ id: "bad", undeclared: 1 }, { meta: { changes: [change] } }),
  ]);
  const [row] = await target.sql(`SELECT * FROM ${target.database}.events`);
  expect({ ...row, _airbyte_meta: JSON.parse(row._airbyte_meta) }).toEqual({
    _airbyte_raw_id: expect.stringMatching(/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/),
    _airbyte_extracted_at: "2025-01-01T00:00:00.000Z",
    _airbyte_meta: {
      sync_id: 42,
      changes: [change, { field: "id", change: "NULLED", reason: "DESTINATION_SERIALIZATION_ERROR" }],
    },
    _airbyte_generation_id: 7,
    id: null,
    text: null,
  });
  expect(await target.table()).toMatchObject({ engine: "MergeTree", sorting_key: "_airbyte_extracted_at" });
});

test("interleaved streams and namespaces each reach their table, whatever the order of keys", async () => {
  const target = destination({ record_window_size: 90 });
  const namespaces = [undefined, `${target.database}_a`, `${target.database}_b`];
  const streams = namespaces.flatMap((namespace) => ["x", "y"].map((name) => ({ name, namespace })));
  const streamOf = (id) => streams[id < 1200 ? id % 6 : Math.floor(id / 200) % 6];
  const lines = range(2400).map((id) => {
    const { name, namespace } = streamOf(id);
    const parts = Object.entries({
      stream: name,
      data: { [`id_${name}`]: id },
      emitted_at: EMITTED_AT + id,
      namespace,
    });
    const turn = (id >> 7) % 4;
    return { record: Object.fromEntries([...parts.slice(turn), ...parts.slice(0, turn)]), type: "RECORD" };
  });
  await target.sync(
    streams.map((one) => stream({ [`id_${one.name}`]: INTEGER }, one)),
    lines,
  );
  for (const one of streams) {
    const rows =
      await target.sql(`SELECT toInt32(id_${one.name}) AS id, toInt32(toUnixTimestamp64Milli(_airbyte_extracted_at) - ${EMITTED_AT}) AS at
      FROM ${one.namespace ?? target.database}.${one.name} ORDER BY _airbyte_raw_id`);
    expect(rows).toEqual(
      range(2400)
        .filter((id) => streamOf(id) === one)
        .map((id) => ({ id, at: id })),
    );
  }
});

test("a record's own changes are kept in a long run of records with none", async () => {
  const target = destination();
  const changes = (id) =>
    id % 100 === 99 ? [{ field: "text", change: "TRUNCATED", reason: "SOURCE_FIELD_SIZE_LIMITATION" }] : [];
  await target.sync(
    events,
    range(500).map((id) => record({ id }, { meta: { changes: changes(id) } })),
  );
  expect(await target.rows("id, _airbyte_meta")).toEqual(
    range(500).map((id) => [String(id), JSON.stringify({ sync_id: 0, changes: changes(id) })]),
  );
});

test("a stream with no columns or no records still gets its table", async () => {
  const target = destination();
  const streams = [stream({}), stream({ id: INTEGER }, { name: "quiet" })];
  for (const _ of range(2)) await target.sync(streams, records({}));
  expect(Object.keys(await target.types())).toHaveLength(4);
  expect(await target.rows("_airbyte_generation_id")).toEqual([[0], [0]]);
  expect(await target.rows("id", "quiet")).toEqual([]);
});

describe("states", () => {
  test("each kind comes back in order, unaltered, with its own count", async () => {
    const target = destination();
    const blob = '{"lsn": 9007199254740993, "2": 1.10, "1": "\\u00e9"}';
    const run = await target.sync(
      [events, stream({}, { name: "other" })],
      [
        ...records({ id: 1 }, { id: 2 }),
        record({}, { stream: "other" }),
        {
          type: "STATE",
          state: { ...state(1).state, sourceStats: { recordCount: 2 }, destinationStats: { recordCount: 99 } },
        },
        state(2),
        state(3, "unlisted"),
        record({ id: 3 }),
        { type: "LOG", log: { level: "INFO", message: "ignored" } },
        `{"type":"STATE","state":{"type":"GLOBAL","id":4,"global":{"shared_state":${blob}}}}`,
        record({ id: 4 }),
        { type: "STATE", state: { id: 5, data: { legacy: true } } },
      ],
    );
    expect(run.states.map(({ id, destinationStats }) => [id, destinationStats.recordCount])).toEqual([
      [1, 2],
      [2, 0],
      [3, 0],
      [4, 2],
      [5, 1],
    ]);
    expect(run.states[0]).toEqual({
      ...state(1).state,
      sourceStats: { recordCount: 2 },
      destinationStats: { recordCount: 2 },
    });
    expect(run.stdout).toContain(`${blob}},"destinationStats":{"recordCount":2.0}`);
  });

  test("a quiet stream is flushed on a timer, and an echoed state's rows outlive a kill", async () => {
    const target = destination();
    const run = target.start(events).send(record({ id: 1 }), state(1));
    await run.echoed(1);
    await run.kill();
    await target.sync(events, []);
    expect(await target.rows("id")).toEqual([["1"]]);
  });
});

describe("input", () => {
  const lines = records({ id: 1, text: "a\u2028b\r\n\0é" }, { id: 2, text: "x".repeat(3_000_000) }, { id: 3 });
  const forms = {
    "CRLF, a BOM and blank lines": `\ufeff${lines.join("\r\n\r\n \t\n")}\r\n\n`,
    "spaces, and no last newline": lines
      .map((line) => ` ${JSON.stringify(JSON.parse(line), null, 1).replaceAll("\n", " ")}`)
      .join("\n"),
  };
  test.each(Object.keys(forms))("%s give the same rows, from a pipe or a file", async (form) => {
    const target = destination();
    await target.sync(events, [Buffer.from(forms[form])]);
    expect((await target.start(events, {}, openSync(scratchFile(forms[form]))).exited()).code).toBe(0);
    const expected = lines.map((line) => JSON.parse(line).record.data).map(({ id, text = null }) => [String(id), text]);
    expect(await target.rows("id, text")).toEqual(expected.flatMap((row) => [row, row]));
  });

  test.each([
    [
      "broken JSON",
      '{"type":"RECORD","record":{"stream":"events","data":{"text":"s3cret',
      /not valid JSON at byte 68: it ends early/,
    ],
    ["plain text", "s3cret", /not valid JSON at byte 1/],
    ["two messages", record({}) + record({}), /nothing more after the value/],
    ["an unknown stream", record({}, { stream: "absent" }), /stream "absent" is not in the catalog/],
    ["an unknown namespace", record({}, { namespace: "n" }), /stream "n.events" is not in the catalog/],
    ["no data", record("null"), /record.data must be an object/],
    ["no time", record({}, { emitted_at: null }), /emitted_at/],
    ["a misspelt type", record({}).replace("RECORD", "record"), /"type" must be RECORD/],
    ["a state with no stream", '{"type":"STATE","state":{"type":"STREAM"}}', /state.stream is missing/],
    ["Latin-1", Buffer.from(`${record({ text: "é" })}\n`, "latin1"), /not UTF-8/],
    ["deep nesting", record(`{"text":${"[".repeat(100_000)}}`), /at most 1000 levels/],
  ])("%s fails by line, after the states before it and none after", async (_, line, message) => {
    const target = destination();
    const good = range(100).map((id) => record({ id }));
    // stdin stays open: the connector must not wait for it.
    const run = await target
      .start(events)
      .send(good, state(1), line, record({ id: 100 }), state(2))
      .exited();
    expect([run.code, run.error.failure_type, run.states.map(({ id }) => id)]).toEqual([1, "system_error", [1]]);
    expect(run.error.message).toMatch(/^Line 102 /);
    expect(run.error.message).toMatch(message);
    expect(run.stdout).not.toContain("s3cret");
    expect((await target.rows("toInt32(id)")).flat()).toEqual(range(100));
  });

  test("a line past the limit is refused before it ends", async () => {
    const run = await destination()
      .start(events)
      .send(Buffer.alloc(129 * 2 ** 20, "x"))
      .exited();
    expect(run.error.message).toBe("Line 1 of the input cannot be loaded: it is longer than 128 MiB.");
  });
});

describe("a bad config or catalog is a config error that names the cause", () => {
  const keyed = dedupeStream({ id: INTEGER, at: TIMESTAMP }, ["id"], "at");
  test.each([
    [events, settings({ dedup: { key: ["Id"], window: "1h" } }), /dedup.key names "Id".*Did you mean "id"/],
    [events, settings({ columns: [{ name: "absent", type: "Int8" }] }), /columns names "absent"/],
    [events, settings({ columns: [{ name: "id", type: "Point" }] }), /cannot write the type Point/],
    [events, settings({ columns: [{ name: "id", type: "JSON(a UInt8)" }] }), /may not type or skip paths/],
    [events, settings({ order_by: ["absent"] }), /order_by.*absent/s],
    [events, settings({ partition_by: "toDate(now())" }), /deterministic/],
    [events, settings({ ttl: "1); DROP TABLE x" }), /ttl must be plain SQL/],
    [events, { streams: [{ name: "Events" }] }, /catalog spells "events"/],
    [keyed, settings({ dedup: { key: ["id"], window: "1h" } }), /would drop real updates/],
    [{ ...keyed, primary_key: [] }, {}, /no primary_key/],
    [{ ...keyed, primary_key: [["absent"]] }, {}, /primary_key names "absent"/],
    [stream({}, { name: "x".repeat(300) }), {}, /too long for ClickHouse/],
    [[events, events], {}, /stream events twice/],
    [{ ...events, destination_sync_mode: "update" }, {}, /streams\[0\].destination_sync_mode/],
  ])("case %#", async (streams, config, message) => {
    const target = destination();
    const run = await target.attempt(streams, [record({ id: 1 }), state(1)], config);
    expect([run.code, run.error.failure_type, run.states]).toEqual([1, "config_error", []]);
    expect(run.error.message).toMatch(message);
    expect(await target.tables()).toEqual([]);
  });

  test("a config that is not JSON is located, not quoted", async () => {
    const run = await startConnector(["discover", "--config", scratchFile('\ufeff{\r\n"password": hunter2}')]).end();
    expect(run.error.message).toMatch(/not valid JSON at line 2, column 13/);
    expect(run.stdout).not.toContain("hunter2");
  });
});

describe("the window", () => {
  const at = (data, seconds) => record(data, { emitted_at: EMITTED_AT + seconds * 1000 });
  const fields = {
    n: INTEGER,
    id: INTEGER,
    tenant: STRING,
    about: OBJECT,
    any: { type: ["string", "integer"] },
    at: TIMESTAMP,
  };
  const kept = async (target) => (await target.rows("toInt32(n)")).flat();

  test("the first record wins for 7 days, and a duplicate does not extend that", async () => {
    const target = destination(settings({ dedup: { key: ["id"], window: "7d" } }));
    const week = 7 * 86_400;
    const run = await target.sync(stream(fields), [at({ n: 1, id: 1 }, 0), at({ n: 2, id: 1 }, week - 1), state(1)]);
    await target.sync(stream(fields), [
      at({ n: 3, id: 1 }, week - 0.001),
      at({ n: 4, id: 1 }, week),
      at({ n: 5, id: 1 }, week + 1),
    ]);
    expect(await kept(target)).toEqual([1, 4]);
    expect(run.states[0].destinationStats.recordCount).toBe(2);
  });

  test("keys compare by value, in parts, and a record that lacks one is kept", async () => {
    const target = destination(settings({ dedup: { key: ["tenant", "about.user.id"], window: "1s" } }));
    const keyed = (n, tenant, id) => record(`{"n":${n},"tenant":${tenant},"about":{"user":{"id":${id}}}}`);
    await target.sync(stream(fields), [
      keyed(1, '"é"', "9007199254740993"),
      keyed(2, '"\\u00e9"', "9007199254740993.0"),
      keyed(3, '"é"', "9007199254740992"),
      keyed(4, '"ab"', '"c"'),
      keyed(5, '"a"', '"bc"'),
      keyed(6, '"a"', "null"),
      keyed(7, '"a"', "null"),
    ]);
    expect(await kept(target)).toEqual([1, 3, 4, 5, 6, 7]);
  });

  test('1 and "1" are one key where they are stored alike, and a new key starts a new window', async () => {
    const target = destination();
    const by = (key) => settings({ dedup: { key, window: "1h" } });
    await target.sync(stream(fields), records({ n: 1, id: 1 }, { n: 2, id: "1" }), by("id"));
    await target.sync(stream(fields), records({ n: 3, any: 1 }, { n: 4, any: "1" }, { n: 5, any: 1 }), by("any"));
    expect(await kept(target)).toEqual([1, 3, 4]);
  });

  test.each([
    [{ type: "number" }, "1.50", '"1.5"', "1.51"],
    [TIMESTAMP, '"2024-01-01T00:00:00Z"', '"2024-01-01T01:00:00.000+01:00"', '"2024-01-01T00:00:00+01:00"'],
    [STRING, "1.10", '"1.10"', "1.1"],
  ])("keys of %j are the same when they are stored alike", async (schema, ...keys) => {
    const target = destination(settings({ dedup: { key: ["key"], window: "1h" } }));
    const run = await target.sync(
      stream({ n: INTEGER, key: schema }),
      [...keys, "null"].map((key, n) => record(`{"n":${n},"key":${key}}`)),
    );
    expect(await kept(target)).toEqual([0, 2, 3]);
    expect(run.warnings.at(-1)).toContain("1 records had no dedup.key");
  });

  test("a replay of old history is dropped by its time field, and an overwrite starts afresh", async () => {
    const target = destination(settings({ dedup: { key: ["id"], window: "1m", time_field: "at" } }));
    const history = (n) =>
      ["2001", "2024"].map((year, index) => at({ n: n + index, id: 1, at: `${year}-01-01T00:00:00Z` }, n * 1000));
    for (const n of [1, 3]) await target.sync(stream(fields), history(n));
    expect(await kept(target)).toEqual([1, 2]);
    await target.sync(stream(fields, { destination_sync_mode: "overwrite" }), [...history(5), ...history(7)]);
    expect(await kept(target)).toEqual([5, 6]);
  });
});
