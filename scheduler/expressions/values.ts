import { fail } from "./errors.ts";
import { descend, spendOnText } from "./limits.ts";
import { Duration, Time, Zone } from "./time.ts";

/** An integer is a number while that is exact, and a bigint only past that. */
export type Numeric = number | bigint;
/** Values are never changed once made, so constants and decoded fields can be shared. */
export type Value = null | boolean | Numeric | string | Value[] | ValueMap | Time | Duration | Zone;
export type ValueMap = Map<string, Value>;
export type Evaluate = () => Value;

export const isNumeric = (value: Value): value is Numeric => typeof value === "number" || typeof value === "bigint";
export const isInteger = (value: Value): value is Numeric => typeof value === "bigint" || Number.isSafeInteger(value);

export function kindOf(value: Value): string {
  if (value === null) return "nil";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "string") return "string";
  if (isNumeric(value)) return isInteger(value) ? "int" : "float";
  if (Array.isArray(value)) return "array";
  return value instanceof Map ? "map" : value.kind;
}

export const expected = (wanted: string, value: Value): never => fail(`expected ${wanted}, not ${kindOf(value)}`);

export const asBoolean = (value: Value) => (typeof value === "boolean" ? value : expected("true or false", value));
export const asString = (value: Value) => (typeof value === "string" ? value : expected("a string", value));
export const asNumeric = (value: Value) => (isNumeric(value) ? value : expected("a number", value));
export const asInteger = (value: Value) => (isInteger(value) ? value : expected("a whole number", value));
export const asIndex = (value: Value) => Number(asInteger(value));
export const asCount = (value: Value) => (asIndex(value) >= 0 ? asIndex(value) : fail("a count is negative"));
export const asList = (value: Value) => (Array.isArray(value) ? value : expected("an array", value));
export const asMap = (value: Value) => (value instanceof Map ? value : expected("a map", value));
export const asTime = (value: Value) => (value instanceof Time ? value : expected("a time", value));
export const asDuration = (value: Value) => (value instanceof Duration ? value : expected("a duration", value));
export const asZone = (value: Value) => (value instanceof Zone ? value : Zone.named(asString(value)));

/** JSON's keys are strings, so other scalars are spelled out. */
export function asKey(value: Value): string {
  if (typeof value === "object" && value !== null) return expected("a key", value);
  const key = String(value);
  spendOnText(key.length);
  return key;
}

/** Values of different kinds are unequal, which is no error. */
export function equals(a: Value, b: Value, depth = 0): boolean {
  if (typeof a === "string") spendOnText(a.length);
  if (a === b) return true;
  if (typeof a !== "object") return typeof a !== typeof b && isNumeric(a) && isNumeric(b) && a <= b && a >= b;
  if (Array.isArray(a)) {
    if (!Array.isArray(b) || a.length !== b.length) return false;
    const inside = descend(depth, a.length);
    return a.every((item, index) => equals(item, b[index], inside));
  }
  if (a instanceof Map) {
    if (!(b instanceof Map) || a.size !== b.size) return false;
    const inside = descend(depth, a.size);
    return [...a].every(([key, item]) => b.has(asKey(key)) && equals(item, b.get(key) ?? null, inside));
  }
  if (a instanceof Zone) return b instanceof Zone && a.name === b.name;
  return areTimesAlike(a, b) && compare(a, b) === 0;
}

const areTimesAlike = (a: Value, b: Value) =>
  (a instanceof Time && b instanceof Time) || (a instanceof Duration && b instanceof Duration);

const order = <T extends Numeric | string>(a: T, b: T) => (a < b ? -1 : a > b ? 1 : a >= b ? 0 : Number.NaN);

/** Negative if `a` comes first. NaN has no place in the order, and gives NaN. */
export function compare(a: Value, b: Value): number {
  if (isNumeric(a) && isNumeric(b)) return order(a, b);
  if (typeof a === "string" && typeof b === "string") {
    spendOnText(Math.min(a.length, b.length));
    return order(a, b);
  }
  if (areTimesAlike(a, b)) return order((a as Time | Duration).ns, (b as Time | Duration).ns);
  return fail(`cannot compare ${kindOf(a)} with ${kindOf(b)}`);
}
