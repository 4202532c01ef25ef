import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteWriter } from "../../../../connector/engine/records/byte-writer.ts";
import {
  DEPTH_MAX,
  JsonInput,
  JsonSyntaxError,
  Kind,
  scanDocument,
} from "../../../../connector/engine/records/json-input.ts";
import { writeCompact, writeUnescaped } from "../../../../connector/engine/records/json-text.ts";
import { ObjectScanner } from "../../../../connector/engine/records/object-scanner.ts";

const RUNS = { seed: 1, numRuns: 2000 };
const NAMES = [
  "",
  "a",
  "b",
  "id",
  "ab",
  "name",
  "é",
  'q"',
  "a_rather_long_name_1",
  "a_rather_long_name_2",
  "a_rather_lXng_name_1",
];

const space = fc.constantFrom("", "", "", " ", "\t", " \r\n");
const escapeAll = (text) =>
  `"${text
    .split("")
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("")}"`;
const spelled = (strings) =>
  fc.tuple(strings, fc.boolean()).map(([text, escapes]) => (escapes ? escapeAll(text) : JSON.stringify(text)));
const anyString = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...'ab "\\/\n\0'),
    fc.integer({ min: 0, max: 0x10ffff }).map((code) => String.fromCodePoint(code)),
    fc.constant("\ud800"),
  ),
  maxLength: 24,
});
const number = fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,20})?([eE][+-]?\d{1,2})?$/);
const padded = (text) => fc.tuple(space, text, space).map((parts) => parts.join(""));
const { value: json, object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    number,
    spelled(anyString),
    fc.constantFrom("true", "false", "null"),
    tie("array"),
    tie("object"),
  ),
  array: fc
    .tuple(fc.array(padded(tie("value")), { maxLength: 4 }), space)
    .map(([items, gap]) => `[${items.join(",") || gap}]`),
  object: fc
    .tuple(
      fc.array(fc.tuple(padded(spelled(fc.constantFrom(...NAMES))), padded(tie("value"))), { maxLength: 5 }),
      space,
    )
    .map(([members, gap]) => `{${members.map((member) => member.join(":")).join(",") || gap}}`),
}));

const damaged = (texts) =>
  fc
    .tuple(texts, fc.nat(), fc.nat(2), fc.constantFrom("", ...'{}[]",:\\-+.0 1eutn\n\0/'))
    .map(
      ([text, at, removed, inserted]) =>
        text.slice(0, at % text.length) + inserted + text.slice((at % text.length) + removed),
    )
    .map((text) => text.toWellFormed());

function accepts(read, errorType) {
  try {
    read();
    return true;
  } catch (error) {
    if (error instanceof errorType) return false;
    throw error;
  }
}

const inputOf = (text) => new JsonInput(Buffer.from(text));
const parses = (text) => accepts(() => JSON.parse(text), SyntaxError);

function scanWith(scanner, input) {
  scanner.clear();
  input.finish(scanner.scan(input, input.skipSpace(0), 0));
}

test("a document is accepted exactly when JSON.parse accepts it", () => {
  fc.assert(
    fc.property(fc.oneof(padded(json), damaged(json)), (text) => {
      expect(accepts(() => scanDocument(inputOf(text)), JsonSyntaxError)).toBe(parses(text));
    }),
    { ...RUNS, numRuns: 10_000 },
  );
});

