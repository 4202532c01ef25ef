import { Bit, Char } from "./chars.ts";
import { type Decimal, Digits, POWERS_OF_TEN } from "./decimal.ts";
import type { EpochUnit } from "./encoders/encoder.ts";
import { type JsonInput, Kind, type Span } from "./json-input.ts";
import { toIsoSpelling } from "./moment-spellings.ts";

export const DAY_SECONDS = 86_400;
const DECIMALS_TO_NANOS = { s: 9, ms: 6, us: 3, ns: 0 };
const LIMBS = new Uint32Array(3);

/** In days since 1970. Month 13 is the next January. */
function firstDayOf(year: number, month: number): number {
  // Years start in March here, which puts the leap day last; 400 more keep them positive.
  const shifted = (month <= 2 ? year - 1 : year) + 400;
  const dayOfYear = ((153 * (month > 2 ? month - 3 : month + 9) + 2) / 5) | 0;
  return shifted * 365 + (shifted >> 2) - ((shifted / 100) | 0) + ((shifted / 400) | 0) + dayOfYear - 865_565;
}

/** Negative unless both bytes are digits. */
function twoDigits(view: DataView, position: number): number {
  const pair = view.getUint16(position) ^ 0x3030;
  return ((pair | (pair + 0x0606)) & 0xf0f0) === 0 ? (pair >> 8) * 10 + (pair & 0xf) : -10_000;
}

/** Reads dates and timestamps into its own fields. An impossible date is refused, never moved. */
export class MomentReader {
  /** The date and time as written, in seconds since 1970, with no offset applied. */
  wallSeconds = 0;
  offsetSeconds = 0;
  isZoned = false;
  nanos = 0;
  /** Whether there were digits past nanoseconds that are not zero. */
  finerThanNanos = false;
  /** The last `YYYY-MM-` that was read, as one word, and that month's days: neighbours tend to share it. */
  private yearAndMonth = Number.NaN;
  private monthStartDay = 0;
  private monthDays = 0;

  get epochMs(): number {
    return (this.wallSeconds - this.offsetSeconds) * 1000 + Math.floor(this.nanos / 1e6);
  }

  read(input: JsonInput, span: Span): boolean {
    if (span.kind !== Kind.String) return false;
    return this.parseIso(input.view, span.start + 1, span.end - 1) || this.readText(input.text(span));
  }

  readText(text: string): boolean {
    const iso = Buffer.from(toIsoSpelling(text) ?? "");
    return this.parseIso(new DataView(iso.buffer, iso.byteOffset), 0, iso.length);
  }

  /** Reads time since 1970. With no unit, the size tells: up to 11 digits are seconds, then milli-, micro- and nanoseconds. */
  readEpoch(input: JsonInput, span: Span, unit?: EpochUnit): boolean {
    const epoch = input.number(span);
    if (!epoch) return false;
    const digits = epoch.wholeDigits(0);
    // 20210230 and 202101020304 are far likelier to be dates than times in the 1970s.
    const looksLikeDate = (digits === 8 || digits === 12 || digits === 14) && [19, 20].includes(epoch.leading(2));
    if (unit === undefined && looksLikeDate) return false;
    const evident = digits <= 11 ? 9 : digits <= 14 ? 6 : digits <= 17 ? 3 : 0;
    const toNanos = unit === undefined ? evident : DECIMALS_TO_NANOS[unit === "d" ? "s" : unit];
    if (digits + toNanos > 20 || (unit === "d" && epoch.isFinerThan(0))) return false;
    this.offsetSeconds = 0;
    this.isZoned = true;
    this.finerThanNanos = epoch.isFinerThan(toNanos);
    this.splitEpoch(epoch, toNanos);
    if (unit === "d") this.wallSeconds *= DAY_SECONDS;
    return true;
  }

