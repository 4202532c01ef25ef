import { createPrivateKey } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { apiOf, documentIn } from "../../../support/api.ts";
import { scratchDirectory, scratchFile, until } from "../../../support/connector.ts";
import { range } from "../../../support/messages.ts";
import { makeCertificates } from "../../../support/programs.ts";
import { avroType, encodeProtobuf, framed, makeRegistry, protobufRoot, record } from "../../../support/registry.ts";
import { counts, joinPipeline, kafkaPipeline } from "../../../support/scheduler.ts";

const UUID = "0189f7e2-7c3b-7a10-8000-00000000abcd";
const logical = (type, logicalType, more) => ({ type, logicalType, ...more });
const EVENT = record("Event", { id: "int" });

async function registryPipeline(context, { login, ...options } = {}) {
  const registry = await makeRegistry({ login });
  return { registry, ...(await kafkaPipeline(context, { kafka: { registry: { url: registry.url } }, ...options })) };
}

/** `expected` has, for each column, its type and its value in the first row as text. */
async function expectColumns({ types, rows }, expected) {
  const { _weir_id, ...found } = await types();
  const entries = Object.entries(expected);
  expect(Object.entries(found)).toEqual(entries.map(([name, [type]]) => [name, `Nullable(${type})`]));
  const [row] = await rows(entries.map(([name]) => `toString(${name})`).join());
  expect(row).toEqual(entries.map(([, [, value]]) => value));
}

test("Avro's logical types make the columns, through a reference and a transform", async (context) => {
  const pipeline = await registryPipeline(context, {
    pipeline: { transform: { rename: { amount: "total" }, drop: ["secret"], set: { small: "small + 0.5" } } },
  });
  const { registry, topic, run } = pipeline;
  const place = record("geo.Place", { city: "string" });
  const fieldsWith = (place) => ({
    ...{
      id: "long",
      small: "int",
      secret: "string",
      ratio: "double",
      single: "float",
      blob: "bytes",
      unset: ["null", "int"],
    },
    amount: logical("bytes", "decimal", { precision: 30, scale: 2 }),
    day: logical("int", "date"),
    clock: logical("int", "time-millis"),
    ms: logical("long", "timestamp-millis"),
    us: ["null", logical("long", "local-timestamp-micros")],
    ns: logical("long", "timestamp-nanos"),
    uuid: logical("string", "uuid"),
    kind: { type: "enum", name: "Kind", symbols: ["NEW", "PAID"] },
    dated: "string",
    place,
  });
  registry.register("geo/place", place);
  const id = registry.register("events-value", record("Event", fieldsWith("geo.Place")), {
    references: [{ name: "geo.Place", subject: "geo/place", version: 1 }],
  });
  const body = avroType(record("Event", fieldsWith(place)), { wrapUnions: false }).toBuffer({
    ...{
      id: -(2n ** 63n),
      small: 1,
      secret: "x",
      ratio: Number.NaN,
      single: 0.1,
      blob: Buffer.of(255, 0),
      unset: null,
    },
    ...{ amount: Buffer.from("ff0000000000000001", "hex"), day: -1, clock: 3_723_004, ms: 5, us: null },
    ...{ ns: 1_767_225_600_123_456_789n, uuid: UUID, kind: "PAID", dated: "2026-01-01", place: { city: "Köln" } },
  });
  await topic.send([framed(id, body)]);
  expect(await run()).toEqual(counts({ read: 1, written: 1 }));
  await expectColumns(pipeline, {
    id: ["Int64", "-9223372036854775808"],
    ratio: ["Float64", "nan"],
    single: ["Float32", "0.1"],
    blob: ["String", "/wA="],
    unset: ["Int32", null],
    total: ["Decimal(30, 2)", "-184467440737095516.15"],
    day: ["Date32", "1969-12-31"],
    clock: ["String", "01:02:03.004"],
    ms: ["DateTime64(3, 'UTC')", "1970-01-01 00:00:00.005"],
    us: ["DateTime64(6, 'UTC')", null],
    ns: ["DateTime64(9, 'UTC')", "2026-01-01 00:00:00.123456789"],
    uuid: ["UUID", UUID],
    kind: ["String", "PAID"],
    dated: ["String", "2026-01-01"],
    place: ["String", '{"city":"Köln"}'],
    small: ["Float64", "1.5"],
  });
});

