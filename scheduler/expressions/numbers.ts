import { fail } from "./errors.ts";
import { Limit, spend } from "./limits.ts";
import { isInteger, type Numeric } from "./values.ts";

const INTEGER_END = 10n ** BigInt(Limit.IntegerDigits);
const tooLarge = () => fail(`an integer has more than ${Limit.IntegerDigits} digits`);

export const isSafe = (value: number) => Math.abs(value) <= Number.MAX_SAFE_INTEGER;

/** The one form that each integer has. */
export function integer(value: bigint): Numeric {
  const near = Number(value);
  if (isSafe(near)) return near;
  spend(4);
  return value < INTEGER_END && value > -INTEGER_END ? value : tooLarge();
}

/** Makes an integer of a float, cutting toward zero. */
export function truncate(value: Numeric): Numeric {
  if (typeof value === "bigint") return value;
  if (isSafe(value)) return Math.trunc(value);
  return Number.isFinite(value) ? integer(BigInt(value)) : fail("a number is not finite");
}

/** For text that is known to spell a number. */
export function parseNumber(text: string): Numeric {
  const near = Number(text);
  if (isSafe(near)) return near;
  const [, digits] = /^([+-]?\d+|0[xob]\w+)(?:\.0*)?$/i.exec(text) ?? [];
  if (!digits) return near;
  return Number.isFinite(near) ? integer(BigInt(digits)) : tooLarge();
}

export const numberIn = (text: string): Numeric | undefined =>
  /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? parseNumber(text) : undefined;

export function modulo(a: Numeric, b: Numeric): Numeric {
  if (b === 0) fail("division by zero");
  if (typeof a === "number" && typeof b === "number") return a % b;
  return integer(BigInt(a) % BigInt(b));
}

/** Exact while the result is an integer within the limit, and a float otherwise. */
export function power(a: Numeric, b: Numeric): Numeric {
  const near = Number(a) ** Number(b);
  const isExact = isInteger(a) && isInteger(b) && b >= 0 && Math.abs(near) < Number(INTEGER_END);
  return isExact ? integer(BigInt(a) ** BigInt(b)) : near;
}
