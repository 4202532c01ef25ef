import fc from "fast-check";
import { expect, test } from "vitest";
import { destination } from "../../../support/connector.ts";
import { record, settings, stream } from "../../../support/messages.ts";

// Each case is JSON text, what ClickHouse must read back, and the change that must be recorded.
const exact = (json, value) => ({ json, value, change: null });
const nulled = (json) => ({ json, value: null, change: "NULLED" });
const truncated = (json, value) => ({ json, value, change: "TRUNCATED" });
const quote = JSON.stringify;

function integers(bits, signed) {
  const [min, max] = signed ? [-(2n ** BigInt(bits - 1)), 2n ** BigInt(bits - 1) - 1n] : [0n, 2n ** BigInt(bits) - 1n];
  const values = fc.oneof(
    fc.bigInt(min * 3n - 9n, max * 3n),
    fc.constantFrom(min, max, min - 1n, max + 1n, 0n, -1n),
    fc.bigInt(-(10n ** 16n), 10n ** 16n),
  );
  return fc.tuple(values, fc.constantFrom("%", "%.0", '"%"', "%.00e0", "%e+0")).map(([value, form]) => {
    const json = form.replace("%", String(value));
    return value < min || value > max ? nulled(json) : exact(json, bits < 64 ? Number(value) : String(value));
  });
}

function decimals(precision, scale) {
  const digits = fc.nat(precision + 4).chain((count) => fc.bigInt(-(10n ** BigInt(count)), 10n ** BigInt(count)));
  return fc.tuple(digits, fc.nat(scale + 3), fc.boolean()).map(([unscaled, decimals, asExponent]) => {
    const withPoint = (value, places) => {
      const text = String(value < 0n ? -value : value).padStart(places + 1, "0");
      return `${value < 0n ? "-" : ""}${text.slice(0, text.length - places)}${places > 0 ? `.${text.slice(-places)}` : ""}`;
    };
    const json = asExponent ? `${unscaled}e-${decimals}` : withPoint(unscaled, decimals);
    const [numerator, divisor] = [unscaled * 10n ** BigInt(scale), 10n ** BigInt(decimals)];
    const stored = numerator / divisor;
    if (String(stored).replace("-", "").length > precision) return nulled(json);
    const text = withPoint(stored, scale)
      .replace(/(\.\d*?)0+$/, "$1")
      .replace(/\.$/, "");
    return numerator % divisor === 0n ? exact(json, text) : truncated(json, text);
  });
}

const days = (from, to) => fc.integer({ min: from, max: to });
const isoDay = (day) => new Date(day * 86_400_000).toISOString().slice(0, 10);
const dates = (first, last) =>
  fc
    .oneof(days(-30_000, 130_000), fc.constantFrom(first - 1, first, last, last + 1))
    .map((day) => (day < first || day > last ? nulled(quote(isoDay(day))) : exact(quote(isoDay(day)), isoDay(day))));

function timestamps(precision, firstYear, endSeconds) {
  const parts = fc.tuple(
    days(-30_000, 125_000),
    fc.nat(86_399),
    fc.stringMatching(/^\d{0,9}$/),
    fc.integer({ min: -48, max: 56 }),
  );
  return parts.map(([day, second, fraction, quarters]) => {
    const seconds = day * 86_400 + second;
    const iso = (value) => new Date(value * 1000).toISOString().slice(0, 19);
    const offset = `${quarters < 0 ? "-" : "+"}${iso(Math.abs(quarters) * 900).slice(11, 16)}`;
    const json = quote(`${iso(seconds + quarters * 900)}${fraction && `.${fraction}`}${offset}`);
    if (seconds < Date.UTC(firstYear, 0, 1) / 1000 || seconds >= endSeconds) return nulled(json);
    const text = `${iso(seconds)}${precision > 0 ? `.${fraction.padEnd(9, "0").slice(0, precision)}` : ""}Z`;
    return /[1-9]/.test(fraction.slice(precision)) ? truncated(json, text) : exact(json, text);
  });
}

const END_OF_2299 = Date.UTC(2300, 0, 1) / 1000;
const text = fc.string({ unit: "binary", maxLength: 200, size: "max" });
const small = fc.integer({ min: -100, max: 100 });
const plain = (values) => values.map((value) => exact(quote(value), value));

