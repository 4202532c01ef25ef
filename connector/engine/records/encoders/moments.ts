import type { ByteWriter } from "../byte-writer.ts";
import { POWERS_OF_TEN } from "../decimal.ts";
import { type JsonInput, Kind, type Span } from "../json-input.ts";
import { DAY_SECONDS, MomentReader } from "../moment-reader.ts";
import { formatOffset, zoneOffsets } from "../moment-spellings.ts";
import { type Encode, Fit, type Reading, type Rules } from "./encoder.ts";

const moment = new MomentReader();

// Past these, some server versions show another date than the one stored.
const SECONDS_MIN = Date.UTC(1900, 0, 1) / 1000;
const SECONDS_END = Date.UTC(2300, 0, 1) / 1000;
const NANOSECOND_SECONDS_END = Math.floor(2 ** 63 / 1e9);

/** Fewer digits could be days, or a count that is no time at all. */
const EVIDENT_EPOCH_DIGITS_MIN = 9;

function momentReaderFor(reading: Reading, rules: Rules | undefined): (input: JsonInput, span: Span) => boolean {
  if (reading === "timestamp" || reading === "localTimestamp" || rules?.isInferred)
    return (input, span) => moment.read(input, span);
  const unit = rules?.unit;
  if (unit) return (input, span) => moment.readEpoch(input, span, unit) || moment.read(input, span);
  const isEvident = (digits = 0) => !rules || digits === 0 || digits >= EVIDENT_EPOCH_DIGITS_MIN;
  return (input, span) =>
    moment.read(input, span) || (moment.readEpoch(input, span) && isEvident(input.number(span)?.wholeDigits(0)));
}

/** Keeps the date as written, with no shift of zone. */
export function dateEncoder(wide: boolean, reading: Reading, rules?: Rules): Encode {
  const [first, end] = wide ? [SECONDS_MIN / DAY_SECONDS, SECONDS_END / DAY_SECONDS] : [0, 2 ** 16];
  const readMoment = momentReaderFor(reading, rules);
  return (input, span, out) => {
    if (!readMoment(input, span)) return Fit.WrongKind;
    const day = Math.floor(moment.wallSeconds / DAY_SECONDS);
    if (day < first || day >= end) return Fit.OutOfRange;
    out.int32(day);
    if (!wide) out.length -= 2;
    return day * DAY_SECONDS === moment.wallSeconds && (moment.nanos | moment.offsetSeconds) === 0
      ? Fit.Exact
      : Fit.Coarsened;
  };
}

/** `seconds * perSecond + fraction` can pass 2^53, so the product is taken in two parts. */
function writeTicks(seconds: number, perSecond: number, fraction: number, out: ByteWriter): void {
  const upperSeconds = Math.floor(seconds / 2 ** 16);
  const upper = upperSeconds * perSecond;
  const high = Math.floor(upper / 2 ** 16);
  const low = (upper - high * 2 ** 16) * 2 ** 16 + (seconds - upperSeconds * 2 ** 16) * perSecond + fraction;
  out.int32(low | 0);
  out.int32(high + Math.floor(low / 2 ** 32));
}

/** `precision` is that of a DateTime64; without one, the column is a DateTime. */
export function timestampEncoder(
  precision: number | undefined,
  reading: Reading,
  rules?: Rules,
  zone?: string,
): Encode {
  const first = precision === undefined ? 0 : SECONDS_MIN;
  const end = precision === undefined ? 2 ** 32 : precision === 9 ? NANOSECOND_SECONDS_END : SECONDS_END;
  const perSecond = POWERS_OF_TEN[precision ?? 0];
  const tickNanos = 1e9 / perSecond;
  const readMoment = momentReaderFor(reading, rules);
  const isLocal = reading === "localTimestamp";
  // Under rules, text with no zone is in the column's own, as it is when ClickHouse reads it.
  const offsetAt = rules && zone && zone !== "UTC" ? zoneOffsets(zone) : undefined;
  return (input, span, out) => {
    if (!readMoment(input, span)) return Fit.WrongKind;
    if (offsetAt && !moment.isZoned) moment.offsetSeconds = offsetAt(moment.wallSeconds);
    const seconds = isLocal ? moment.wallSeconds : moment.wallSeconds - moment.offsetSeconds;
    if (seconds < first || seconds >= end) return Fit.OutOfRange;
    const fraction = Math.floor(moment.nanos / tickNanos);
    if (precision === undefined) out.int32(seconds | 0);
    else writeTicks(seconds, perSecond, fraction, out);
    if (isLocal && moment.offsetSeconds !== 0) return Fit.Altered;
    return fraction * tickNanos === moment.nanos && !moment.finerThanNanos ? Fit.Exact : Fit.Coarsened;
  };
}

/** A time of day as text: no seconds if they are zero, and a fraction of 3, 6 or 9 digits. */
export function timeTextEncoder(zoned: boolean): Encode {
  return (input, span, out) => {
    if (span.kind !== Kind.String || !moment.readText(`1970-01-01 ${input.text(span)}`)) return Fit.WrongKind;
    const { wallSeconds, nanos, offsetSeconds } = moment;
    const clock = new Date(wallSeconds * 1000).toISOString().slice(11, 19);
    const fraction = `.${String(nanos).padStart(9, "0")}`.replace(/(000)+$/, "");
    const time = nanos > 0 ? clock + fraction : clock.replace(/:00$/, "");
    const offset = offsetSeconds === 0 ? "Z" : formatOffset(offsetSeconds / 60);
    out.string(zoned ? time + offset : time);
    if (wallSeconds === DAY_SECONDS || (!zoned && offsetSeconds !== 0)) return Fit.Altered;
    return moment.finerThanNanos ? Fit.Coarsened : Fit.Exact;
  };
}
