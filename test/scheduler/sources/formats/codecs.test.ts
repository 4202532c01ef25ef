import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ByteWriter } from "../../../../dist/connector/engine/records/byte-writer.js";
import { JsonInput } from "../../../../dist/connector/engine/records/json-input.js";
import { fileReader } from "../../../../dist/scheduler/sources/formats/message-readers.js";
import { compileSchema } from "../../../../dist/scheduler/sources/formats/schema.js";
import { DecodeError } from "../../../../dist/scheduler/sources/formats/wire.js";
import { avroType, encodeProtobuf, framed, protobufRoot, record } from "../../../support/registry.ts";

const RUNS = { seed: Number(process.env.WEIR_TEST_SEED ?? 1), numRuns: 300 };

/** Gives a message's JSON text. It lies among other bytes, as in a fetch. */
async function decoderOf(format, schema, config = { framing: "none" }) {
  const text = typeof schema === "string" ? schema : JSON.stringify(schema);
  const compiled = await compileSchema("1", { format, text, references: new Map() }, config.message);
  const read = fileReader(compiled, { format, ...config });
  return (bytes) => {
    const out = new ByteWriter(8);
    read(new JsonInput(Buffer.concat([Buffer.alloc(3, 2), bytes, Buffer.alloc(40, 2)])), 3, 3 + bytes.length, out);
    return out.written().toString();
  };
}

/** Whole numbers of 16 digits or more are compared as text. */
const parseExactly = (text) =>
  JSON.parse(
    text.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*/g, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token)),
  );
const asJsonNumber = (value) =>
  typeof value === "bigint" || Number.isFinite(value)
    ? Object.is(value, -0)
      ? value
      : parseExactly(String(value))
    : String(value);

const text = fc.string({
  unit: fc.oneof(fc.constantFrom('"', "\\", "\n", "\0", "a", "!"), fc.string({ unit: "binary", maxLength: 1 })),
});
const bytes = fc.uint8Array().map(Buffer.from);
const integers = (bits, isSigned) =>
  fc.bigInt({ min: isSigned ? -(2n ** (bits - 1n)) : 0n, max: 2n ** (bits - BigInt(isSigned)) - 1n });
const anySize = (bits, isSigned) =>
  fc.tuple(integers(bits, isSigned), fc.bigInt(0n, bits)).map(([value, shift]) => value >> shift);
const doubles = fc.oneof(
  fc.double(),
  fc.integer().map((cents) => cents / 100),
);

const damage = fc.tuple(fc.nat(), fc.nat(255), fc.boolean());
function damaged(message, [place, byte, isCut]) {
  const at = place % Math.max(1, message.length);
  return isCut ? message.subarray(0, at) : Buffer.from(message).fill(byte, at, Math.min(message.length, at + 1));
}

function expectJsonOrRefusal(decode, message) {
  try {
    JSON.parse(decode(message));
  } catch (error) {
    expect(error).toBeInstanceOf(DecodeError);
  }
}

