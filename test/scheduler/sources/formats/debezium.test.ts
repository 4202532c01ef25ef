import { expect, test } from "vitest";
import { logPosition } from "../../../../dist/scheduler/sources/formats/log-position.js";
import { Numbering } from "../../../../dist/scheduler/sources/formats/numbering.js";
import { Snapshots } from "../../../../dist/scheduler/sources/formats/snapshots.js";
import { encodeProtobuf, framed, makeRegistry, protobufRoot, record } from "../../../support/registry.ts";
import { kafkaPipeline } from "../../../support/scheduler.ts";

const DEDUPE = { mode: "dedupe", primary_key: "id" };
const event = (op, lsn, row) => ({
  before: op === "d" ? row : null,
  after: op === "d" ? null : row,
  source: { lsn, ts_ms: 1_767_225_600_000 },
  op,
});
const optional = (type) => ["null", type];

test.each([
  [
    "Postgres",
    [
      [{ lsn: "9" }],
      [{ lsn: "100" }, true],
      [{ lsn: "100" }],
      [{ lsn: "90", sequence: '["120","90"]' }],
      [{ lsn: "95", sequence: '["120","95"]' }],
      [{ sequence: '["130","140"]' }, true],
      [{ lsn: "200", sequence: '[null,"200"]' }, true],
      [{ lsn: "150", sequence: '[null,"150"]' }],
      [{ lsn: "160", sequence: '[null,"160"]' }],
      [{ lsn: "155", sequence: '["210","155"]' }],
      [{ lsn: "9007199254740993", sequence: '[null,"9007199254740993"]' }],
    ],
  ],
  [
    "MySQL",
    [
      [{ file: "bin.000009", pos: "900", row: "0" }, true],
      [{ file: "bin.000009", pos: "900", row: "0" }],
      [{ file: "bin.000009", pos: "900", row: "10" }],
      [{ file: "bin.999999", pos: "4294967295" }],
      [{ file: "bin.1000000", pos: "4" }],
    ],
  ],
  [
    "SQL Server",
    [
      [{ commit_lsn: "00000025:00000d98:00a2" }, true],
      [{ commit_lsn: "00000025:00000d98:00a2" }],
      [{ commit_lsn: "0000002a:00000001:0001" }],
    ],
  ],
])("the positions of %s rise", (_, sources) => {
  const snapshots = new Snapshots();
  const positions = sources.map(([source, isRead = false], offset) =>
    logPosition(source, isRead, snapshots, { place: () => `events/0/${offset}` }),
  );
  for (let index = 1; index < positions.length; index++) expect(positions[index]).toBeGreaterThan(positions[index - 1]);
});

/** Each gives the keys of `kafka`, and what makes a message of an event. */
const ENCODINGS = {
  JSON: () => [{}, (value) => value],
  Avro(registry) {
    const schema = record("Envelope", {
      before: optional(record("Value", { id: "int", name: optional("string") })),
      after: optional("Value"),
      source: record("Source", { lsn: "long", ts_ms: "long" }),
      op: "string",
    });
    return [{ registry: { url: registry.url } }, registry.avro(schema)];
  },
  Protobuf(registry) {
    const schema = `syntax = "proto3"; message Envelope { Value before = 1; Value after = 2; Source source = 3; string op = 4;
      message Value { int32 id = 1; optional string name = 2; } message Source { int64 lsn = 1; int64 ts_ms = 2; } }`;
    const id = registry.register("events-value", schema, { schemaType: "PROTOBUF" });
    const type = protobufRoot(schema).lookupType("Envelope");
    return [{ registry: { url: registry.url } }, (value) => framed(id, Buffer.of(0), encodeProtobuf(type, value))];
  },
};

