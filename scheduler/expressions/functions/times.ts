import { toText } from "../encode.ts";
import { integer, truncate } from "../numbers.ts";
import { add, subtract } from "../operators.ts";
import { floorTo, NS_PER_MS, NS_PER_SECOND, Time, Zone } from "../time.ts";
import { formatTime, parseDuration, parseIsoTime, parseTime } from "../time-text.ts";
import { asDuration, asIndex, asString, asTime, asZone, compare, isNumeric, type Value } from "../values.ts";
import { gives, tests } from "./definition.ts";

function date(text: Value, layout?: Value, zone: Value = Zone.UTC): Time {
  if (layout instanceof Zone) return date(text, undefined, layout);
  return parseTime(asString(text), layout === undefined ? undefined : asString(layout), asZone(zone));
}

function toDate(value: Value): Value {
  const time = isNumeric(value) ? new Time(BigInt(truncate(value)) * NS_PER_SECOND) : value;
  return time instanceof Time ? formatTime(time, "2006-01-02") : 0;
}

export const TIME_FUNCTIONS = {
  date: gives("text, layout?, zone?", date),
  duration: gives("text", (text) => parseDuration(asString(text))),
  timezone: gives("name", asZone),
  parseISO8601: gives("text", (text) => Number(parseIsoTime(toText(text))?.count(NS_PER_SECOND) ?? 0)),
  toDate: gives("time", toDate),
};

function addDate(value: Value, years: Value, months: Value, days: Value): Time {
  const { clock, zone, fractionNs } = asTime(value);
  const [year, month] = [clock.getUTCFullYear() + asIndex(years), clock.getUTCMonth() + asIndex(months)];
  return zone.timeAt(clock.setUTCFullYear(year, month, clock.getUTCDate() + asIndex(days)), fractionNs);
}

function truncateTime(value: Value, unit: Value): Time {
  const [time, { ns }] = [asTime(value), asDuration(unit)];
  // Go counts from the year 1, which makes weeks start on Mondays.
  const originNs = -62_135_596_800n * NS_PER_SECOND;
  return ns > 0n ? new Time(originNs + floorTo(time.ns - originNs, ns), time.zone) : time;
}

function yearDay(clock: Date): number {
  return (clock.getTime() - new Date(clock).setUTCMonth(0, 1)) / 86_400_000 + 1;
}

const clockPart = (read: (clock: Date) => number) => gives("", (time) => read(asTime(time).clock));
const sinceEpoch = (unitNs: bigint) => gives("", (time) => integer(asTime(time).count(unitNs)));
const lengthIn = (unitNs: number) => gives("", (duration) => Number(asDuration(duration).ns) / unitNs);
const wholeLengthIn = (unitNs: bigint) => gives("", (duration) => integer(asDuration(duration).ns / unitNs));

/** Each takes the value before the dot first. */
export const TIME_METHODS = {
  Year: clockPart((clock) => clock.getUTCFullYear()),
  Month: clockPart((clock) => clock.getUTCMonth() + 1),
  Day: clockPart((clock) => clock.getUTCDate()),
  Hour: clockPart((clock) => clock.getUTCHours()),
  Minute: clockPart((clock) => clock.getUTCMinutes()),
  Second: clockPart((clock) => clock.getUTCSeconds()),
  Weekday: clockPart((clock) => clock.getUTCDay()),
  YearDay: clockPart(yearDay),
  Unix: sinceEpoch(NS_PER_SECOND),
  UnixMilli: sinceEpoch(NS_PER_MS),
  UnixMicro: sinceEpoch(1000n),
  UnixNano: sinceEpoch(1n),
  Format: gives("layout", (time, layout) => formatTime(asTime(time), asString(layout))),
  In: gives("zone", (time, zone) => new Time(asTime(time).ns, asZone(zone))),
  UTC: gives("", (time) => new Time(asTime(time).ns)),
  Add: gives("duration", (time, duration) => add(asTime(time), duration)),
  AddDate: gives("years, months, days", addDate),
  Sub: gives("time", (time, other) => subtract(asTime(time), other)),
  Truncate: gives("duration", truncateTime),
  Before: tests("time", (time, other) => compare(asTime(time), other) < 0),
  After: tests("time", (time, other) => compare(asTime(time), other) > 0),
  Equal: tests("time", (time, other) => compare(asTime(time), other) === 0),
  Hours: lengthIn(3600e9),
  Minutes: lengthIn(60e9),
  Seconds: lengthIn(1e9),
  Milliseconds: wholeLengthIn(NS_PER_MS),
  Microseconds: wholeLengthIn(1000n),
  Nanoseconds: wholeLengthIn(1n),
};