describe("Avro", () => {
  /** A schema, with values of it as avsc takes them and as JSON should have them. */
  const leaf = (schema, values, asJson = (value) => value) => ({
    schema,
    pairs: values.map((value) => [value, asJson(value)]),
  });
  let names = 0;
  const { type: types } = fc.letrec((tie) => ({
    type: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(
        leaf("boolean", fc.boolean()),
        leaf("int", fc.integer()),
        leaf("long", anySize(64n, true), asJsonNumber),
        leaf("double", doubles, asJsonNumber),
        leaf("string", text),
        leaf("bytes", bytes, (value) => value.toString("base64")),
        leaf(["null", "string", "int"], fc.oneof(fc.constant(null), text, fc.integer())),
      ),
      fc
        .constant()
        .map(() => leaf({ type: "enum", name: `E${names++}`, symbols: ["A", "B"] }, fc.constantFrom("A", "B"))),
      tie("type").map(({ schema, pairs }) => ({
        schema: { type: "array", items: schema },
        pairs: fc.array(pairs, { maxLength: 3 }).map((items) => [0, 1].map((side) => items.map((pair) => pair[side]))),
      })),
      tie("type").map(({ schema, pairs }) => ({
        schema: { type: "map", values: schema },
        pairs: fc.tuple(text, pairs).map(([key, pair]) => pair.map((value) => ({ [key]: value }))),
      })),
      fc.array(tie("type"), { maxLength: 5 }).map((fields) => {
        const named = (values) => Object.fromEntries(values.map((value, index) => [`f${index}`, value]));
        return {
          schema: record(`R${names++}`, named(fields.map(({ schema }) => schema))),
          pairs: fc
            .tuple(...fields.map(({ pairs }) => pairs))
            .map((all) => [0, 1].map((side) => named(all.map((pair) => pair[side])))),
        };
      }),
    ),
  }));
  const cases = types.chain(({ schema, pairs }) => fc.tuple(fc.constant(schema), pairs, fc.array(damage)));

  test("gives what avsc has written, and JSON or a refusal for a damaged message", () =>
    fc.assert(
      fc.asyncProperty(cases, async ([schema, [value, json], damages]) => {
        const decode = await decoderOf("avro", JSON.stringify(schema));
        const message = avroType(schema).toBuffer(value);
        expect(parseExactly(decode(message))).toEqual(json);
        if (message.length > 0) expect(() => decode(message.subarray(0, -1))).toThrow(DecodeError);
        for (const change of damages) expectJsonOrRefusal(decode, damaged(message, change));
      }),
      RUNS,
    ));

  test("keeps every float, time and decimal", async () => {
    const schema = record("R", {
      float: "float",
      ms: { type: "long", logicalType: "timestamp-millis" },
      ns: { type: "long", logicalType: "timestamp-nanos" },
      amount: { type: "bytes", logicalType: "decimal", precision: 38, scale: 4 },
    });
    const [decode, type] = [await decoderOf("avro", schema), avroType(schema)];
    const unscaled = fc.uint8Array({ minLength: 1, maxLength: 15 }).map(Buffer.from);
    fc.assert(
      fc.property(fc.float(), anySize(47n, true), anySize(64n, true), unscaled, (float, ms, ns, amount) => {
        const json = decode(type.toBuffer({ float, ms, ns, amount }));
        const parsed = JSON.parse(json);
        expect(Math.fround(Number(parsed.float))).toBe(float);
        expect(parsed.ms).toBe(new Date(Number(ms)).toISOString());
        expect(BigInt(Date.parse(`${parsed.ns.slice(0, 19)}Z`)) * 10n ** 6n + BigInt(parsed.ns.slice(20, 29))).toBe(ns);
        expect(BigInt(/"amount":(-?\d+)\.(\d{4})}/.exec(json).slice(1).join(""))).toBe(
          BigInt.asIntN(amount.length * 8, BigInt(`0x${amount.toString("hex")}`)),
        );
      }),
      { ...RUNS, numRuns: 3000 },
    );
  });

  test("reads blocks that state their size", async () =>
    expect((await decoderOf("avro", { type: "array", items: "int" }))(Buffer.of(3, 4, 2, 4, 2, 6, 0))).toBe("[1,2,3]"));

  test.each([
    [{ type: "array", items: "null" }, avroType("long").toBuffer(2n ** 60n), /too large/],
    ['"string"', avroType("long").toBuffer(2n ** 40n), /ends early/],
    [record("R", { next: "R" }), Buffer.alloc(0), /nested/],
  ])("bounds a message of %j", async (schema, message, reason) => {
    const decode = await decoderOf("avro", schema);
    expect(() => decode(message)).toThrow(reason);
  });

  test("tells a framed message from a bare one that begins with a zero, or asks", async () => {
    const schema = record("R", { n: "int", s: "string" });
    const decode = await decoderOf("avro", schema, {});
    const bare = avroType(schema).toBuffer({ n: 0, s: "hello" });
    expect([bare, framed(7, bare)].map(decode)).toEqual(Array(2).fill('{"n":0,"s":"hello"}'));
    expect(() => decode(Buffer.of(0, 10, 0, 0, 0, 0, 0))).toThrow(/set `framing`/);
  });
});

