import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import avsc from "avsc";
import protobufjs from "protobufjs";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { JsonInput, JsonSyntaxError } from "../../../connector/engine/records/json-input.ts";
import { SchemaError } from "../../../scheduler/sources/formats/codec.ts";
import { Debezium, type ReadPlaced } from "../../../scheduler/sources/formats/debezium.ts";
import { fileReader } from "../../../scheduler/sources/formats/message-readers.ts";
import { Numbering } from "../../../scheduler/sources/formats/numbering.ts";
import { compileSchema } from "../../../scheduler/sources/formats/schema.ts";
import { Snapshots } from "../../../scheduler/sources/formats/snapshots.ts";
import { DecodeError } from "../../../scheduler/sources/formats/wire.ts";
import type { Stream } from "../../../scheduler/sources/stream.ts";
import type { SchemaFormat } from "../../../spec/formats.ts";
import { attempt, type Target } from "../target.ts";

const readerOf = async (format: SchemaFormat, text: string) =>
  fileReader(await compileSchema("1", { format, text, references: new Map() }), { format, framing: "none" });

/** The message lies among other bytes, as in a fetch. */
function decode(read: ReadPlaced, message: Buffer): Buffer {
  const out = new ByteWriter(8);
  const input = new JsonInput(Buffer.concat([Buffer.of(2), message, Buffer.alloc(16, 2)]));
  read(input, 1, 1 + message.length, out, { place: () => "t/0/0" });
  return out.written();
}

/** A value with its scalars as text and without those that are empty, since readers differ on how to spell them. */
function plain(value: unknown): unknown {
  if (Buffer.isBuffer(value)) return value.toString("base64");
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value !== "object" || value === null) return String(value);
  const members = Object.entries(value).map(([key, member]) => [key, plain(member)]);
  return Object.fromEntries(
    members.filter(([, member]) => !/^("(0|false|null|)"|\[]|{})$/.test(JSON.stringify(member))),
  );
}

function assertAgreement(json: Buffer, expected: unknown): void {
  const exact = json
    .toString()
    .replace(/"(?:[^"\\]|\\.)*"|(-?\d[\d.e+-]*)/g, (token, number) =>
      /^-?\d{16,}$/.test(number) ? `"${token}"` : token,
    );
  const found = JSON.parse(exact);
  // Text that is not UTF-8 makes a dead letter later, and a reference loses a key named __proto__.
  if (expected === undefined || !isUtf8(json) || json.includes("__proto__")) return;
  assert.deepEqual(plain(found), plain(expected));
}

const avroRecord = (fields: Record<string, unknown>) =>
  JSON.stringify({ type: "record", name: "R", fields: Object.entries(fields).map(([name, type]) => ({ name, type })) });

const AVRO_FIELDS = {
  ...{ id: "long", count: "int", share: "double", paid: "boolean", text: "string", blob: "bytes", next: ["null", "R"] },
  kind: { type: "enum", name: "E", symbols: ["A", "B"] },
  tags: { type: "array", items: "string" },
  sums: { type: "map", values: "int" },
};
const avroType = avsc.Type.forSchema(JSON.parse(avroRecord(AVRO_FIELDS)));
const SCALARS = { id: 2 ** 40, count: -7, share: 0.1, paid: true, text: 'é"\n', blob: Buffer.of(0, 255) };
const VALUE = { ...SCALARS, kind: "B", tags: ["a", ""], sums: { a: 1 }, next: null };
const AVRO_MESSAGE = avroType.toBuffer({ ...VALUE, next: VALUE });
const readAvro = await readerOf("avro", avroRecord(AVRO_FIELDS));

/** It rounds an int that has too many bytes, and is then no reference. */
function readByAvsc(bytes: Buffer): unknown {
  const value = avroType.fromBuffer(bytes);
  return avroType.isValid(value) ? value : undefined;
}

export const avro: Target = {
  seeds: [AVRO_MESSAGE, avroType.toBuffer(VALUE)],
  refusals: [DecodeError],
  check: (bytes) =>
    assertAgreement(
      decode(readAvro, bytes),
      attempt(() => readByAvsc(bytes)),
    ),
};

