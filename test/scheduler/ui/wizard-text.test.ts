import fc from "fast-check";
import { expect, test } from "vitest";
import { expressionOf } from "../../../scheduler/ui/wizard/filter/conditions.ts";
import { membersOf } from "../../../scheduler/ui/wizard/preview/members.ts";
import { resolveReferences } from "../../../spec/references.ts";
import { evaluate } from "../expressions/evaluate.ts";

const RUNS = { seed: 7, numRuns: 500 };
const PIECES = [..."\"'`\\\n\0.,:[]{}() #é😀a1", "$", "{HOME}", "//", "/*", " or true", "\\x24"];
const text = fc.string({ unit: fc.constantFrom(...PIECES), maxLength: 6 });
const WORDS = ["and", "not", "in", "nil", "true", "let", "if", "matches", "$env", "len", "date", "__proto__", "a"];
const name = fc.oneof(fc.constantFrom(...WORDS), text).filter((field) => field !== "" && !field.includes("."));

const ordered = (holds) => (actual, value) => actual !== null && holds(actual, value);
const COMPARISONS = {
  "==": (actual, value) => actual === value,
  "!=": (actual, value) => actual !== value,
  "== nil": (actual) => actual === null,
  "!= nil": (actual) => actual !== null,
};
const MEANINGS = {
  text: {
    ...COMPARISONS,
    contains: (actual, value) => actual?.includes(value) ?? false,
    startsWith: (actual, value) => actual?.startsWith(value) ?? false,
    endsWith: (actual, value) => actual?.endsWith(value) ?? false,
    in: (actual, value) => value.split(",").some((item) => item.trim() === actual),
  },
  number: { ...COMPARISONS, ">": ordered((a, b) => a > b), "<=": ordered((a, b) => a <= b) },
};

/** A record with a text and a nested number under odd names, either of which may be absent, and a filter over them. */
const cases = fc
  .tuple(
    fc.uniqueArray(name, { minLength: 3, maxLength: 3 }),
    fc.option(text),
    fc.option(fc.integer({ min: -2, max: 2 })),
  )
  .chain(([[first, outer, inner], word, number]) => {
    const operatorOf = (kind) => fc.constantFrom(...Object.keys(MEANINGS[kind]));
    const rule = (fixed, value) =>
      fc.record({ operator: operatorOf(fixed.kind), value }).map((varied) => ({ ...fixed, ...varied }));
    const rules = [
      rule({ field: first, kind: "text", actual: word }, fc.oneof(text, fc.constant(word ?? ""))),
      rule(
        { field: `${outer}.${inner}`, isNested: true, kind: "number", actual: number },
        fc.constantFrom("-1", "0", "1.5"),
      ),
    ];
    const groupOf = (depth) =>
      fc.record({
        joiner: fc.constantFrom("and", "or"),
        isNegated: fc.boolean(),
        members: fc.array(fc.oneof(...rules, ...(depth > 0 ? [groupOf(depth - 1)] : [])), {
          minLength: 1,
          maxLength: 3,
        }),
      });
    const record = {
      ...(word !== null && { [first]: word }),
      ...(number !== null && { [outer]: { [inner]: number } }),
    };
    return fc.tuple(groupOf(2), fc.constant(JSON.stringify(record)));
  });

function holds({ members, joiner, isNegated, kind, operator, actual, value }) {
  if (!members) return MEANINGS[kind][operator](actual, kind === "number" ? Number(value) : value);
  return (joiner === "and" ? members.every(holds) : members.some(holds)) !== isNegated;
}

test("a built filter means what its conditions say, whatever the names and the values hold", () => {
  fc.assert(
    fc.property(cases, ([group, record]) => {
      const expression = resolveReferences(expressionOf(group), {});
      expect(evaluate(expression, record, { isFilter: true }), expression).toBe(holds(group));
    }),
    RUNS,
  );
});

test("a record is split into its members as they are written", () => {
  expect([...membersOf('{"id": 18446744073709551615, "n":1.10}').values()]).toEqual(["18446744073709551615", "1.10"]);
  fc.assert(
    fc.property(fc.dictionary(text, fc.oneof(text, fc.jsonValue())), (record) => {
      const written = Object.entries(record).map(([key, value]) => [key, JSON.stringify(value)]);
      expect([...membersOf(JSON.stringify(record))]).toEqual(written);
    }),
    RUNS,
  );
});