describe("Protobuf", () => {
  const NUMBERS = {
    ...Object.fromEntries(
      ["int", "sint", "sfixed", "uint", "fixed"].flatMap((kind, index) =>
        [32n, 64n].map((bits) => [`${kind}${bits}`, anySize(bits, index < 3).map(String)]),
      ),
    ),
    double: doubles.filter((value) => !Object.is(value, -0)),
  };
  const SCHEMA = `syntax = "proto3"; enum Kind { A = 0; B = 1; }
    message M {
      ${Object.keys(NUMBERS)
        .map((type, index) => `${type} n_${type} = ${index + 1}; repeated ${type} r_${type} = ${index + 2000};`)
        .join(" ")}
      string text = 20; bytes blob = 21; bool flag = 22; Kind kind = 23; optional int32 maybe = 24; M child = 25;
      repeated M children = 26; repeated string texts = 27; map<int32, string> names = 28; map<string, M> named = 29;
      repeated sint32 loose = 30 [packed = false]; oneof choice { string left = 31; M right = 32; }
    }`;
  const type = protobufRoot(SCHEMA).lookupType("M");
  const few = (values) => fc.array(values, { maxLength: 3 });
  const messages = (depth) =>
    fc.record(
      {
        ...Object.fromEntries(
          Object.entries(NUMBERS).flatMap(([name, values]) => [
            [`n_${name}`, values],
            [`r_${name}`, few(values)],
          ]),
        ),
        ...{
          text,
          blob: bytes,
          flag: fc.boolean(),
          kind: fc.nat(1),
          maybe: fc.nat(1),
          texts: few(text),
          loose: few(fc.integer()),
        },
        names: fc.dictionary(fc.integer().map(String), text, { maxKeys: 2 }),
        ...(depth % 2 === 0 ? { left: text } : { right: messages(0) }),
        ...(depth > 0 && {
          child: messages(depth - 1),
          children: few(messages(0)),
          named: fc.record({ 'a"': messages(0) }),
        }),
      },
      { requiredKeys: [] },
    );

  /** What protobufjs has read, as JSON should have it. */
  function asJson(message) {
    const entries = type.fieldsArray.flatMap((field) => {
      const one = (value) => {
        if (field.resolvedType === type) return asJson(value);
        if (field.type === "Kind") return "AB"[value];
        if (field.type === "bytes") return Buffer.from(value).toString("base64");
        return field.type in NUMBERS ? asJsonNumber(field.type === "double" ? value : BigInt(String(value))) : value;
      };
      const value = message[field.name];
      if (field.map)
        return [[field.name, Object.fromEntries(Object.entries(value).map(([key, item]) => [key, one(item)]))]];
      if (field.repeated) return [[field.name, value.map(one)]];
      const isAbsent = field.partOf ? message[field.partOf.name] !== field.name : value === null;
      return isAbsent ? [] : [[field.name, one(value)]];
    });
    return Object.fromEntries(entries);
  }

  test("gives what protobufjs reads, of messages that are joined too, and JSON or a refusal for a damaged one", async () => {
    const decode = await decoderOf("protobuf", SCHEMA);
    const parts = fc.array(fc.oneof(messages(0), messages(1), messages(2)), { maxLength: 2 });
    fc.assert(
      fc.property(parts, fc.array(damage), (values, damages) => {
        const message = Buffer.concat(values.map((value) => encodeProtobuf(type, value)));
        expect(parseExactly(decode(message))).toEqual(asJson(type.decode(message)));
        for (const change of damages) expectJsonOrRefusal(decode, damaged(message, change));
      }),
      { ...RUNS, numRuns: 150 },
    );
  });

  test("takes only 32 bits of a sint32, as other readers do", async () => {
    const decode = await decoderOf("protobuf", 'syntax = "proto3"; message M { sint32 n = 1; }');
    expect(decode(Buffer.of(8, 0x83, 0x80, 0x80, 0x80, 0x10))).toBe('{"n":-2}');
  });

  test("bounds nesting", async () => {
    const decode = await decoderOf("protobuf", SCHEMA);
    let message = Buffer.alloc(0);
    for (let depth = 0; depth < 200; depth++)
      message = Buffer.concat([Buffer.of(0xca, 1, (message.length & 127) | 128, message.length >> 7), message]);
    expect(() => decode(message)).toThrow(/nested/);
    expect(() => decode(Buffer.alloc(100_000, 0x7b))).toThrow(/nested/);
  });

  test("reads proto2's groups, and leaves out what is not set", async () => {
    const schema =
      'syntax = "proto2"; message M { optional int32 a = 1; repeated group G = 2 { optional int32 b = 3; } }';
    const message = encodeProtobuf(protobufRoot(schema).lookupType("M"), { g: [{ b: 0 }, {}] });
    expect((await decoderOf("protobuf", schema))(message)).toBe('{"g":[{"b":0},{}]}');
  });

  test("gives a Struct as the JSON that it stands for, beside options of the schema's own", async () => {
    const body = "message M { google.protobuf.Struct s = 1; }";
    const schema = `syntax = "proto3"; import "google/protobuf/struct.proto"; import "google/protobuf/descriptor.proto";
      extend google.protobuf.FieldOptions { bool pii = 5000; } ${body}`;
    const values = [{ numberValue: 1.5 }, { nullValue: 0 }, { stringValue: "" }, { structValue: {} }];
    const message = encodeProtobuf(protobufRoot(`syntax = "proto3"; ${body}`).lookupType("M"), {
      s: { fields: { list: { listValue: { values } } } },
    });
    expect((await decoderOf("protobuf", schema))(message)).toBe('{"s":{"list":[1.5,null,"",{}]}}');
  });
});

test("a Protobuf map that the registry spells as a list of entries is an object", async () => {
  const decode = await decoderOf(
    "protobuf",
    `syntax = "proto3"; message Event { repeated .Event.SizesEntry sizes = 1;
      message SizesEntry { option map_entry = true; optional string key = 1; optional int32 value = 2; } }`,
  );
  const type = protobufRoot('syntax = "proto3"; message Event { map<string, int32> sizes = 1; }').lookupType("Event");
  expect(decode(encodeProtobuf(type, { sizes: { a: 1, "": 0 } }))).toBe('{"sizes":{"a":1,"":0}}');
});
