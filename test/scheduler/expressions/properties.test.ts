import fc from "fast-check";
import { expect, test } from "vitest";
import { EvaluationError, ExpressionError } from "../../../dist/scheduler/expressions/expression.js";
import { FUNCTIONS, METHODS } from "../../../dist/scheduler/expressions/functions/catalog.js";
import { evaluate, prepare, written } from "./evaluate.ts";

const check = (numRuns, ...parts) => fc.assert(fc.property(...parts), { seed: 20_240_310, numRuns });

const integer = fc.oneof(
  fc.bigInt(-(2n ** 70n), 2n ** 70n),
  fc.bigInt(-(2n ** 28n), 2n ** 28n),
  fc.bigInt(-3n, 3n).chain((step) => fc.constantFrom(step, 2n ** 53n + step, -(2n ** 53n) + step)),
);

test("integers agree with BigInt", () => {
  const text = "[a + b, a - b, a * b, b == 0 ? 0 : a % b, a < b, a == b, a in [b], int(string(a))]";
  check(1000, integer, integer, (a, b) => {
    const model = [a + b, a - b, a * b, b === 0n ? 0 : a % b, a < b, a === b, a === b, a];
    expect(written(text, `{"a":${a},"b":${b}}`)).toBe(`[${model}]`);
  });
});

/** A tree's value, and its text with only the parentheses that precedence needs. */
const wrapped = (part, level) => (part.level < level ? `(${part.text})` : part.text);
const binary = (operand, operators) =>
  fc.tuple(operand, fc.constantFrom(...operators), operand).map(([left, [name, level, run], right]) => ({
    text: `${wrapped(left, level)} ${name} ${wrapped(right, level + 1)}`,
    level,
    value: run(left.value, right.value),
  }));
const prefix = (operand, name, level, run) =>
  operand.map((inner) => ({ text: `${name} ${wrapped(inner, level)}`, level, value: run(inner.value) }));

const trees = fc.letrec((tie) => ({
  number: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(["x", 3n], ["y", -7n], ["2", 2n]).map(([text, value]) => ({ text, value, level: 9 })),
    prefix(tie("number"), "-", 7, (a) => -a),
    binary(tie("number"), [
      ["+", 4, (a, b) => a + b],
      ["-", 4, (a, b) => a - b],
      ["*", 6, (a, b) => a * b],
    ]),
  ),
  boolean: fc.oneof(
    { maxDepth: 4 },
    binary(tie("number"), [
      ["<", 3, (a, b) => a < b],
      ["==", 3, (a, b) => a === b],
    ]),
    prefix(tie("boolean"), "not", 5, (a) => !a),
    binary(tie("boolean"), [
      ["or", 1, (a, b) => a || b],
      ["and", 2, (a, b) => a && b],
    ]),
  ),
}));

test("precedence agrees with the tree that the text was made from", () => {
  check(1000, fc.oneof(trees.number, trees.boolean), ({ text, value }) => {
    expect(written(text, { x: 3, y: -7 })).toBe(String(value));
  });
});

test("any JSON value survives being decoded and written", () => {
  check(500, fc.oneof(fc.jsonValue({ stringUnit: "binary" }), fc.string(), fc.string({ unit: "binary" })), (a) => {
    expect(JSON.stringify(evaluate("[a]", { a }))).toBe(JSON.stringify([a]));
  });
});

test("a float is written as JavaScript spells it", () => {
  const decimal = fc.tuple(fc.maxSafeInteger(), fc.integer({ min: 1, max: 16 }), fc.nat(9));
  const float = fc.oneof(
    fc.double({ noNaN: true, noDefaultInfinity: true }),
    decimal.map(([digits, count, decimals]) => (digits % 10 ** count) / 10 ** decimals),
  );
  check(3000, float, (a) => {
    expect(written("-a", { a })).toBe(String(-a));
  });
});

test("fields compare and join with constants as strings do", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "é", "😀", '"', "\n"), maxLength: 2 });
  check(500, text, text, (a, b) => {
    expect(evaluate(`a == ${JSON.stringify(b)}`, { a })).toBe(a === b);
    expect(evaluate(`a + ${JSON.stringify(b)} + (b + a)`, { a, b })).toBe(a + b + b + a);
  });
});

/** The action may succeed, but may throw nothing else. */
function expectOnly(type, action) {
  try {
    action();
  } catch (error) {
    expect(error).toBeInstanceOf(type);
  }
}

test("any text compiles or is an ExpressionError", () => {
  const tokens = `a 1 1.5 'x' " \\ ( ) [ ] { } , : ; ? ?. ?? . .. | + - ** < == ! not in and if else let = # $env map len nil`;
  const soup = fc.array(fc.constantFrom(...tokens.split(" ")), { maxLength: 8 }).map((parts) => parts.join(" "));
  check(5000, fc.oneof(soup, soup, fc.string({ unit: "binary" })), (text) =>
    expectOnly(ExpressionError, () => prepare(text)),
  );
});

test("any function, on any values, gives JSON or an EvaluationError", () => {
  const record = { n: -1, z: 0, f: 1.5, g: 1e308, s: "a,b", e: "", l: [2, "a", null, [1]], m: { a: 1 } };
  const operands = [...Object.keys(record), "none", "2 ** 70", "(g * g)", "(z / z)", "now()", "duration('1h')", "true"];
  const args = fc.array(fc.constantFrom(...operands), { minLength: 4, maxLength: 4 });
  const arity = ({ parameters }) => parameters.split(", ").filter(Boolean).length;
  const calls = [
    ...[...FUNCTIONS].map(
      ([name, definition]) =>
        (parts) =>
          `${name}(${parts.slice(0, arity(definition))})`,
    ),
    ...[...METHODS].map(
      ([name, definition]) =>
        (parts) =>
          `now().${name}(${parts.slice(0, arity(definition))})`,
    ),
    ..."+ - * / % ** .. < == in matches".split(" ").map((name) => (parts) => `(${parts[0]}) ${name} (${parts[1]})`),
  ];
  check(60, args, (parts) => {
    for (const call of calls) {
      // Reading a field keeps the call from being computed ahead.
      const text = call(parts.map((part) => `none ?? (${part})`));
      expectOnly(EvaluationError, () => evaluate(text, record));
    }
  });
});