const CASES = {
  ...Object.fromEntries(
    [8, 16, 32, 64, 128, 256].flatMap((bits) => [
      [`Nullable(Int${bits})`, integers(bits, true)],
      [`Nullable(UInt${bits})`, integers(bits, false)],
    ]),
  ),
  ...Object.fromEntries(
    [
      [5, 2],
      [9, 0],
      [18, 6],
      [38, 9],
      [76, 30],
    ].map(([precision, scale]) => [`Nullable(Decimal(${precision}, ${scale}))`, decimals(precision, scale)]),
  ),
  "Nullable(Float64)": fc.oneof(
    plain(fc.double({ noNaN: true, noDefaultInfinity: true }).map((value) => value + 0)),
    fc.constantFrom(nulled("1e999"), exact('"NaN"', "nan"), nulled('"x"')),
  ),
  "Nullable(Float32)": fc.oneof(plain(small.map((value) => value / 8)), fc.constant(nulled("1e39"))),
  "Nullable(Bool)": fc.oneof(plain(fc.boolean()), fc.constantFrom(nulled("1"), nulled('"true"'))),
  "Nullable(Date)": dates(0, 65_535),
  "Nullable(Date32)": dates(-25_567, 120_529),
  "Nullable(DateTime)": timestamps(0, 1970, 2 ** 32),
  "Nullable(DateTime64(3, 'Asia/Tokyo'))": timestamps(3, 1900, END_OF_2299),
  "Nullable(DateTime64(6))": timestamps(6, 1900, END_OF_2299),
  "Nullable(DateTime64(9))": timestamps(9, 1900, 9_223_372_036),
  "Nullable(String)": fc.oneof(plain(text), fc.constant(truncated('"a\\ud800"', "a\ufffd"))),
  "LowCardinality(Nullable(String))": plain(fc.option(text)),
  "LowCardinality(String)": fc.oneof(plain(text), fc.constant({ json: "null", value: "", change: "NULLED" })),
  "Nullable(FixedString(4))": fc
    .stringMatching(/^[a-z]{0,6}$/)
    .map((value) => (value.length > 4 ? nulled(quote(value)) : exact(quote(value), value.padEnd(4, "\0")))),
  "Nullable(UUID)": fc.oneof(
    fc.uuid().map((id) => exact(quote(id.toUpperCase()), id)),
    fc.constant(nulled('"123"')),
  ),
  "Nullable(IPv4)": fc.oneof(plain(fc.ipV4()), fc.constantFrom(nulled('"1.2.3.256"'), nulled('"::1"'))),
  "Nullable(IPv6)": fc.constantFrom(
    exact('"2001:0DB8:0:0::1"', "2001:db8::1"),
    exact('"10.0.0.1"', "::ffff:10.0.0.1"),
    exact('"::"', "::"),
    exact('"::1.2.3.4"', "::1.2.3.4"),
    nulled('"fe80::1%eth0"'),
  ),
  "Nullable(Enum8('a, b' = -5, 'it\\'s' = 7))": fc.constantFrom(
    exact('"a, b"', "a, b"),
    exact("7", "it's"),
    nulled('"c"'),
  ),
  "Enum16('x' = 1000, 'y' = -300)": fc.constantFrom(exact('"x"', "x"), { json: '"z"', value: "y", change: "NULLED" }),
  "Array(Array(Int8))": fc.oneof(
    plain(fc.array(fc.array(small, { maxLength: 200, size: "max" }), { maxLength: 3 })),
    fc.constant({ json: "[[1],[999]]", value: [], change: "NULLED" }),
  ),
  "Array(Nullable(Int8))": fc.oneof(
    plain(fc.array(fc.option(small))),
    fc.constant(truncated("[ 1 , 999 ]", [1, null])),
  ),
  "Map(String, Array(String))": plain(
    fc.dictionary(fc.stringMatching(/^[a-zé]{0,5}$/), fc.array(text, { maxLength: 2 }), { noNullPrototype: true }),
  ),
  "Map(UInt8, Bool)": fc.constantFrom(exact('{"1": true}', { 1: true }), {
    json: '{"x":true}',
    value: {},
    change: "NULLED",
  }),
  "Tuple(Int8, String)": fc.oneof(
    plain(fc.tuple(small, text)),
    fc.constant({ json: "[1]", value: [0, ""], change: "NULLED" }),
  ),
  "Tuple(`a b` Nullable(Int8), c Tuple(d String))": fc.constantFrom(
    exact('{"c": {"d": "x"}, "a b": 1}', { "a b": 1, c: { d: "x" } }),
    exact("{}", { "a b": null, c: { d: "" } }),
    truncated('{"a b": 2, "extra": 0}', { "a b": 2, c: { d: "" } }),
  ),
  "Nullable(JSON)": fc.constantFrom(
    exact('{"a": {"b": 1.5}, "when": "2020-01-01T00:00:00+02:00", "id": 18446744073709551615}', {
      a: { b: 1.5 },
      when: "2020-01-01T00:00:00+02:00",
      id: "18446744073709551615",
    }),
    truncated('{"big": 123456789012345678901234567890, "fine": 50000.0000000000000001, "huge": 1e999}', {
      big: "123456789012345678901234567890",
      fine: "50000.0000000000000001",
      huge: "1e999",
    }),
    truncated('{"p.q": "first", "p": {"q": "second"}}', { p: { q: "first" } }),
    truncated('{"s": "\\ud800"}', { s: "\ufffd" }),
    truncated('{"mixed": [9007199254740993, 1.5], "flags": [true, 2], "texts": ["a", 1.5]}', {
      mixed: ["9007199254740993", 1.5],
      flags: [true, "2"],
      texts: ["a", 1.5],
    }),
    truncated('{"r": {"x": "first"}, "r": {"y": "second"}}', { r: { x: "first" } }),
    truncated('{"n": [["a"], null]}', { n: [["a"], []] }),
    nulled("[1]"),
    nulled(`${'{"a":'.repeat(200)}1${"}".repeat(200)}`),
  ),
};

test("every type reads back from ClickHouse as the model says, with each change recorded", async () => {
  const ROWS = 400;
  const columns = Object.entries(CASES).map(([type, cases], index) => ({
    name: `c${index}`,
    type,
    cases: fc.sample(cases, { seed: index, numRuns: ROWS }),
  }));
  const target = destination(settings({ columns: columns.map(({ name, type }) => ({ name, type })) }));
  const lines = columns[0].cases.map((_, row) =>
    record(`{${columns.map(({ name, cases }) => `"${name}": ${cases[row].json}`).join(", ")}}`),
  );
  await target.sync(stream(Object.fromEntries(columns.map(({ name }) => [name, {}]))), lines);

  const rows = await target.sql(`SELECT * FROM ${target.database}.events ORDER BY _airbyte_raw_id`);
  expect(rows).toHaveLength(ROWS);
  for (const [index, row] of rows.entries()) {
    const { changes } = JSON.parse(row._airbyte_meta);
    for (const { name, type, cases } of columns) {
      const change = changes.find(({ field }) => field === name)?.change ?? null;
      expect({ json: cases[index].json, value: row[name], change }, type).toEqual(cases[index]);
    }
  }
});
