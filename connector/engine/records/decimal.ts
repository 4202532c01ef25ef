import type { ByteWriter } from "./byte-writer.ts";
import { Bit, Char } from "./chars.ts";

/** How many digits a double always holds exactly. */
export const enum Digits {
  Exact = 15,
  /** The most that it takes to tell any two doubles apart. */
  Double = 17,
}
const EXPONENT_MAX = 1e8;
export const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/** What rounding takes from `a * b`, exactly: halves of 26 bits multiply with no rounding (Dekker's product). */
export function productError(a: number, b: number): number {
  const aHigh = a * (2 ** 27 + 1) - (a * (2 ** 27 + 1) - a);
  const bHigh = b * (2 ** 27 + 1) - (b * (2 ** 27 + 1) - b);
  return aHigh * bHigh - a * b + aHigh * (b - bHigh) + (a - aHigh) * bHigh + (a - aHigh) * (b - bHigh);
}

/** A number as written, with no digit rounded: its value is its digits x 10^`exponent`. */
export class Decimal {
  negative = false;
  /** How many digits there are, from the first that is not zero. None for zero. */
  digitCount = 0;
  exponent = 0;
  /** The first 15 of those digits. The rest are read from the input when they are needed. */
  private head = 0.5;
  private view: DataView = new DataView(new ArrayBuffer(0));
  private digitsEnd = 0;
  private dot = 0;

  /** Reads `-12.5e3` and the like, leading zeros included. Returns its end, or -1 if a digit is missing. */
  parse(view: DataView, start: number, limit: number): number {
    const negative = start < limit && view.getUint8(start) === Char.Minus;
    const first = negative ? start + 1 : start;
    let position = first;
    let dot = -1;
    let head = 0;
    let count = 0;
    let byte = 0;
    // Four digits at a time, while they all count.
    for (; position + 4 < limit && count <= Digits.Exact - 4; position += 4, count += 4) {
      const digits = view.getInt32(position, true) ^ 0x30303030;
      if (((digits | (digits + 0x06060606)) & 0xf0f0f0f0) !== 0 || (count | (digits & 0xff)) === 0) break;
      const pairs = (Math.imul(digits, 10) + (digits >> 8)) & 0x00ff00ff;
      head = head * 10_000 + ((pairs & 0xff) * 100 + (pairs >> 16));
    }
    for (; position < limit; position++) {
      byte = view.getUint8(position);
      const digit = byte ^ Char.Zero;
      if (digit <= 9) {
        if (count < Digits.Exact) head = head * 10 + digit;
        if ((count | digit) !== 0) count++;
      } else if (byte === Char.Dot && dot < 0) dot = position;
      else break;
    }
    if (position === first || dot === first || dot === position - 1) return -1;
    if (this.view !== view) this.view = view;
    this.negative = negative;
    this.head = head;
    this.digitCount = count;
    this.dot = dot;
    this.digitsEnd = position;
    this.exponent = dot < 0 ? 0 : dot + 1 - position;
    return (byte | Bit.LowerCase) === Char.LowerE ? this.parseExponent(view, position + 1, limit) : position;
  }

  /** Takes a value with no digits, which only `toNumber` can give back. */
  setDouble(value: number): void {
    this.negative = value < 0;
    this.head = Math.abs(value);
    this.digitCount = 0;
    this.exponent = 0;
  }

  private parseExponent(view: DataView, start: number, limit: number): number {
    const sign = start < limit ? view.getUint8(start) : 0;
    const first = sign === Char.Minus || sign === Char.Plus ? start + 1 : start;
    let position = first;
    let exponent = 0;
    for (; position < limit && (view.getUint8(position) ^ Char.Zero) <= 9; position++) {
      exponent = Math.min(EXPONENT_MAX, exponent * 10 + (view.getUint8(position) ^ Char.Zero));
    }
    this.exponent = (sign === Char.Minus ? this.exponent - exponent : this.exponent + exponent) | 0;
    return position === first ? -1 : position;
  }

  private digitAt(index: number): number {
    if (index >= this.digitCount) return 0;
    const position = this.digitsEnd - this.digitCount + index;
    return this.view.getUint8(position <= this.dot ? position - 1 : position) - Char.Zero;
  }

  /** How many digits the value has before the point, once multiplied by 10^scale. */
  wholeDigits(scale: number): number {
    const digits = this.digitCount + this.exponent + scale;
    return this.digitCount === 0 || digits < 0 ? 0 : digits;
  }

