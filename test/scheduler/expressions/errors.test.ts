import { expect, test } from "vitest";
import { ByteWriter } from "../../../dist/connector/engine/records/byte-writer.js";
import { EvaluationError, ExpressionError } from "../../../dist/scheduler/expressions/expression.js";
import { evaluate, prepare, thrownBy, written } from "./evaluate.ts";

test.each([
  ["a = 1", 2, 'Write "=="'],
  ["a === 1", 2, 'Write "=="'],
  ["a <> 1", 2, 'Write "!="'],
  ["a > 1 AND b", 6, 'Write "and"'],
  ["a OR b", 2, 'Write "or"'],
  ["NOT a", 4, 'Write "not"'],
  ["a IS NULL", 2, '"== nil"'],
  ["a is not null", 2, '"!= nil"'],
  ["a LIKE 'x%'", 2, '"contains"'],
  ["a not like 'x%'", 2, '"contains"'],
  ["a in (1, 2)", 7, "square brackets"],
  ["a == True", 5, "Write true"],
  ["a | b", 5, 'Write "or"'],
  ["if(a, b, c)", 0, "condition ? a : b"],
  ["a ?? 0 > 1", 7, "(a ?? b) > c"],
  ["", 0, "Expected a value"],
  ["a >", 3, "Expected a value"],
  ["(a", 2, '")"'],
  ["a ? b", 5, '":"'],
  ["a b", 2, "Expected an operator"],
  ["a == 'x", 5, "End it with '"],
  ["a matches '\\d'", 11, "backticks"],
  ["a matches '(?=x)'", 10, "lookaround"],
  ["uper(a) == b", 0, 'Did you mean "upper"?'],
  ["constructor(a)", 0, "Unknown function"],
  ["coalesce(a, b)", 0, "a ?? b"],
  ["contains(a, b)", 0, 'a contains "b"'],
  ["a.toLowerCase() == b", 1, "lower(text)"],
  ["now().year() > 1", 5, 'Did you mean "Year"?'],
  ["b == replace(a)", 5, "Write replace(text, old, new, limit?)"],
  ["now(1) > a", 0, "Too many arguments"],
  ["# > 1", 0, "predicate"],
  ["any(a, #acc)", 7, "Only reduce"],
  ["$env[a]", 0, "constant key"],
  ["@timestamp > 1", 0, "$env"],
  ["a > duration('1d')", 4, "h, m, s"],
  ["a + 1", 2, "Expected true or false"],
  ["upper(a)", 0, "Expected true or false"],
  ["a == 'x' or 'y'", 12, "Expected true or false"],
  [`a == ${"9".repeat(101)}`, 5, "100 digits"],
])("the filter %j is a mistake", (text, position, words) => {
  const error = thrownBy(() => prepare(text, { isFilter: true }));
  expect(error).toBeInstanceOf(ExpressionError);
  expect(error.message).toContain(words);
  expect(error.message).toContain(`at position ${position + 1}.`);
  expect(error.position).toBe(position);
});

const RECORD = `{"s":"secret(%","n":4711,"z":0,"l":[1],"m":{},"huge":${"4711".repeat(26)}}`;

test.each([
  ["s > n", "cannot compare string with int"],
  ["missing > 0", "cannot compare nil with int"],
  ["s + n", 'cannot apply "+" to string and int'],
  ["n % 1.5", 'cannot apply "%" to int and float'],
  ["n % z", "division by zero"],
  ["n / z", "not finite"],
  ["z / z", "not finite"],
  ["huge + 1", "more than 100 digits"],
  ["missing.a", "member of nil"],
  ["m?.a.b == 'x'", "member of nil"],
  ["s.a", "member of string"],
  ["l[n]", "out of range"],
  ["s ? 1 : 2", "expected true or false, not string"],
  ["n contains s", "expected a string, not int"],
  ["s in s", 'cannot apply "in"'],
  ["all(s, true)", "expected an array, not string"],
  ["int(s)", "int(): cannot make a number of this string"],
  ["date(s)", "not a date"],
  ["duration(s)", "expected a duration"],
  ["timezone(s)", "zone is unknown"],
  ["fromJSON(s)", "not JSON"],
  ["fromBase64(s)", "not Base64"],
  ["fromBase64(s == s ? '/9j/4A==' : '')", "not UTF-8"],
  ["parseQuery(s == s ? 'a=caf%E9' : '')", "not UTF-8"],
  ["date(s == s ? '2024-01-01T10:00:00+99:99' : '')", "date()"],
  ["urlDecode(s)", "bad % escape"],
  ["'a' matches s", "not valid RE2"],
  ["s.Year()", "Year(): expected a time, not string"],
  ["toDate(n ** 5)", "outside the years"],
])("%s fails on the record, without quoting it", (text, words) => {
  const expression = prepare(text).on(RECORD);
  const error = thrownBy(() => expression.write(new ByteWriter()));
  expect(error).toBeInstanceOf(EvaluationError);
  expect(error.message).toContain(words);
  expect(error.message).not.toMatch(/secret|4711/);
});