const MONEY = 'syntax = "proto3"; package shop; message Money { int64 cents = 1; }';
const ORDERS = `syntax = "proto3"; package shop;
  import "shop/money.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
  import "confluent/meta.proto"; import "confluent/type/decimal.proto";
  enum State { NEW = 0; } message Other {}
  message Outer {
    message Order {
      uint64 id = 1; int32 zero = 2; optional int32 unset = 3; State state = 4; google.protobuf.Timestamp at = 5;
      google.protobuf.Int32Value wrapped = 6; Money price = 7; repeated string tags = 8;
      confluent.type.Decimal tax = 9 [(confluent.field_meta) = { params: [{ key: "precision", value: "9" }, { key: "scale", value: "2" }] }];
    }
  }`;
const DECIMAL = 'syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; int32 scale = 3; }';
const ORDER = encodeProtobuf(protobufRoot(MONEY, DECIMAL, ORDERS).lookupType("Order"), {
  ...{ id: "18446744073709551615", at: { seconds: -1, nanos: 5 }, wrapped: {}, price: { cents: 7 } },
  tax: { value: Buffer.of(1, 1), scale: 2 },
});
/** The second message's first, in zigzag. */
const ORDER_INDEXES = Buffer.of(4, 2, 0);
const ORDER_COLUMNS = {
  id: ["UInt64", "18446744073709551615"],
  zero: ["Int32", "0"],
  unset: ["Int32", null],
  state: ["String", "NEW"],
  at: ["DateTime64(9, 'UTC')", "1969-12-31 23:59:59.000000005"],
  wrapped: ["Int32", "0"],
  price: ["String", '{"cents":7}'],
  tags: ["String", "[]"],
  tax: ["Decimal(9, 2)", "2.57"],
};

test("Protobuf is read by its message indexes and references", async (context) => {
  const pipeline = await registryPipeline(context);
  const { registry, topic, run } = pipeline;
  registry.register("money", MONEY, { schemaType: "PROTOBUF" });
  const references = [{ name: "shop/money.proto", subject: "money", version: 1 }];
  await topic.send([
    framed(registry.register("orders", ORDERS, { schemaType: "PROTOBUF", references }), ORDER_INDEXES, ORDER),
  ]);
  await run();
  await expectColumns(pipeline, ORDER_COLUMNS);
});

test("a schema file reads bare and framed messages, and the API guards it and the registry's secret", async (context) => {
  const folder = join(scratchDirectory(), "shop");
  mkdirSync(folder);
  writeFileSync(join(folder, "money.proto"), MONEY);
  writeFileSync(join(folder, "orders.proto"), ORDERS);
  writeFileSync(join(folder, "climber.proto"), 'import "../shop/money.proto"; message Order {}');
  const kafka = { format: "protobuf", schema_file: join(folder, "orders.proto"), message: "Order" };
  const pipeline = await kafkaPipeline(context);
  const { topic, run, file, serve, store } = pipeline;
  await topic.send([ORDER, framed(9, ORDER_INDEXES, ORDER)]);
  expect(await run({ kafka })).toEqual(counts({ read: 2, written: 2 }));
  await expectColumns(pipeline, ORDER_COLUMNS);

  const { call, refusal, said } = await apiOf(await serve("--allow-path", folder));
  const other = (kafka) => documentIn(file({ kafka, pipeline: { name: "other", schedule: "manual" } }));
  const outside = other({ ...kafka, schema_file: join(folder, "..", "orders.proto") });
  expect(await refusal("POST /pipelines", outside)).toEqual([403, "sources[0].kafka.schema_file"]);
  await refusal("POST /explore/streams", { pipeline: other({ ...kafka, schema_file: join(folder, "climber.proto") }) });
  expect(said.at(-1)).toContain("from outside its folder");
  const { url } = await makeRegistry();
  const inUrl = other({ registry: { url: url.replace("//", "//app:hunter2@") } });
  expect(await refusal("POST /pipelines", inUrl)).toEqual([400, "sources[0].kafka.registry.url"]);
  await call("POST /pipelines", other({ registry: { url, username: "app", password: "hunter2" } }));
  const { pipeline: document } = await call("GET /pipelines/other/definition");
  document.sources[0].kafka.registry.url = `${url}/elsewhere`;
  expect(await refusal("PUT /pipelines/other", document)).toContain("sources[0].kafka.registry.password");
  expect(JSON.stringify([said, await store("select * from weir_versions")])).not.toContain("hunter2");
});

