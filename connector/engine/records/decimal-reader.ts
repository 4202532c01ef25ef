import type { ByteWriter } from "./byte-writer.ts";
import { Char } from "./chars.ts";
import { type JsonInput, Kind, type Span } from "./json-input.ts";

/** How many digits a double always holds exactly. */
const EXACT_DIGITS = 15;
const EXPONENT_MAX = 1e9;
export const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, exponent) => Number(`1e${exponent}`));

/** Reads a JSON number, or a string that holds one, without rounding: its value is `digits` x 10^`exponent`. */
export class DecimalReader {
  negative = false;
  /** How many digits there are, from the first that is not zero. None for zero. */
  digitCount = 0;
  exponent = 0;
  /** The first 15 of those digits. */
  private head = 0;
  private bytes: Buffer = Buffer.alloc(0);
  private digitsStart = 0;
  private digitsEnd = 0;
  private dot = 0;

  /** Returns false if the value is not a number. */
  read(input: JsonInput, span: Span): boolean {
    if (span.kind === Kind.Number) return this.parse(input.bytes, span.start, span.end);
    if (span.kind !== Kind.String) return false;
    if (span.plain) return this.parse(input.bytes, span.start + 1, span.end - 1);
    const unescaped = Buffer.from(input.text(span));
    return this.parse(unescaped, 0, unescaped.length);
  }

  private parse(bytes: Buffer, start: number, end: number): boolean {
    this.negative = bytes[start] === Char.Minus;
    const first = this.negative || bytes[start] === Char.Plus ? start + 1 : start;
    let position = first;
    let dot = -1;
    let head = 0;
    let count = 0;
    for (; position < end; position++) {
      const digit = bytes[position] ^ Char.Zero;
      if (digit <= 9) {
        if (count < EXACT_DIGITS) head = head * 10 + digit;
        if (head !== 0) count++;
      } else if (bytes[position] === Char.Dot && dot < 0) dot = position;
      else break;
    }
    if (position - first === (dot < 0 ? 0 : 1)) return false;
    this.bytes = bytes;
    this.head = head;
    this.digitCount = count;
    this.dot = dot;
    this.digitsEnd = position;
    this.digitsStart = position - count - (dot >= position - count ? 1 : 0);
    this.exponent = dot < 0 ? 0 : dot + 1 - position;
    return position === end || this.parseExponent(bytes.toString("latin1", position, end));
  }

  private parseExponent(text: string): boolean {
    if (!/^[eE][+-]?\d+$/.test(text)) return false;
    this.exponent += Math.max(-EXPONENT_MAX, Math.min(EXPONENT_MAX, Number(text.slice(1))));
    return true;
  }

  private digitAt(index: number): number {
    if (index >= this.digitCount) return 0;
    const position = this.digitsStart + index;
    return this.bytes[this.dot >= this.digitsStart && position >= this.dot ? position + 1 : position] - Char.Zero;
  }

  /** How many digits the value has before the point, once multiplied by 10^scale. */
  wholeDigits(scale: number): number {
    return this.digitCount === 0 ? 0 : Math.max(0, this.digitCount + this.exponent + scale);
  }

  /** Whether anything but zeros lies past `scale` decimals. */
  isFinerThan(scale: number): boolean {
    for (let index = this.wholeDigits(scale); index < this.digitCount; index++) {
      if (this.digitAt(index) !== 0) return true;
    }
    return false;
  }

  /** Fills `limbs`, least first, with the magnitude x 10^scale, cut toward zero. They must be able to hold it. */
  toLimbs(scale: number, limbs: Uint32Array): void {
    const wanted = this.wholeDigits(scale);
    const inHead = Math.min(this.digitCount, EXACT_DIGITS);
    let taken = Math.min(wanted, EXACT_DIGITS);
    const value =
      taken >= inHead
        ? this.head * POWERS_OF_TEN[taken - inHead]
        : Math.floor(this.head / POWERS_OF_TEN[inHead - taken]);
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

  /** The nearest double. */
  toNumber(): number {
    const { head, exponent } = this;
    let magnitude: number;
    if (this.digitCount <= EXACT_DIGITS && Math.abs(exponent) < POWERS_OF_TEN.length) {
      // Both operands are exact, so the one rounding is the right one.
      magnitude = exponent < 0 ? head / POWERS_OF_TEN[-exponent] : head * POWERS_OF_TEN[exponent];
    } else {
      magnitude = Number(
        `${this.bytes.toString("latin1", this.digitsStart, this.digitsEnd).replace(".", "") || 0}e${exponent}`,
      );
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
    while (this.digitAt(count - 1) === 0) count--;
    const point = this.digitCount + this.exponent;
    const isPlain = Math.abs(point) <= 80;
    if (this.negative) out.byte(Char.Minus);
    if (isPlain && point <= 0) out.text(`0.${"0".repeat(-point)}`);
    const last = isPlain ? Math.max(count, point) : count;
    for (let index = 0; index < last; index++) {
      if (isPlain && index === point && point > 0) out.byte(Char.Dot);
      out.byte(Char.Zero + this.digitAt(index));
    }
    if (!isPlain) out.text(`e${point - count}`);
  }
}