test("one scanner, reused over good and broken records, finds what JSON.parse finds", () => {
  const scanner = new ObjectScanner();
  const paths = [...NAMES.slice(0, -1).map((name) => [name]), ["a", "b"], ["a", "id"], ["b", "a", "name"]];
  const spans = paths.map((path) => scanner.field(path));
  const member = (value, key) => (typeof value === "object" && !Array.isArray(value) ? value?.[key] : undefined);
  fc.assert(
    fc.property(fc.oneof(object, damaged(object)), (text) => {
      // The second scan follows the guesses that the first has left.
      for (const input of [inputOf(text), inputOf(text)]) {
        const isValid = accepts(() => scanWith(scanner, input), JsonSyntaxError);
        expect(isValid).toBe(parses(text) && text.trim().startsWith("{"));
        if (!isValid) continue;
        const found = spans.map((span) => (span.kind === Kind.Absent ? undefined : JSON.parse(input.source(span))));
        expect(found).toEqual(paths.map((path) => path.reduce(member, JSON.parse(text))));
        for (const span of spans.filter(({ kind, plain }) => kind !== Kind.Absent && plain)) {
          expect(input.source(span).replace(/"[^"\\]*"/g, "")).not.toMatch(/[\s\\]/);
        }
      }
    }),
    { ...RUNS, numRuns: 5000 },
  );
});

test("strings are unescaped as JSON.parse does, and a repair is reported", () => {
  fc.assert(
    fc.property(spelled(anyString), (text) => {
      const [input, out] = [inputOf(text), new ByteWriter(1)];
      expect(writeUnescaped(input, scanDocument(input), out)).toBe(JSON.parse(text).isWellFormed());
      expect(out.written().toString()).toBe(JSON.parse(text).toWellFormed());
    }),
    RUNS,
  );
});

test("compact JSON has the same value and no spaces between tokens", () => {
  fc.assert(
    fc.property(json, (text) => {
      const [input, out] = [inputOf(text), new ByteWriter(1)];
      writeCompact(input, scanDocument(input), out);
      const compact = out.written().toString();
      expect(JSON.parse(compact)).toEqual(JSON.parse(text));
      expect(compact.replace(/"([^"\\]|\\.)*"/gs, "")).not.toMatch(/\s/);
    }),
    RUNS,
  );
});

test("a number passes for a printed double only if it is one", () => {
  const digits = fc.bigInt({ min: 10n ** 15n, max: 10n ** 17n - 1n });
  let passed = 0;
  fc.assert(
    fc.property(digits, fc.integer({ min: 1, max: 22 }), (whole, decimals) => {
      const text = `${whole}e-${decimals}`;
      const value = scanDocument(inputOf(text)).number.asPrintedDouble();
      if (value === 0) return;
      passed++;
      expect([value, value.toExponential(`${whole}`.length - 1).replace(/\.|e.*/g, "")]).toEqual([
        Number(text),
        `${whole}`,
      ]);
    }),
    { seed: 1, numRuns: 5000 },
  );
  expect(passed).toBeGreaterThan(500);
});

test("numbers read as Number does, and equal values share a canonical spelling", () => {
  const canonical = (text) => {
    const out = new ByteWriter();
    scanDocument(inputOf(text)).number.writeCanonical(out);
    return out.written().toString();
  };
  fc.assert(
    fc.property(number, (text) => {
      expect(scanDocument(inputOf(text)).number.toNumber()).toBe(Number(text));
      expect(Number(canonical(text))).toBe(Number(text) + 0);
      const [, whole, fraction = "", exponent = 0] = /^(-?\d+)(?:\.(\d+))?(?:e(.*))?$/i.exec(text);
      expect(canonical(`${BigInt(whole + fraction)}.00e${exponent - fraction.length}`)).toBe(canonical(text));
    }),
    RUNS,
  );
  expect(canonical("9007199254740993")).not.toBe(canonical("9007199254740992"));
});

test("nesting is refused just past the limit", () => {
  const nested = (depth) => inputOf("[".repeat(depth) + "]".repeat(depth));
  expect(scanDocument(nested(DEPTH_MAX)).kind).toBe(Kind.Array);
  expect(() => scanDocument(nested(DEPTH_MAX + 1))).toThrow("at most 1000 levels");
});

test("wanted fields are still found after more distinct keys than the scanner remembers", () => {
  const scanner = new ObjectScanner();
  const id = scanner.field(["id"]);
  for (let index = 0; index < 5000; index++) {
    const input = inputOf(`{"key${index}":0,"id":${index},"other${index}":0}`);
    scanWith(scanner, input);
    expect(input.source(id)).toBe(String(index));
  }
});
