import type { ByteWriter } from "../byte-writer.ts";
import { type Decimal, Digits } from "../decimal.ts";
import { Kind } from "../json-input.ts";
import { type Encode, Fit } from "./encoder.ts";

/** Writes whole numbers of one width in two's complement. */
class IntegerWriter {
  private readonly valueBits: number;
  private readonly min: number;
  private readonly end: number;
  private readonly digitsMax: number;
  /** One to spare, so that an overflow shows. */
  private readonly limbs: Uint32Array;

  constructor(
    private readonly byteCount: number,
    signed: boolean,
  ) {
    this.valueBits = byteCount * 8 - Number(signed);
    this.end = 2 ** this.valueBits;
    this.min = signed ? -this.end : 0;
    this.digitsMax = String(BigInt(this.end)).length;
    this.limbs = new Uint32Array(Math.ceil(byteCount / 4) + 1);
  }

  /** Writes `decimal` x 10^scale, cut toward zero. Returns false if that is out of range. */
  write(decimal: Decimal, scale: number, out: ByteWriter): boolean {
    const digits = decimal.wholeDigits(scale);
    if (digits > Digits.Exact) return digits <= this.digitsMax && this.writeLong(decimal, scale, out);
    const magnitude = decimal.leading(digits);
    const value = decimal.negative ? -magnitude : magnitude;
    if (value < this.min || value >= this.end) return false;
    const end = out.length + this.byteCount;
    out.int64(value);
    while (out.length < end) out.int32(value < 0 ? -1 : 0);
    out.length = end;
    return true;
  }

  private writeLong(decimal: Decimal, scale: number, out: ByteWriter): boolean {
    const { limbs, valueBits } = this;
    if (decimal.negative && this.min === 0) return false;
    decimal.toLimbs(scale, limbs);
    const sign = decimal.negative ? -1 : 0;
    for (let index = 0, carry = 1; sign !== 0 && index < limbs.length; index++) {
      limbs[index] = ~limbs[index] + carry;
      if (limbs[index] !== 0) carry = 0;
    }
    // In range, every bit above the value's own repeats the sign.
    let overflow = (limbs[valueBits >> 5] ^ sign) >>> (valueBits & 31);
    for (let index = (valueBits >> 5) + 1; index < limbs.length; index++) overflow |= limbs[index] ^ sign;
    for (let index = 0; index < limbs.length - 1; index++) out.int32(limbs[index] | 0);
    return overflow === 0;
  }
}

export function integerEncoder(byteCount: number, signed: boolean): Encode {
  const writer = new IntegerWriter(byteCount, signed);
  return (input, span, out) => {
    const decimal = input.number(span);
    if (decimal === undefined || decimal.isFinerThan(0)) return Fit.WrongKind;
    return writer.write(decimal, 0, out) ? Fit.Exact : Fit.OutOfRange;
  };
}

export function decimalEncoder(precision: number, scale: number, byteCount: number): Encode {
  const writer = new IntegerWriter(byteCount, true);
  return (input, span, out) => {
    const decimal = input.number(span);
    if (decimal === undefined) return Fit.WrongKind;
    if (decimal.wholeDigits(scale) > precision) return Fit.OutOfRange;
    writer.write(decimal, scale, out);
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
    const decimal = input.number(span);
    if (decimal) {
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
