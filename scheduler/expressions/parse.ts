import { ExpressionError } from "./errors.ts";
import * as grammar from "./grammar.js";
import { Limit } from "./limits.ts";
import { parseNumber } from "./numbers.ts";
import { arrange, checkNesting } from "./precedence.ts";
import type { Node } from "./tree.ts";

/** Habits from other languages, by the text at which parsing stops. */
const HINTS: [RegExp, string][] = [
  [/^=~/, 'Write "matches".'],
  [/^=>/, "Name the item #, as in filter(items, # > 0)."],
  [/^=/, 'Write "==" to compare.'],
  [/^(<>|!==)/, 'Write "!=".'],
  [/^(AND|And)\b|^&/, 'Write "and".'],
  [/^(OR|Or)\b/, 'Write "or".'],
  [/^is\s+not\b/i, 'Write "!= nil".'],
  [/^is\b/i, 'Write "== nil".'],
  [/^(not\s+)?i?like\b/i, 'Write "contains", "startsWith", "endsWith" or "matches".'],
  [/^(not\s+)?between\b/i, "Write low <= x <= high."],
  [/^(not\s+)?in\b/i, "Write x in [1, 2] or x not in [1, 2]."],
  [/^starts_?with\b/i, 'Write a startsWith "b".'],
  [/^ends_?with\b/i, 'Write a endsWith "b".'],
  [/^(contains|matches)\b/i, 'Write a contains "b" or a matches "b".'],
  [/^[“”‘’]/, "Use straight quotes."],
  [/^@/, 'Write $env["@name"] for a field with such a name.'],
];
/** The same, by the text before. */
const HINTS_BEFORE: [RegExp, string][] = [
  [/\b(NOT|Not)\s*$/, 'Write "not".'],
  [/\bin\s*\([^()]*$/, "Write a list in square brackets: x in [1, 2]."],
  [/^\s*case\s+$/i, "Write condition ? a : b."],
  [/[^|]\|\s*\w*\s*$/, 'Write "or", or a call after the pipe: name | upper().'],
];
const PUNCTUATION = [")", "]", "}", ",", ":", ";", "else"];

function refuse(problem: string, position: number, suggestion: string): never {
  throw new ExpressionError(problem, position, suggestion);
}

function number(digits: string, position: number): number | bigint {
  const value = digits.length <= Limit.IntegerDigits ? parseNumber(digits) : Number.NaN;
  if (Number.isFinite(Number(value))) return value;
  return refuse("The number is too large", position, `Use at most ${Limit.IntegerDigits} digits.`);
}

function describeExpected(expected: grammar.Expectation[]): string {
  const names = new Set(expected.map(({ text, description }) => text ?? description));
  if (names.has("a number")) return "a value";
  const wanted = [
    ...["an operator", "a name"].filter((name) => names.has(name)),
    ...PUNCTUATION.filter((mark) => names.has(mark)).map((mark) => `"${mark}"`),
  ];
  return wanted.join(" or ") || "something else";
}

function explain(text: string, { location, expected }: grammar.SyntaxError): never {
  const position = location.start.offset;
  const rest = text.slice(position);
  if (/^(["'`])(?!.*\1)/s.test(rest)) refuse("The string is not closed", position, `End it with ${rest[0]}.`);
  const [found] = /^([\p{L}\p{N}_]{1,40}|[=!<>~]{1,3}|.)/su.exec(rest) ?? [];
  const hint =
    HINTS.find(([pattern]) => pattern.test(rest)) ??
    HINTS_BEFORE.find(([pattern]) => pattern.test(text.slice(0, position)));
  const problem = found ? `Unexpected ${JSON.stringify(found)}` : "The expression ends early";
  return refuse(problem, position, hint?.[1] ?? `Expected ${describeExpected(expected)}.`);
}

export function parse(text: string): Node {
  if (text.length > Limit.TextLength) {
    refuse("The expression is too long", Limit.TextLength, `Use at most ${Limit.TextLength} characters.`);
  }
  try {
    return grammar.parse(text, { arrange, number, checkNesting, refuse });
  } catch (error) {
    if (error instanceof grammar.SyntaxError) explain(text, error);
    throw error;
  }
}