test.for(Object.keys(ENCODINGS))(
  "changes in %s give the source's rows, whatever their order",
  async (name, context) => {
    const [kafka, encode] = ENCODINGS[name](await makeRegistry());
    const { topic, run, rows, deadLetters } = await kafkaPipeline(context, {
      kafka: { ...kafka, unwrap: "debezium" },
      source: { filter: "name != nil" },
      destination: DEDUPE,
    });
    const change = (op, lsn, id, name = null) => encode(event(op, lsn, { id, name }));
    await topic.sendMessages(
      [
        ...[change("d", 30, 2), null, change("u", 20, 2, "stale"), change("r", 10, 2, "read")],
        ...[change("u", 100, 1, "latest"), change("u", 99, 1, "stale")],
        ...[change("c", 50, 3, "again"), change("d", 40, 3), null],
        ...[change("u", 10, 4, "changed"), change("r", 10, 4, "read")],
        ...[
          change("u", 200, 1, "__debezium_unavailable_value"),
          encode(event("t", 210, null)),
          change("u", 0, 5, "nowhere"),
        ],
      ].map((value) => ({ key: '{"id":3}', value })),
    );
    await run();
    expect(await rows("toInt32(id), name", "events_current")).toEqual([
      [1, "latest"],
      [3, "again"],
      [4, "changed"],
    ]);
    expect((await deadLetters()).map(({ reason }) => reason)).toEqual(
      [/TOAST/, /truncated/, /no log position/].map((pattern) => expect.stringMatching(pattern)),
    );
  },
);

test.for([{}, { "cleanup.policy": "compact", "min.compaction.lag.ms": 1e12 }])(
  "a transaction that was open during a snapshot beats it, through a restart and a crash, on a topic with %j",
  async (config, context) => {
    const { topic, run, crash, rows } = await kafkaPipeline(context, {
      topic: { config },
      kafka: { unwrap: "debezium" },
      destination: { ...DEDUPE, batch: { max_rows: 2 } },
    });
    // Debezium knows of no commit until it has streamed one.
    const send = (...changes) =>
      topic.sendMessages(
        changes.map(([op, lsn, id, name]) => ({
          key: `${id}`,
          value: { ...event(op, lsn, { id, name }), source: { lsn, sequence: `[null,"${lsn}"]` } },
        })),
      );
    const ids = [1, 2, 3, 4, 5, 6];
    await send(...ids.map((id) => ["r", 100, id, "read"]));
    await run();
    await send(...ids.map((id) => [id === 6 ? "d" : "u", 90 + id, id, "changed"]));
    await crash(2);
    await send(["r", 200, 1, "read again"]);
    await run();
    expect(await rows("name", "events_current")).toEqual([...Array(4).fill(["changed"]), ["read again"]]);
  },
);

test("the JSON converter's schema gives the semantic types", async (context) => {
  const { topic, run, rows, types, refusal, file } = await kafkaPipeline(context, {
    kafka: { unwrap: "debezium" },
    destination: DEDUPE,
  });
  const parameters = { scale: "2", "connect.decimal.precision": "10" };
  const columns = [
    [{ field: "id", type: "int16" }, 1, "Int16", "1"],
    [
      { field: "price", type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters },
      "/wE=",
      "Nullable(Decimal(10, 2))",
      "-2.55",
    ],
    [
      { field: "free", type: "struct", name: "io.debezium.data.VariableScaleDecimal" },
      { scale: 3, value: "AQE=" },
      "Nullable(Decimal(76, 38))",
      "0.257",
    ],
    [{ field: "day", type: "int32", name: "io.debezium.time.Date" }, 1, "Nullable(Date32)", "1970-01-02"],
    [
      { field: "at", type: "int64", name: "io.debezium.time.MicroTimestamp" },
      1_000_001,
      "Nullable(DateTime64(6, 'UTC'))",
      "1970-01-01 00:00:01.000001",
    ],
    [
      { field: "zoned", type: "string", name: "io.debezium.time.ZonedTimestamp" },
      "2026-01-01T02:00:00+02:00",
      "Nullable(DateTime64(6, 'UTC'))",
      "2026-01-01 00:00:00.000000",
    ],
    [
      { field: "days", type: "array", items: { type: "int32", name: "io.debezium.time.Date" } },
      [0, null],
      "Nullable(String)",
      '["1970-01-01",null]',
    ],
  ];
  const byField = (part) => Object.fromEntries(columns.map((column) => [column[0].field, column[part]]));
  const schema = {
    type: "struct",
    fields: [{ field: "after", type: "struct", fields: columns.map(([field]) => field) }],
  };
  await topic.send([{ schema, payload: event("c", 1, byField(1)) }]);
  expect(await refusal("run", file({ pipeline: { transform: { select: ["id"] } } }))).toMatch(
    /leaves out _cdc_deleted_at/,
  );
  await run();
  expect(await types()).toMatchObject(byField(2));
  expect(await rows(columns.map(([{ field }]) => `toString(${field})`).join())).toEqual([Object.values(byField(3))]);
});

