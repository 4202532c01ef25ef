import { Bit, Char } from "./chars.ts";
import { DecimalReader, POWERS_OF_TEN } from "./decimal-reader.ts";
import { type JsonInput, Kind, type Span } from "./json-input.ts";
import { toIsoSpelling } from "./moment-spellings.ts";

export const DAY_SECONDS = 86_400;
const LIMBS = new Uint32Array(3);
const MONTH_DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

function daysSinceEpoch(year: number, month: number, day: number): number {
  // Years start in March here, which puts the leap day last; 400 more keep them positive.
  const shifted = (month <= 2 ? year - 1 : year) + 400;
  const dayOfYear = (((153 * (month > 2 ? month - 3 : month + 9) + 2) / 5) | 0) + day - 1;
  return shifted * 365 + (shifted >> 2) - ((shifted / 100) | 0) + ((shifted / 400) | 0) + dayOfYear - 865_565;
}

/** Negative unless both bytes are digits. */
function twoDigits(bytes: Buffer, position: number): number {
  const tens = bytes[position] ^ Char.Zero;
  const ones = bytes[position + 1] ^ Char.Zero;
  return tens <= 9 && ones <= 9 ? tens * 10 + ones : -10_000;
}

/** Reads dates and timestamps into its own fields. An impossible date is refused, never moved. */
export class MomentReader {
  /** The date and time as written, in seconds since 1970, with no offset applied. */
  wallSeconds = 0;
  offsetSeconds = 0;
  nanos = 0;
  /** Whether there were digits past nanoseconds that are not zero. */
  finerThanNanos = false;
  private readonly epoch = new DecimalReader();

  get epochMs(): number {
    return (this.wallSeconds - this.offsetSeconds) * 1000 + Math.floor(this.nanos / 1e6);
  }

  read(input: JsonInput, span: Span): boolean {
    if (span.kind !== Kind.String) return false;
    return this.parseIso(input.bytes, span.start + 1, span.end - 1) || this.readText(input.text(span));
  }

  readText(text: string): boolean {
    const iso = Buffer.from(toIsoSpelling(text) ?? "");
    return this.parseIso(iso, 0, iso.length);
  }

  /** Reads time since 1970. The size tells the unit: up to 11 digits are seconds, then milli-, micro- and nanoseconds. */
  readEpoch(input: JsonInput, span: Span): boolean {
    const { epoch } = this;
    if (!epoch.read(input, span)) return false;
    const digits = epoch.wholeDigits(0);
    if (digits > 20) return false;
    const toNanos = digits <= 11 ? 9 : digits <= 14 ? 6 : digits <= 17 ? 3 : 0;
    epoch.toLimbs(toNanos, LIMBS);
    const magnitude = (BigInt(LIMBS[2]) << 64n) | (BigInt(LIMBS[1]) << 32n) | BigInt(LIMBS[0]);
    const total = epoch.negative ? -magnitude : magnitude;
    const nanos = ((total % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
    this.wallSeconds = Number((total - nanos) / 1_000_000_000n);
    this.nanos = Number(nanos);
    this.offsetSeconds = 0;
    this.finerThanNanos = epoch.isFinerThan(toNanos);
    return true;
  }

  /** `YYYY-MM-DD`, then perhaps `THH:MM:SS`, a fraction, and `Z` or `+HH:MM`. */
  private parseIso(bytes: Buffer, start: number, end: number): boolean {
    if (end - start < 10 || bytes[start + 4] !== Char.Minus || bytes[start + 7] !== Char.Minus) return false;
    const year = twoDigits(bytes, start) * 100 + twoDigits(bytes, start + 2);
    const month = twoDigits(bytes, start + 5);
    const day = twoDigits(bytes, start + 8);
    if (year < 0 || month < 1 || month > 12 || day < 1) return false;
    if (day > MONTH_DAYS[month]) {
      const isLeapYear = year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
      if (month !== 2 || day !== 29 || !isLeapYear) return false;
    }
    this.wallSeconds = daysSinceEpoch(year, month, day) * DAY_SECONDS;
    this.offsetSeconds = 0;
    this.nanos = 0;
    this.finerThanNanos = false;
    if (end - start === 10) return true;
    const separator = bytes[start + 10];
    if (separator !== Char.Space && (separator | Bit.LowerCase) !== Char.LowerT) return false;
    return this.parseTime(bytes, start + 11, end);
  }

  private parseTime(bytes: Buffer, start: number, end: number): boolean {
    if (end - start < 8 || bytes[start + 2] !== Char.Colon || bytes[start + 5] !== Char.Colon) return false;
    const hour = twoDigits(bytes, start);
    const minute = twoDigits(bytes, start + 3);
    const second = twoDigits(bytes, start + 6);
    if ((hour | minute | second) < 0 || minute > 59 || second > 59) return false;
    let position = start + 8;
    if (position < end && bytes[position] === Char.Dot) {
      const first = ++position;
      let nanos = 0;
      for (; position < end && (bytes[position] ^ Char.Zero) <= 9; position++) {
        if (position - first < 9) nanos = nanos * 10 + (bytes[position] ^ Char.Zero);
        else if (bytes[position] !== Char.Zero) this.finerThanNanos = true;
      }
      if (position === first) return false;
      this.nanos = (nanos * POWERS_OF_TEN[Math.max(0, 9 - (position - first))]) | 0;
    }
    const secondOfDay = hour * 3600 + minute * 60 + second;
    // 24:00:00 is the end of the day in ISO 8601.
    if (hour > 23 && (secondOfDay > DAY_SECONDS || this.nanos > 0)) return false;
    this.wallSeconds += secondOfDay;
    return position === end || this.parseOffset(bytes, position, end);
  }

  private parseOffset(bytes: Buffer, start: number, end: number): boolean {
    const sign = bytes[start];
    if (end - start === 1) return (sign | Bit.LowerCase) === Char.LowerZ;
    if (end - start !== 6 || (sign !== Char.Plus && sign !== Char.Minus) || bytes[start + 3] !== Char.Colon)
      return false;
    const hours = twoDigits(bytes, start + 1);
    const minutes = twoDigits(bytes, start + 4);
    this.offsetSeconds = (sign === Char.Minus ? -60 : 60) * (hours * 60 + minutes);
    return (hours | minutes) >= 0 && hours <= 18 && minutes <= 59;
  }
}
