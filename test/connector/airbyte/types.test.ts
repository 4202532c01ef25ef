import { expect, test } from "vitest";
import { cleanName, columnNames, stagingName, tableNames } from "../../../connector/airbyte/names.ts";
import { destination } from "../../support/connector.ts";
import { dedupeStream, INTEGER, OBJECT, record, records, STRING, stream } from "../../support/messages.ts";

const SIZE = "NULLED DESTINATION_FIELD_SIZE_LIMITATION";
const KIND = "NULLED DESTINATION_SERIALIZATION_ERROR";
const CUT = "TRUNCATED DESTINATION_FIELD_SIZE_LIMITATION";
const ALTERED = "TRUNCATED DESTINATION_SERIALIZATION_ERROR";
const known = (name) => ({ $ref: `WellKnownTypes.json#/definitions/${name}` });
const formatted = (format, airbyte_type) => ({ type: "string", format, airbyte_type });

// For each type: its spellings, its column, and values as [JSON, stored, change].
const TYPES = [
  [
    [{ type: "boolean" }, known("Boolean")],
    "Bool",
    [
      ["false", false],
      ['"true"', null, KIND],
      ["1", null, KIND],
      ["null", null],
    ],
  ],
  [
    [
      { type: "integer" },
      { type: "int" },
      { type: "number", airbyte_type: "integer" },
      known("Integer"),
      { anyOf: [{ type: "null" }, { type: "integer" }] },
    ],
    "Int64",
    [
      ["-9223372036854775808", "-9223372036854775808"],
      ["42.0", "42"],
      ['"+007"', "7"],
      ["-0", "0"],
      ["9223372036854775808", null, SIZE],
      ["1e999999999999", null, SIZE],
      ["1.5", null, KIND],
      ['"foo"', null, KIND],
      ['""', null, KIND],
    ],
  ],
  [
    [{ type: ["null", "number"] }, { type: "number", airbyte_type: "big_integer" }, known("Number")],
    "Decimal(38, 9)",
    [
      ["12345678901234567890123456789.123456789", "12345678901234567890123456789.123456789"],
      ['"-1.5E2"', "-150"],
      ['".5"', "0.5"],
      ["-5e-10", "0", CUT],
      ["0.1234567899", "0.123456789", CUT],
      ["1e29", null, SIZE],
      ['"NaN"', null, KIND],
    ],
  ],
  [
    [
      { type: "string" },
      { type: "string", airbyte_type: "big_number" },
      formatted("email"),
      known("BinaryData"),
      {},
      { type: "invented" },
      { type: "null" },
      true,
      { $ref: "#/other" },
    ],
    "String",
    [
      ['"a\\u0000\\n\\"é"', 'a\0\n"é'],
      ["1.50", "1.50"],
      ["true", "true"],
      ['{ "a" : [] }', '{"a":[]}'],
      ['""', ""],
    ],
  ],
  [
    [formatted("date"), known("Date")],
    "Date32",
    [
      ['"2021-01-23"', "2021-01-23"],
      ['"2021/1/2"', "2021-01-02"],
      ['"2021-01-23T23:00:00-08:00"', "2021-01-23", CUT],
      ['"2021-02-30"', null, KIND],
      ['"1504-02-29"', null, SIZE],
      ['"9999-12-23"', null, SIZE],
      ["19000", null, KIND],
    ],
  ],
  [
    [formatted("date-time"), formatted("date-time", "timestamp_with_timezone"), known("TimestampWithTimezone")],
    "DateTime64(6)",
    [
      ['"2022-11-22T01:23:45.123456+05:00"', "2022-11-21T20:23:45.123456Z"],
      ['"2022-11-22 01:23"', "2022-11-22T01:23:00.000000Z"],
      ['"1969-12-31T23:59:59.9999999Z"', "1969-12-31T23:59:59.999999Z", CUT],
      ['"2300-01-01T00:00:00Z"', null, SIZE],
      ["1669080225", null, KIND],
    ],
  ],
  [
    [formatted("date-time", "timestamp_without_timezone"), known("TimestampWithoutTimezone")],
    "DateTime64(6)",
    [
      ['"2022-11-22T01:23:45"', "2022-11-22T01:23:45.000000Z"],
      ['"2022-11-22T01:23:45+05:00"', "2022-11-22T01:23:45.000000Z", ALTERED],
    ],
  ],
  [
    [formatted("time"), known("TimeWithTimezone")],
    "String",
    [
      ['"12:34:00"', "12:34Z"],
      ['"01:02:03.1-0530"', "01:02:03.100-05:30"],
      ['"25:00:00"', null, KIND],
    ],
  ],
  [
    [formatted("time", "time_without_timezone"), known("TimeWithoutTimezone")],
    "String",
    [
      ['"12:34:56.000007"', "12:34:56.000007"],
      ['"12:34:56+01:00"', "12:34:56", ALTERED],
    ],
  ],
  [
    [{ type: "object" }, { type: "object", properties: {} }, { properties: { a: INTEGER } }],
    "String",
    [
      ['{"z": 50000.0000000000000001, "1": "\\u00e9\\/ \\n"}', '{"z":50000.0000000000000001,"1":"é/ \\n"}'],
      ['"{}"', null, KIND],
    ],
  ],
  [
    [{ type: "array" }, { type: "array", items: INTEGER }],
    "String",
    [
      ['[1, "a", null]', '[1,"a",null]'],
      ["{}", null, KIND],
    ],
  ],
  [
    [
      { type: ["string", "integer"] },
      { type: ["integer", "number"] },
      {
        oneOf: [
          { type: "object", properties: { a: STRING } },
          { type: "object", properties: { b: STRING } },
        ],
      },
    ],
    "String",
    [
      ['"a"', '"a"'],
      ["1", "1"],
      ['{"a": "x"}', '{"a":"x"}'],
    ],
  ],
];

