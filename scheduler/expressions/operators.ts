import { fail } from "./errors.ts";
import { spend, spendOnText } from "./limits.ts";
import { integer, isSafe, modulo, power, truncate } from "./numbers.ts";
import { Duration, Time } from "./time.ts";
import {
  asBoolean,
  asIndex,
  asInteger,
  asKey,
  asNumeric,
  asString,
  compare,
  type Evaluate,
  equals,
  expected,
  isInteger,
  isNumeric,
  kindOf,
  type Value,
} from "./values.ts";

const mismatch = (operator: string, a: Value, b: Value) =>
  fail(`cannot apply "${operator}" to ${kindOf(a)} and ${kindOf(b)}`);

export function add(a: Value, b: Value): Value {
  if (typeof a === "number" && typeof b === "number" && isSafe(a + b)) return a + b;
  if (typeof a === "string" && typeof b === "string") {
    spendOnText(a.length + b.length);
    return a + b;
  }
  if (isInteger(a) && isInteger(b)) return integer(BigInt(a) + BigInt(b));
  if (isNumeric(a) && isNumeric(b)) return Number(a) + Number(b);
  if (a instanceof Time && b instanceof Duration) return new Time(a.ns + b.ns, a.zone);
  if (a instanceof Duration && b instanceof Time) return add(b, a);
  if (a instanceof Duration && b instanceof Duration) return new Duration(a.ns + b.ns);
  return mismatch("+", a, b);
}

export function subtract(a: Value, b: Value): Value {
  if (isNumeric(a) && isNumeric(b)) return add(a, -b);
  if ((a instanceof Time || a instanceof Duration) && b instanceof Duration) return add(a, negate(b));
  if (a instanceof Time && b instanceof Time) return new Duration(a.ns - b.ns);
  return mismatch("-", a, b);
}

function multiply(a: Value, b: Value): Value {
  if (typeof a === "number" && typeof b === "number" && isSafe(a * b)) return a * b;
  if (isInteger(a) && isInteger(b)) return integer(BigInt(a) * BigInt(b));
  if (isNumeric(a) && isNumeric(b)) return Number(a) * Number(b);
  if (a instanceof Duration && isNumeric(b)) {
    return new Duration(isInteger(b) ? a.ns * BigInt(b) : BigInt(truncate(Number(a.ns) * Number(b))));
  }
  return isNumeric(a) && b instanceof Duration ? multiply(b, a) : mismatch("*", a, b);
}

const divide = (a: Value, b: Value) => (isNumeric(a) && isNumeric(b) ? Number(a) / Number(b) : mismatch("/", a, b));
const isWhole = (value: Value): value is number | bigint => typeof value === "bigint" || Number.isInteger(value);
const remainder = (a: Value, b: Value) => (isWhole(a) && isWhole(b) ? modulo(a, b) : mismatch("%", a, b));
const raise = (a: Value, b: Value) => (isNumeric(a) && isNumeric(b) ? power(a, b) : mismatch("**", a, b));
const negate = (value: Value) => (value instanceof Duration ? new Duration(-value.ns) : -asNumeric(value));

function range(from: Value, to: Value): Value[] {
  const length = Math.max(0, Number(subtract(asInteger(to), asInteger(from))) + 1);
  spend(length);
  const items = [];
  for (let index = 0; index < length; index++) items.push(add(from, index));
  return items;
}

function isIn(item: Value, container: Value): boolean {
  if (container === null) return false;
  if (container instanceof Map) return item !== null && container.has(asKey(item));
  if (!Array.isArray(container)) return mismatch("in", item, container);
  spend(container.length);
  return container.some((other) => equals(item, other));
}

/** A search's worst case grows with both lengths. */
export function spendOnSearch(text: string, part: string): void {
  spendOnText(text.length * (1 + (part.length >> 6)));
}

/** Nil on either side gives false. */
export function textTest(test: (text: string, part: string) => boolean) {
  return (left: Evaluate, right: Evaluate): Evaluate =>
    () => {
      const a = left();
      const b = right();
      if (a === null || b === null) return false;
      spendOnSearch(asString(a), asString(b));
      return test(a as string, b as string);
    };
}

/** Each operator has a closure of its own, so that the engine can inline what it calls. */
export const BINARY: Record<string, (left: Evaluate, right: Evaluate) => Evaluate> = {
  or: (left, right) => () => asBoolean(left()) || asBoolean(right()),
  and: (left, right) => () => asBoolean(left()) && asBoolean(right()),
  "??": (left, right) => () => left() ?? right(),
  "==": (left, right) => () => equals(left(), right()),
  "!=": (left, right) => () => !equals(left(), right()),
  "<": (left, right) => () => compare(left(), right()) < 0,
  ">": (left, right) => () => compare(left(), right()) > 0,
  "<=": (left, right) => () => compare(left(), right()) <= 0,
  ">=": (left, right) => () => compare(left(), right()) >= 0,
  "+": (left, right) => () => add(left(), right()),
  "-": (left, right) => () => subtract(left(), right()),
  "*": (left, right) => () => multiply(left(), right()),
  "/": (left, right) => () => divide(left(), right()),
  "%": (left, right) => () => remainder(left(), right()),
  "**": (left, right) => () => raise(left(), right()),
  "..": (left, right) => () => range(left(), right()),
  in: (left, right) => () => isIn(left(), right()),
  contains: textTest((text, part) => text.includes(part)),
  startsWith: textTest((text, part) => text.startsWith(part)),
  endsWith: textTest((text, part) => text.endsWith(part)),
};

export const UNARY: Record<string, (operand: Evaluate) => Evaluate> = {
  not: (operand) => () => !asBoolean(operand()),
  "-": (operand) => () => negate(operand()),
  "+": (operand) => () => asNumeric(operand()),
};

/** `item in from..to`, without making the range. */
export function isInRange(item: Value, from: Value, to: Value): boolean {
  const [first, last] = [asInteger(from), asInteger(to)];
  return isWhole(item) && item >= first && item <= last;
}

export function member(container: Value, key: Value): Value {
  if (container instanceof Map) return container.get(asKey(key)) ?? null;
  if (container === null) return fail('cannot read a member of nil; "?." allows it');
  if (!Array.isArray(container) || typeof key === "string") return fail(`cannot read a member of ${kindOf(container)}`);
  const item = container.at(asIndex(key));
  return item === undefined ? fail("an index is out of range") : item;
}

/** Strings count code points, so that no character is cut in two. */
export function characters(text: string): string[] {
  spend(text.length);
  return [...text];
}

export function slice(whole: Value, from: Value, to: Value): Value {
  const [start, end] = [from === null ? 0 : asIndex(from), to === null ? undefined : asIndex(to)];
  if (typeof whole === "string") return characters(whole).slice(start, end).join("");
  if (!Array.isArray(whole)) return expected("an array or a string", whole);
  const part = whole.slice(start, end);
  spend(part.length);
  return part;
}