  private splitEpoch(epoch: Decimal, toNanos: number): void {
    if (epoch.exponent === 0 && epoch.digitCount <= Digits.Exact && !epoch.negative) {
      // Most epochs are whole and fit a double, which is ten times as quick as a BigInt.
      const ticks = epoch.leading(epoch.digitCount);
      const perSecond = POWERS_OF_TEN[9 - toNanos];
      this.wallSeconds = Math.floor(ticks / perSecond);
      this.nanos = ((ticks - this.wallSeconds * perSecond) * POWERS_OF_TEN[toNanos]) | 0;
      return;
    }
    epoch.toLimbs(toNanos, LIMBS);
    const magnitude = (BigInt(LIMBS[2]) << 64n) | (BigInt(LIMBS[1]) << 32n) | BigInt(LIMBS[0]);
    const total = epoch.negative ? -magnitude : magnitude;
    const nanos = ((total % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
    this.wallSeconds = Number((total - nanos) / 1_000_000_000n);
    this.nanos = Number(nanos);
  }

  /** `YYYY-MM-DD`, then perhaps `THH:MM:SS`, a fraction, and `Z` or `+HH:MM`. */
  private parseIso(view: DataView, start: number, end: number): boolean {
    if (end - start < 10) return false;
    const yearAndMonth = view.getFloat64(start, true);
    const day = twoDigits(view, start + 8);
    if (yearAndMonth !== this.yearAndMonth && !this.parseMonth(view, start)) return false;
    if (day < 1 || day > this.monthDays) return false;
    this.wallSeconds = (this.monthStartDay + day - 1) * DAY_SECONDS;
    this.offsetSeconds = 0;
    this.isZoned = false;
    this.nanos = 0;
    this.finerThanNanos = false;
    if (end - start === 10) return true;
    const separator = view.getUint8(start + 10);
    if (separator !== Char.Space && (separator | Bit.LowerCase) !== Char.LowerT) return false;
    return this.parseTime(view, start + 11, end);
  }

  private parseMonth(view: DataView, start: number): boolean {
    if (view.getUint8(start + 4) !== Char.Minus || view.getUint8(start + 7) !== Char.Minus) return false;
    const [century, years, month] = [twoDigits(view, start), twoDigits(view, start + 2), twoDigits(view, start + 5)];
    if ((century | years) < 0 || month < 1 || month > 12) return false;
    const year = century * 100 + years;
    this.yearAndMonth = view.getFloat64(start, true);
    this.monthStartDay = firstDayOf(year, month);
    this.monthDays = firstDayOf(year, month + 1) - this.monthStartDay;
    return true;
  }

  private parseTime(view: DataView, start: number, end: number): boolean {
    if (end - start < 8 || view.getUint8(start + 2) !== Char.Colon || view.getUint8(start + 5) !== Char.Colon)
      return false;
    const hour = twoDigits(view, start);
    const minute = twoDigits(view, start + 3);
    const second = twoDigits(view, start + 6);
    if ((hour | minute | second) < 0 || minute > 59 || second > 59) return false;
    let position = start + 8;
    if (position < end && view.getUint8(position) === Char.Dot) {
      const first = ++position;
      let nanos = 0;
      for (; position < end && (view.getUint8(position) ^ Char.Zero) <= 9; position++) {
        if (position - first < 9) nanos = nanos * 10 + (view.getUint8(position) ^ Char.Zero);
        else if (view.getUint8(position) !== Char.Zero) this.finerThanNanos = true;
      }
      if (position === first) return false;
      this.nanos = (nanos * POWERS_OF_TEN[Math.max(0, 9 - (position - first))]) | 0;
    }
    const secondOfDay = hour * 3600 + minute * 60 + second;
    // 24:00:00 is the end of the day in ISO 8601.
    if (hour > 23 && (secondOfDay > DAY_SECONDS || this.nanos > 0)) return false;
    this.wallSeconds += secondOfDay;
    return position === end || this.parseOffset(view, position, end);
  }

  private parseOffset(view: DataView, start: number, end: number): boolean {
    const sign = view.getUint8(start);
    this.isZoned = true;
    if (end - start === 1) return (sign | Bit.LowerCase) === Char.LowerZ;
    if (end - start !== 6 || (sign !== Char.Plus && sign !== Char.Minus) || view.getUint8(start + 3) !== Char.Colon)
      return false;
    const hours = twoDigits(view, start + 1);
    const minutes = twoDigits(view, start + 4);
    this.offsetSeconds = (sign === Char.Minus ? -60 : 60) * (hours * 60 + minutes);
    return (hours | minutes) >= 0 && hours <= 18 && minutes <= 59;
  }
}