test("JSON Schema types the fields that it can", async (context) => {
  const pipeline = await registryPipeline(context);
  const id = pipeline.registry.register(
    "events-value",
    {
      properties: {
        id: { $ref: "#/$defs/id" },
        price: { type: ["null", "number"], "connect.type": "float64" },
        big: { type: "number" },
        day: { type: "string" },
        any: {},
      },
      $defs: { id: { oneOf: [{ type: "null" }, { type: "string", format: "uuid" }] } },
    },
    { schemaType: "JSON" },
  );
  await pipeline.topic.send([
    framed(id, Buffer.from(`{"id":"${UUID}","price":2,"day":"2026-01-01","big":9007199254740993,"any":true}`)),
  ]);
  await pipeline.run();
  await expectColumns(pipeline, {
    id: ["UUID", UUID],
    price: ["Float64", "2"],
    day: ["String", "2026-01-01"],
    big: ["Int64", "9007199254740993"],
    any: ["Bool", "true"],
  });
});

test("JSON Schema is read from a file too", async (context) => {
  const schema = { properties: { id: { type: "string", format: "uuid" }, day: { type: "string" } } };
  const pipeline = await kafkaPipeline(context, { kafka: { format: "json_schema", schema_file: scratchFile(schema) } });
  await pipeline.topic.send([{ id: UUID, day: "2026-01-01" }]);
  await pipeline.run();
  await expectColumns(pipeline, { id: ["UUID", UUID], day: ["String", "2026-01-01"] });
});

test("each writer schema goes into the history, under on_schema_change", async (context) => {
  const { registry, topic, run, ask, attempt, file, rows, types } = await registryPipeline(context, {
    pipeline: { on_schema_change: { new_field: "pause" } },
  });
  const [first, second] = [EVENT, record("Event", { id: "long", note: ["null", "string"] })].map((schema) =>
    registry.avro(schema),
  );
  await topic.send([first({ id: 1 }), second({ id: 2n ** 40n, note: null }), first({ id: 3 })]);
  expect((await attempt("run", file())).stderr).toMatch(/waits for approval: read the writer schema 2; add note/);
  expect(await rows("toFloat64(id)")).toEqual([[1]]);
  await ask("schema", "events", "--approve");
  await run();
  expect(await rows("toFloat64(id)")).toEqual([[1], [3], [2 ** 40]]);
  expect(await types()).toMatchObject({ id: "Nullable(Int64)", note: "Nullable(String)" });
  expect(
    (await ask("schema", "events")).map(({ changes }) => changes.filter((text) => !text.startsWith("load"))),
  ).toEqual([
    ["read the writer schema 1", "add id Nullable(Int32)"],
    ["read the writer schema 2", "add note Nullable(String)", "change id from Nullable(Int32) to Nullable(Int64)"],
  ]);
});

test("a float column rounds no number of another writer schema", async (context) => {
  const { registry, topic, run, rows, deadLetters } = await registryPipeline(context);
  const floats = registry.avro(record("Event", { wide: "double", narrow: "float" }));
  const integers = registry.avro(record("Event", { wide: "long", narrow: "int" }));
  const half = floats({ wide: 0.5, narrow: 0.5 });
  await topic.send([
    half,
    integers({ wide: 1, narrow: 2 ** 24 + 1 }),
    integers({ wide: 2n ** 53n + 1n, narrow: 2 }),
    half,
  ]);
  await run();
  expect(await rows("toString(wide), narrow")).toEqual([
    ["0.5", 0.5],
    ["0.5", 0.5],
    ["9007199254740993", 2],
  ]);
  expect(await deadLetters()).toMatchObject([{ reason: expect.stringMatching(/"narrow".*would be changed/) }]);
});

