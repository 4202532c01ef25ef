import { integer } from "../numbers.ts";
import { add } from "../operators.ts";
import { asCount, asInteger, asNumeric, compare, type Value } from "../values.ts";
import { flatten, itself, sortBy } from "./collections.ts";
import { gives } from "./definition.ts";

/** Enough to pass the limit of an integer's digits, or to shift all of them out. */
const SHIFT_MAX = 400;

const rounding = (round: (value: number) => number) =>
  gives("number", (value) => (typeof value === "bigint" ? value : round(Number(asNumeric(value)))));

const extreme = (sign: number) =>
  gives("values...", (...args) => {
    const all = flatten(args);
    return all.reduce((best, value) => (sign * compare(value, best) > 0 ? value : best), all[0] ?? null);
  });

const mean = (values: Value[]) => (values.length ? Number(values.reduce((a, b) => add(a, b), 0)) / values.length : 0);

function median(values: Value[]): Value {
  const sorted = sortBy(values.map(asNumeric), itself);
  const middle = sorted.length >> 1;
  return sorted.length % 2 ? sorted[middle] : mean(sorted.slice(middle - 1, middle + 1));
}

const bits = (value: Value) => BigInt(asInteger(value));
const bitwise = (run: (a: bigint, b: bigint) => bigint) => gives("a, b", (a, b) => integer(run(bits(a), bits(b))));
const shift = (run: (value: bigint, count: bigint) => bigint) =>
  gives("number, count", (value, count) => integer(run(bits(value), BigInt(Math.min(asCount(count), SHIFT_MAX)))));

export const MATH_FUNCTIONS = {
  abs: gives("number", (value) => (asNumeric(value) < 0 ? -asNumeric(value) : value)),
  ceil: rounding(Math.ceil),
  floor: rounding(Math.floor),
  round: rounding((value) => Math.sign(value) * Math.round(Math.abs(value))),
  max: extreme(1),
  min: extreme(-1),
  mean: gives("values...", (...args) => mean(flatten(args))),
  median: gives("values...", (...args) => median(flatten(args))),
  bitand: bitwise((a, b) => a & b),
  bitor: bitwise((a, b) => a | b),
  bitxor: bitwise((a, b) => a ^ b),
  bitnand: bitwise((a, b) => a & ~b),
  bitnot: gives("number", (value) => integer(~bits(value))),
  bitshl: shift((value, count) => value << count),
  bitshr: shift((value, count) => value >> count),
  bitushr: shift((value, count) => BigInt.asUintN(64, value) >> count),
};