test("a filter that gives no boolean fails on that record only", () => {
  const filter = prepare("a", { isFilter: true });
  expect(() => filter.on({ a: 1 }).test()).toThrow(EvaluationError);
  expect(filter.on({ a: true }).test()).toBe(true);
});

test("a failed write leaves nothing behind", () => {
  const out = new ByteWriter().text("kept");
  expect(() => prepare("[1, 1 / z]").on(RECORD).write(out)).toThrow(EvaluationError);
  expect(out.written().toString()).toBe("kept");
});

test("what is not read is not decoded", () => {
  expect(evaluate("m.small == 1 or m.huge > 0", `{"m":{"small":1,"huge":${"9".repeat(200)}}}`)).toBe(true);
});

const nested = (open, inner, close, count) => open.repeat(count) + inner + close.repeat(count);

test.each([
  ["length", "1+".repeat(6000), "too long"],
  ["parentheses", nested("(", "1", ")", 4000), "nesting"],
  ["calls", nested("abs(", "1", ")", 1500), "nesting"],
  ["keys", nested("f({(", "1", ")})", 200), "nesting"],
  ["open blocks", nested("f({(", "1", "", 100), "ends early"],
  ["prefixes", `${"!".repeat(9000)}a`, "nesting"],
  ["sums", `${"a+".repeat(4000)}a`, "nesting"],
  ["powers", `${"a^".repeat(4000)}a`, "nesting"],
  ["members", `a${".a".repeat(4000)}`, "nesting"],
  ["chained comparisons", nested("(a<", "a", "<a)", 60), "Too many parts"],
  ["constants", "repeat('a', 1e12)", "steps"],
])("a text with too much of %s is refused", (_, text, words) => {
  const error = thrownBy(() => prepare(text));
  expect(error).toBeInstanceOf(ExpressionError);
  expect(error.message).toContain(words);
});

test.each([
  "1..n * n * n",
  "repeat(s, n * n)",
  "all(1..n, all(1..n, all(1..n, true)))",
  "reduce(1..n, #acc + #acc, s)",
  "reduce(1..n, concat(#acc, #acc), [1])",
  "reduce(1..n, #acc * #acc, 2)",
  "reduce(1..n, [#acc], 1)",
  "reduce(1..n / 1000, [#acc, #acc], 1)",
  "flatten(reduce(1..n / 1000, [#acc, #acc], 1))",
  "reduce(1..n / 1000, [#acc, #acc], 1) == reduce(1..100, [#acc, #acc], 1)",
  "reduce(1..n, toJSON(#acc), s)",
  "n ** n ** n",
  "bitshl(n, n * n)",
  "replace(s, 'a', s)",
  "join(1..n, s)",
  "map(1..n, s)",
  "map(1..n, split(s, ''))",
  "map(1..n, s contains 'ab')",
  "lastIndexOf(s, s[:50000] + 'b')",
  "uniq(map(1..n, [#]))",
  "map(1..n, sort(1..n))",
  "s matches '(a?){1000}(a?){1000}b'",
  "map(1..n, s matches '(a|aa)+b')",
  "map(1..n, 'a' matches '(?i)[b-\\\\x{10ffff}]' + string(#))",
  "map(1..n, 'a' matches repeat('\\\\pL{1000}', 100) + string(#))",
  "map(1..n, now().In('Asia/Tokyo').Hour())",
  "now().In('Asia/Tokyo').Format(repeat('Z07', n))",
  "map(1..n, date('Mon, 02 Jan 2006 15:04:05 GMT' + s[:0]))",
  "now().AddDate(n * n, 0, 0)",
  "fromJSON(repeat('[', n))",
])("%s ends in an error", (text) => {
  expect(() => written(text, { n: 100_000, s: "a".repeat(100_000) })).toThrow(EvaluationError);
});

test("a pattern that makes other engines backtrack gives its answer", () => {
  expect(evaluate("s matches '^(a+)+$'", { s: `${"a".repeat(10_000)}!` })).toBe(false);
});

test("a large record fits the budget", () => {
  const items = Array.from({ length: 20_000 }, (_, price) => ({ price }));
  expect(evaluate("count(0..len(items) - 1, items[#].price < len(items) / 2)", { items })).toBe(10_000);
});