test("a delete counts, though its NOT NULL columns are filled with empty text", async (context) => {
  const { topic, run, rows, deadLetters } = await kafkaPipeline(context, {
    kafka: { unwrap: "debezium" },
    source: { fields: { owner: "uuid" } },
    destination: DEDUPE,
  });
  const owner = "0189f7e2-7c3b-7a10-8000-00000000abcd";
  await topic.send([
    ...[1, 2].map((id) => event("c", id, { id, owner })),
    ...[event("d", 3, { id: 1, owner: "" }), event("u", 4, { id: 2, owner: "" })],
  ]);
  await run();
  expect(await rows("toInt32(id), owner", "events_current")).toEqual([[2, owner]]);
  expect(await deadLetters()).toHaveLength(1);
});

test("a table of the user's has to keep deletes and positions", async (context) => {
  const { topic, give, run, rows, refusal, file } = await kafkaPipeline(context, {
    kafka: { unwrap: "debezium" },
    destination: DEDUPE,
  });
  const columns = "(id Int32, _cdc_position UInt128, _cdc_deleted_at Nullable(DateTime64(3)))";
  await give("(id Int32) ENGINE = ReplacingMergeTree ORDER BY id", "unmarked");
  await give(`${columns} ENGINE = ReplacingMergeTree ORDER BY id`, "unordered");
  await give(`${columns} ENGINE = ReplacingMergeTree(_cdc_position) ORDER BY id`);
  await topic.send([event("d", 2, { id: 1 }), null, event("c", 1, { id: 1 })]);
  const refusalOf = (table) => refusal("run", file({ destination: { table } }));
  expect(await refusalOf("unmarked")).toMatch(/no column for _cdc_deleted_at/);
  expect(await refusalOf("unordered")).toMatch(/does not choose between versions by _cdc_position/);
  expect(await run()).toMatchObject({ filtered: 1, dead_letters: 0 });
  expect(await rows("id, toInt32(toUnixTimestamp(_cdc_deleted_at))", "events FINAL")).toEqual([[1, 1_767_225_600]]);
});

const NOON_MS = Date.parse("2026-01-31T12:00:00Z");
/** Each gives the `source` of a log's nth change. */
const LOGS = {
  MySQL: (n) => ({ file: `bin.${n}`, pos: 4, row: 0 }),
  Postgres: (n) => ({ lsn: 10 * n, sequence: `["${10 * n - 5}","${10 * n}"]` }),
  "SQL Server": (n) => ({ commit_lsn: `${String(n).padStart(8, "0")}:00000001:0001` }),
};

test.for([
  ["MySQL", "this release"],
  ["Postgres", "an earlier release"],
  ["SQL Server", "a topic that is made again"],
])("a log of %s that is numbered anew stops the load and then wins, after %s", async ([log, past], context) => {
  const { topic, run, rows, refusal, file, store, ask } = await kafkaPipeline(context, {
    kafka: { unwrap: "debezium" },
    destination: DEDUPE,
  });
  const change = (n, second, id, name) => ({
    ...event("u", 0, { id, name }),
    source: { ...LOGS[log](n), ts_ms: NOON_MS + 1000 * second },
  });
  const old = [change(50, 0, 1, "stale"), change(51, 1, 2, "stale"), change(52, 2, 1, "old"), change(53, 3, 2, "old")];
  await topic.send([...old, old[0]]);
  await run();
  if (past === "an earlier release")
    await store("update weir_pipelines set progress = (progress::jsonb #- '{positions,events,peaks}')::json");
  if (past === "a topic that is made again") {
    await topic.recreate();
    await ask("seek", "events", "--to", "earliest");
  }
  await topic.send([change(1, 60, 1, "new"), ...old.slice(0, 3), change(2, 59, 3, "new")]);
  const restart = "2026-01-31T12:00:03.001Z";
  expect(await refusal("run", file())).toContain(`add "${restart}" to the list kafka.log_restarts`);
  await run({ kafka: { log_restarts: [restart] } });
  expect(await rows("toInt32(id), name", "events_current")).toEqual([
    [1, "new"],
    [2, "old"],
    [3, "new"],
  ]);
});