test("each record of a top-level union states its own types", async (context) => {
  const { registry, topic, run, types } = await registryPipeline(context);
  const price = logical("bytes", "decimal", { precision: 10, scale: 2 });
  const id = registry.register("events-value", [record("Paid", { price }), record("Noted", { note: "string" })]);
  await topic.send([framed(id, Buffer.of(0, 2, 1)), framed(id, Buffer.of(2, 20), Buffer.from("2026-01-01"))]);
  expect(await run()).toEqual(counts({ read: 2, written: 2 }));
  expect(await types()).toMatchObject({ price: "Nullable(Decimal(10, 2))", note: "Nullable(String)" });
});

test("a registry's failures make no dead letters", async (context) => {
  const { registry, topic, start, file, refusal, ask, rows } = await registryPipeline(context, { login: "app:right" });
  const { url, state } = registry;
  const at = (changes) => file({ kafka: { registry: { url, username: "app", password: "right", ...changes } } });
  await topic.send([registry.avro(EVENT, `${topic.name}-value`)({ id: 1 })]);
  expect(await refusal("run", at({ password: "wrong" }))).toMatch(/refused the credentials/);
  expect(await refusal("run", at({ url: `${url}/wrong` }))).toMatch(/answers 404.*Check `registry.url`/);
  expect(JSON.stringify(await ask("check", at()))).toContain(`has ${topic.name}-value, as avro`);
  state.failsWith = 503;
  const run = start(["run", at(), "--json"]);
  await until(() => expect(state.failures).toBeGreaterThan(0));
  state.failsWith = 429;
  await until(() => expect(state.failures).toBeGreaterThan(2));
  state.failsWith = undefined;
  expect(JSON.parse((await run.exited()).stdout)).toEqual(counts({ read: 1, written: 1 }));
  expect(await rows("id")).toEqual([[1]]);
});

test("a registry's private CA has to be given", async (context) => {
  const { ca, ...tls } = makeCertificates(context, "localhost");
  const registry = await makeRegistry({ tls });
  const url = registry.url.replace("127.0.0.1", "localhost");
  const { topic, run, refusal, file } = await kafkaPipeline(context);
  await topic.send([registry.avro(EVENT)({ id: 1 })]);
  expect(await refusal("run", file({ kafka: { registry: { url } } }))).toMatch(/failed TLS/);
  const key = createPrivateKey(tls.key).export({
    type: "pkcs8",
    format: "pem",
    cipher: "aes-128-cbc",
    passphrase: "right",
  });
  const locked = { url, tls: { ca, cert: tls.cert, key, passphrase: "wrong" } };
  expect(await refusal("run", file({ kafka: { registry: locked } }))).toMatch(/failed TLS/);
  expect(await run({ kafka: { registry: { url, tls: { ca } } } })).toEqual(counts({ read: 1, written: 1 }));
});

test("a dead letter keeps its bytes, and its replay decodes them", async (context) => {
  const { registry, topic, run, ask, deadLetters, rows, types } = await registryPipeline(context);
  const good = registry.avro(EVENT)({ id: 1 });
  await topic.send([good]);
  await run({ kafka: { registry: undefined } });
  const [early, cut] = [framed(2, Buffer.of(4)), good.subarray(0, 5)];
  await topic.send([early, cut, "{}"]);
  await run();
  const bytesOf = ({ record, record_base64 }) =>
    record === null ? Buffer.from(record_base64, "base64") : Buffer.from(record);
  expect((await deadLetters()).map((letter) => [bytesOf(letter), letter.reason])).toEqual([
    [good, expect.stringMatching(/set `registry`/)],
    [early, "the registry does not have its schema [id 2]"],
    [cut, "it does not match its schema [it ends early]"],
    [Buffer.from("{}"), "it does not begin with a schema id"],
  ]);
  registry.avro(EVENT);
  expect(await ask("dead-letters", "events", "--replay")).toMatchObject({ written: 2, dead_letters: 2 });
  expect(await rows("id")).toEqual([[1], [2]]);
  expect((await types()).id).toBe("Nullable(Int32)");
  expect((await deadLetters()).map(bytesOf)).toEqual([cut, Buffer.from("{}")]);
});