  /** Whether anything but zeros lies past `scale` decimals. */
  isFinerThan(scale: number): boolean {
    if (this.exponent + scale >= 0) return false;
    for (let index = this.wholeDigits(scale); index < this.digitCount; index++) {
      if (this.digitAt(index) !== 0) return true;
    }
    return false;
  }

  /** The whole number that the first `count` digits make, up to 15 of them. */
  leading(count: number): number {
    const shift = count - Math.min(this.digitCount, Digits.Exact);
    if (shift === 0) return this.head;
    return shift > 0 ? this.head * POWERS_OF_TEN[shift] : Math.floor(this.head / POWERS_OF_TEN[-shift]);
  }

  /** Fills `limbs`, least first, with the magnitude x 10^scale, cut toward zero. They must be able to hold it. */
  toLimbs(scale: number, limbs: Uint32Array): void {
    const wanted = this.wholeDigits(scale);
    let taken = Math.min(wanted, Digits.Exact);
    const value = this.leading(taken);
    limbs[0] = value >>> 0;
    limbs[1] = value / 2 ** 32;
    for (let index = 2; index < limbs.length; index++) limbs[index] = 0;
    // Six digits at a time keeps each product below 2^53.
    while (taken < wanted) {
      const step = Math.min(6, wanted - taken);
      let carry = 0;
      for (const stop = taken + step; taken < stop; taken++) carry = carry * 10 + this.digitAt(taken);
      for (let index = 0; index < limbs.length; index++) {
        const product = limbs[index] * POWERS_OF_TEN[step] + carry;
        limbs[index] = product >>> 0;
        carry = Math.floor(product / 2 ** 32);
      }
    }
  }

  /**
   * The magnitude of a fraction of 16 or 17 digits, if it is plainly a double that was printed with so many, and otherwise
   * zero. Such numbers are common, and reading them through a string is much slower.
   */
  asPrintedDouble(): number {
    const { head, exponent, digitCount } = this;
    if (digitCount <= Digits.Exact || digitCount > Digits.Double || exponent >= 0 || exponent < -22) return 0;
    const shift = POWERS_OF_TEN[digitCount - Digits.Exact];
    const tail = digitCount === Digits.Double ? this.digitAt(15) * 10 + this.digitAt(16) : this.digitAt(15);
    const divisor = POWERS_OF_TEN[-exponent];
    const rough = (head * shift) / divisor;
    const rest = head * shift - rough * divisor + (productError(head, shift) + tail) - productError(rough, divisor);
    const value = rough + (rest / divisor) * (1 + 2 ** -30);
    const isNearest = value === rough + (rest / divisor) * (1 - 2 ** -30);
    return isNearest && Math.abs(rest - (value - rough) * divisor) < 0.4999 ? value : 0;
  }

  private readLong(): number {
    let digits = String(this.head);
    for (let index = Digits.Exact; index < this.digitCount; index++) digits += this.digitAt(index);
    return Number(`${digits}e${this.exponent}`);
  }

  /** The nearest double. */
  toNumber(): number {
    const { head, exponent, digitCount } = this;
    let magnitude = head;
    if (digitCount > Digits.Exact || exponent < -22 || exponent > 22) {
      magnitude = this.asPrintedDouble() || this.readLong();
    } else if (exponent !== 0) {
      // Both operands are exact, so the one rounding is the right one.
      magnitude = exponent < 0 ? head / POWERS_OF_TEN[-exponent] : head * POWERS_OF_TEN[exponent];
    }
    return this.negative ? -magnitude : magnitude;
  }

  /** Writes one spelling for each value: 1, 1.0 and 10e-1 all give "1". */
  writeCanonical(out: ByteWriter): void {
    let count = this.digitCount;
    if (count === 0) {
      out.byte(Char.Zero);
      return;
    }
    const point = count + this.exponent;
    const isPlain = Math.abs(point) <= 80;
    if (this.negative) out.byte(Char.Minus);
    if (isPlain && this.exponent === 0 && this.dot < 0) {
      out.copy(this.view, this.digitsEnd - count, this.digitsEnd);
      return;
    }
    while (this.digitAt(count - 1) === 0) count--;
    if (isPlain && point <= 0) out.text(`0.${"0".repeat(-point)}`);
    const last = isPlain ? Math.max(count, point) : count;
    for (let index = 0; index < last; index++) {
      if (isPlain && index === point && point > 0) out.byte(Char.Dot);
      out.byte(Char.Zero + this.digitAt(index));
    }
    if (!isPlain) out.text(`e${point - count}`);
  }
}