const PROTO = `syntax = "proto3"; enum Kind { null = 0; B = 1; }
message M {
  int64 id = 1; sint32 count = 2; double share = 3; bool paid = 4; string text = 5; bytes blob = 6; M next = 7; Kind kind = 8;
  repeated string tags = 9; map<string, int32> sums = 10; repeated uint64 sizes = 11; oneof either { fixed32 left = 12; M right = 13; }
}`;
const protobufType = protobufjs.parse(PROTO).root.lookupType("M");
const PROTOBUF_MESSAGE = Buffer.from(
  protobufType.encode(protobufType.fromObject({ ...VALUE, next: { ...VALUE, left: 1 }, sizes: [1, 300] })).finish(),
);
const readProtobuf = await readerOf("protobuf", PROTO);

export const protobuf: Target = {
  seeds: [PROTOBUF_MESSAGE],
  refusals: [DecodeError],
  check: (bytes) =>
    assertAgreement(
      decode(readProtobuf, bytes),
      attempt(() => protobufType.toObject(protobufType.decode(bytes), { longs: String, enums: String })),
    ),
};

const MESSAGES: Record<SchemaFormat, Buffer> = {
  avro: AVRO_MESSAGE,
  protobuf: PROTOBUF_MESSAGE,
  json_schema: Buffer.from('{"id":1,"at":"2024-01-31T12:00:00Z","tags":["a"],"next":{"id":2}}'),
};

/** Whatever compiles must read a message as JSON, or refuse it. */
export const schemas: Target = {
  seeds: [
    PROTO,
    avroRecord(AVRO_FIELDS),
    avroRecord({
      ...AVRO_FIELDS,
      id: { type: "long", logicalType: "timestamp-micros" },
      count: { type: "int", logicalType: "date" },
      share: { type: "fixed", name: "F", size: 8, logicalType: "decimal", precision: 18, scale: 2 },
      blob: { type: "bytes", logicalType: "decimal", precision: 9, scale: 4 },
    }),
    '{"properties":{"id":{"type":["integer","null"]},"at":{"type":"string","format":"date-time"},"tags":{"type":"array","items":{"oneOf":[{"type":"string"}]}},"next":{"$ref":"#"}},"type":"object"}',
  ],
  refusals: [SchemaError, DecodeError],
  async check(bytes) {
    const text = bytes.toString();
    const format = text.startsWith("syntax") ? "protobuf" : text.includes('"properties"') ? "json_schema" : "avro";
    JSON.parse(decode(await readerOf(format, text), MESSAGES[format]).toString());
  },
};

const CONNECT_FIELDS = [
  { field: "id", type: "int64" },
  { field: "sum", type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "2" } },
  { field: "at", type: "int64", name: "io.debezium.time.MicroTimestamp" },
  { field: "days", type: "array", items: { type: "int32", name: "io.debezium.time.Date" } },
  { field: "any", type: "struct", name: "io.debezium.data.VariableScaleDecimal", fields: [] },
];
const ROW = { id: 1, sum: "AeI=", at: 1767225600000000, days: [20000], any: { scale: 1, value: "AQ==" } };

export const debezium: Target = {
  seeds: [
    { op: "d", before: ROW, source: { file: "bin.000003", pos: 154, row: 0, ts_ms: 1767225600000 } },
    {
      schema: { type: "struct", fields: [{ field: "after", type: "struct", fields: CONNECT_FIELDS }] },
      payload: { op: "r", after: ROW, source: { lsn: 24023128, sequence: '[null,"24023128"]' } },
    },
  ].map((event) => JSON.stringify(event)),
  refusals: [DecodeError, JsonSyntaxError],
  check(bytes) {
    const stream = { mode: "dedupe", fields: {} } as Stream;
    JSON.parse(decode(new Debezium(undefined, stream, false, new Snapshots(), new Numbering()).read, bytes).toString());
  },
};