test.each(TYPES)("%j is stored as %s", async (schemas, type, values) => {
  const target = destination();
  const fields = schemas.map((_, index) => `f${index}`);
  const lines = values.map(([json]) => record(`{${fields.map((field) => `"${field}":${json}`)}}`));
  await target.sync(stream(Object.fromEntries(fields.map((field, index) => [field, schemas[index]]))), [
    ...lines,
    record({}),
  ]);
  const rows = await target.sql(`SELECT * FROM ${target.database}.events ORDER BY _airbyte_raw_id`);
  const types = await target.types();
  for (const field of fields) {
    const changesOf = (row) =>
      JSON.parse(row._airbyte_meta)
        .changes.filter((change) => change.field === field)
        .map(({ change, reason }) => `${change} ${reason}`);
    expect(types[field]).toBe(`Nullable(${type})`);
    expect(
      rows.map((row) => [row[field], ...changesOf(row)]),
      field,
    ).toEqual([...values.map(([, ...stored]) => stored), [null]]);
  }
});

test("enable_json makes JSON columns of objects only", async () => {
  const target = destination({ enable_json: true });
  await target.sync(
    stream({ about: OBJECT, list: { type: "array" } }),
    records({ about: { a: { b: "c" } }, list: [1] }, {}),
  );
  expect(await target.types()).toMatchObject({
    about: "Nullable(JSON)",
    list: "Nullable(String)",
    _airbyte_meta: "String",
  });
  expect(await target.rows("list, about.a.b::Nullable(String)")).toEqual([
    ["[1]", "c"],
    [null, null],
  ]);
});

test("names follow Airbyte's rules", () => {
  expect(["spécial", "a \t b", "99 red", "Ca$e", "a😀b", "ﬁn", "select"].map(cleanName)).toEqual([
    "special",
    "a_b",
    "_99_red",
    "Ca_e",
    "a_b",
    "fin",
    "select",
  ]);
  const columns = columnNames(["foo!", "foo?", "foo#", "ID", "id", "_AIRBYTE_META"], ["_airbyte_meta"], new Map());
  expect([...columns.values()]).toEqual(["foo_", "foo__1", "foo__2", "ID", "id_1", "_AIRBYTE_META_1"]);
  expect(
    tableNames([
      { database: "d", name: "a b" },
      { database: "d", name: "a-b" },
    ]).map(({ name }) => name),
  ).toEqual(["a_b", "a_b_c12"]);
  expect(stagingName({ database: "default", name: "users" }).name).toBe("defaultusersd2cb7bf0cc9d4a809dc35b1b6e89b046");
});

test("odd names stay text, in keys and cursors too, and columns keep the schema's order", async () => {
  const target = destination();
  const [name, key, cursor] = ["1 sträm`; --", "k`'\"\\", "order by"];
  const catalog = JSON.stringify({
    streams: [
      dedupeStream({ [key]: STRING, [cursor]: INTEGER, SEVEN: STRING, ["__proto__"]: STRING }, [key], cursor, { name }),
    ],
  }).replace("SEVEN", "7");
  for (const _ of [1, 2])
    await target.sync(catalog, [record({ [key]: "a\nb", [cursor]: 1, 7: "x", ["__proto__"]: "y" }, { stream: name })]);
  expect(Object.keys(await target.types("_1_stram_____")).slice(4)).toEqual(["k____", "order_by", "_7", "__proto__"]);
  expect(await target.rows("k____, order_by, _7, __proto__", "_1_stram_____ FINAL")).toEqual([["a\nb", "1", "x", "y"]]);
});

test("a field keeps its column when a clashing one is added before it", async () => {
  const target = destination();
  await target.sync(stream({ "a b": STRING, id: STRING }), records({ "a b": "space", id: "lower" }));
  await target.sync(
    stream({ "a-b": STRING, ID: STRING, "a b": STRING, id: STRING }),
    records({ "a b": "space", "a-b": "dash", id: "lower", ID: "upper" }),
  );
  await target.sync(stream({}), []);
  await target.sync(stream({ "a-b": STRING }), records({ "a-b": "back" }));
  expect(await target.rows("a_b, id, a_b_1, ID_1")).toEqual([
    ["space", "lower", "dash", "upper"],
    ["space", "lower", null, null],
    [null, null, "back", null],
  ]);
});