test.for([{}, { "cleanup.policy": "compact", "min.compaction.lag.ms": 1e12 }])(
  "a crash in a batch loses and doubles nothing, though a schema has appeared since, on a topic with %j",
  async (config, context) => {
    const { registry, topic, run, crash, rows, deadLetters } = await registryPipeline(context, {
      topic: { config },
      destination: { batch: { max_rows: 100 } },
    });
    const message = registry.avro(EVENT);
    await topic.sendMessages(
      range(300).map((id) => ({ key: `${id}`, value: id === 150 ? framed(2, Buffer.of(1)) : message({ id }) })),
    );
    await crash(2);
    registry.avro(EVENT);
    await run({ source: { filter: "id >= 0" } });
    expect(await rows("id")).toEqual(range(300).flatMap((id) => (id === 150 ? [] : [[id]])));
    expect(await deadLetters()).toMatchObject([{ reason: "the registry does not have its schema [id 2]" }]);
  },
);

test("a tombstone's key is decoded too", async (context) => {
  const { registry, topic, run, rows } = await registryPipeline(context, {
    destination: { mode: "dedupe", primary_key: "id" },
  });
  const [key, value] = [registry.avro(record("Key", { id: "int" }), "events-key"), registry.avro(EVENT)];
  await topic.sendMessages([...[1, 2].map((id) => ({ value: value({ id }) })), { key: key({ id: 1 }), value: null }]);
  await run();
  expect(await rows("id", "events_current")).toEqual([[2]]);
});

test("a tombstone deletes a row that is keyed by the key's own bytes", async (context) => {
  const { registry, topic, run, rows } = await registryPipeline(context, {
    pipeline: { transform: { set: { key: "_kafka.key" } } },
    destination: { mode: "dedupe", primary_key: "key" },
  });
  const [key, value] = [registry.avro(record("Key", { id: "int" }), "events-key"), registry.avro(EVENT)];
  await topic.sendMessages([1, 2, 1].map((id, at) => ({ key: key({ id }), value: at < 2 ? value({ id }) : null })));
  await run();
  expect(await rows("id", "events_current")).toEqual([[2]]);
});

test("a batch is made again without a key's schema that has appeared since", async (context) => {
  const { registry, topic, run, crash, rows, deadLetters } = await registryPipeline(context, {
    destination: { mode: "dedupe", primary_key: "id", batch: { max_rows: 2 } },
  });
  const value = registry.avro(EVENT);
  const row = (id) => ({ value: value({ id }) });
  await topic.sendMessages([row(1), row(2), { key: framed(2, Buffer.of(2)), value: null }, row(3), row(4)]);
  await crash(2);
  registry.avro(EVENT, "events-key");
  await run();
  expect(await rows("id", "events_current")).toEqual([[1], [2], [3], [4]]);
  expect(await deadLetters()).toMatchObject([{ reason: expect.stringContaining("[id 2]") }]);
});

test("a tombstone whose key cannot be decoded is a dead letter, and stays one", async (context) => {
  const schema_file = join(scratchDirectory(), "event.avsc");
  const schema = record("Event", { id: "string" });
  writeFileSync(schema_file, JSON.stringify(schema));
  const { topic, run, ask } = await kafkaPipeline(context, {
    kafka: { format: "avro", schema_file },
    destination: { mode: "dedupe", primary_key: "id" },
  });
  const message = framed(1, avroType(schema).toBuffer({ id: "a" }));
  await topic.sendMessages([message, null].map((value) => ({ key: message, value })));
  expect(await run()).toMatchObject({ written: 1, dead_letters: 1 });
  expect(await ask("dead-letters", "events", "--replay")).toMatchObject({ written: 0, dead_letters: 1 });
});

test("two Avro topics are joined", async (context) => {
  const registry = await makeRegistry();
  const { left, right, file, ask, rows } = await joinPipeline(context);
  const sides = Object.entries({ left, right }).map(([name, { broker, name: topic }]) => ({
    name,
    kafka: { brokers: [broker], topic, registry: { url: registry.url } },
  }));
  await right.send([registry.avro(record("User", { id: "long", name: "string" }))({ id: 1, name: "one" })]);
  await left.send([registry.avro(EVENT)({ id: 1 })]);
  await ask("run", file({ pipeline: { sources: sides } }));
  expect(await rows("toInt32(id), name")).toEqual([[1, "one"]]);
});
