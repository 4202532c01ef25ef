import type { ByteWriter } from "../byte-writer.ts";
import { DecimalReader } from "../decimal-reader.ts";
import { Kind } from "../json-input.ts";
import { type Encode, Fit } from "./encoder.ts";

const decimal = new DecimalReader();

/** Turns a magnitude into its negative, in two's complement. */
function negate(limbs: Uint32Array): void {
  let carry = 1;
  for (let index = 0; index < limbs.length; index++) {
    limbs[index] = ~limbs[index] + carry;
    if (limbs[index] !== 0) carry = 0;
  }
}

function writeLimbs(limbs: Uint32Array, byteCount: number, out: ByteWriter): void {
  const at = out.reserve(byteCount + 3);
  for (let offset = 0; offset < byteCount; offset += 4) out.view.setUint32(at + offset, limbs[offset >> 2], true);
  out.length = at + byteCount;
}

export function integerEncoder(bits: number, signed: boolean): Encode {
  const digitsMax = String(1n << BigInt(bits)).length;
  const valueBits = signed ? bits - 1 : bits;
  // One limb to spare, so that an overflow shows.
  const limbs = new Uint32Array(Math.ceil(bits / 32) + 1);
  return (input, span, out) => {
    if (!decimal.read(input, span) || decimal.isFinerThan(0)) return Fit.WrongKind;
    const negative = decimal.negative && decimal.digitCount > 0;
    if (decimal.wholeDigits(0) > digitsMax || (negative && !signed)) return Fit.OutOfRange;
    decimal.toLimbs(0, limbs);
    if (negative) negate(limbs);
    // In range, every bit above the value's own repeats the sign.
    const sign = negative ? -1 : 0;
    let overflow = (limbs[valueBits >> 5] ^ sign) >>> (valueBits & 31);
    for (let index = (valueBits >> 5) + 1; index < limbs.length; index++) overflow |= limbs[index] ^ sign;
    if (overflow !== 0) return Fit.OutOfRange;
    writeLimbs(limbs, bits >> 3, out);
    return Fit.Exact;
  };
}

export function decimalEncoder(precision: number, scale: number, byteCount: number): Encode {
  const limbs = new Uint32Array(Math.max(2, byteCount / 4));
  return (input, span, out) => {
    if (!decimal.read(input, span)) return Fit.WrongKind;
    if (decimal.wholeDigits(scale) > precision) return Fit.OutOfRange;
    decimal.toLimbs(scale, limbs);
    if (decimal.negative) negate(limbs);
    writeLimbs(limbs, byteCount, out);
    return decimal.isFinerThan(scale) ? Fit.Coarsened : Fit.Exact;
  };
}

const NON_FINITE = new Map([
  ["NaN", Number.NaN],
  ["Infinity", Number.POSITIVE_INFINITY],
  ["-Infinity", Number.NEGATIVE_INFINITY],
]);

/** Rounding to the nearest float is what choosing a float column asks for, so it counts as exact. */
export function floatEncoder(bits: number): Encode {
  return (input, span, out) => {
    let value: number | undefined;
    if (decimal.read(input, span)) {
      value = bits === 32 ? Math.fround(decimal.toNumber()) : decimal.toNumber();
      if (!Number.isFinite(value)) return Fit.OutOfRange;
    } else if (span.kind === Kind.String) value = NON_FINITE.get(input.text(span));
    if (value === undefined) return Fit.WrongKind;
    const at = out.claim(bits >> 3);
    if (bits === 32) out.view.setFloat32(at, value, true);
    else out.view.setFloat64(at, value, true);
    return Fit.Exact;
  };
}

export const encodeBool: Encode = (_input, span, out) => {
  if (span.kind !== Kind.True && span.kind !== Kind.False) return Fit.WrongKind;
  out.byte(span.kind - Kind.False);
  return Fit.Exact;
};