test("transactions that overlap in a new log stop nothing, though the old log had a snapshot", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context, {
    kafka: { unwrap: "debezium", log_restarts: [new Date(NOON_MS + 500).toISOString()] },
    destination: DEDUPE,
  });
  const change = (op, second, commit, lsn, id) => ({
    ...event(op, 0, { id, lsn }),
    source: { lsn, sequence: `[${commit},"${lsn}"]`, ts_ms: NOON_MS + 1000 * second },
  });
  await topic.send([change("r", 0, null, 900, 1), change("u", 1, '"5"', 20, 1), change("c", 2, '"30"', 10, 2)]);
  await run();
  expect(await rows("toInt32(id), toInt32(lsn)", "events_current")).toEqual([
    [1, 20],
    [2, 10],
  ]);
});

test.each([
  ["another database", { ...LOGS.MySQL(9), name: "a" }, { ...LOGS.MySQL(1), name: "b" }, false, false],
  ["an incremental snapshot", LOGS.MySQL(9), { ...LOGS.MySQL(1), snapshot: "incremental" }, true, false],
  ["a snapshot at the last change", LOGS["SQL Server"](9), LOGS["SQL Server"](9), true, false],
  ["a snapshot within a transaction", LOGS.Postgres(9), LOGS.Postgres(9), true, false],
  ["a snapshot within a statement", { ...LOGS.MySQL(9), row: 3 }, LOGS.MySQL(9), true, false],
  ["another database of one cluster", { ...LOGS.Postgres(9), db: "a" }, { ...LOGS.Postgres(1), db: "b" }, false, false],
  ["a long transaction with no commit before it", LOGS.Postgres(9), { lsn: 60, sequence: '[null,"60"]' }, false, false],
  ["a far lower LSN with no commit before it", LOGS.Postgres(9), { lsn: 10, sequence: '[null,"10"]' }, false, true],
  ["a long transaction", LOGS.Postgres(9), { lsn: 10, sequence: '["95","10"]' }, false, false],
  ["a long transaction with no sequence", { lsn: 90 }, { lsn: 60 }, false, false],
  ["a far lower LSN with no sequence", { lsn: 90 }, { lsn: 10 }, false, true],
  ["a snapshot of a restored server", { lsn: 90 }, { lsn: 80 }, true, true],
])("%s is rightly told from a restart, or for one", (_, first, second, isRead, isRestart) => {
  const [numbering, placed] = [new Numbering(), { place: () => "events/0/0" }];
  const watch = (source, isRead) =>
    numbering.watch(logPosition(source, isRead, new Snapshots(), placed), source, isRead, placed);
  watch({ ...first, ts_ms: 1 }, false);
  const later = expect(() => watch({ ...second, ts_ms: 2 }, isRead));
  (isRestart ? later : later.not).toThrow(/numbered anew/);
});

// Each event is its operation, the commit before it and its LSN. They come a second apart.
test.each([
  ["a new log's first transaction", [], ["r null 1000", "u 1400 1500", "u null 10"], "12:00:01.001"],
  ["a second new log", [1500], ["r null 1000", "u 1400 1500", "u 40 50", "u 15 20"], "12:00:02.001"],
  ["a lower snapshot", [], ["r null 1000", "r null 900"], "12:00:00.001"],
  ["a snapshot below the changes", [], ["r null 1000", "u 1400 1500", "r null 1200"], "12:00:01.001"],
  ["transactions that were open during it", [], ["r null 1000", "u null 10", "u 20 15", "u 1100 30"], undefined],
])("after a Postgres snapshot, %s is rightly judged", (_, restartsMs, events, restart) => {
  const [numbering, snapshots] = [new Numbering(restartsMs.map((ms) => NOON_MS + ms)), new Snapshots()];
  const watching = expect(() => {
    for (const [offset, text] of events.entries()) {
      const [op, commit, lsn] = text.split(" ");
      const source = { lsn, sequence: `[${commit},"${lsn}"]`, ts_ms: NOON_MS + 1000 * offset };
      const placed = { place: () => `events/0/${offset}` };
      numbering.watch(logPosition(source, op === "r", snapshots, placed), source, op === "r", placed);
    }
  });
  if (restart) watching.toThrow(new RegExp(`events/0/${events.length - 1} .*T${restart}Z`));
  else watching.not.toThrow();
});
