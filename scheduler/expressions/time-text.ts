import { fail } from "./errors.ts";
import { spend } from "./limits.ts";
import { Duration, parseOffsetMs, type Time, Zone } from "./time.ts";

const MONTHS = "January February March April May June July August September October November December".split(" ");
const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const ISO_LAYOUT = "2006-01-02T15:04:05.999999999Z07:00";
const ISO_TEXT =
  /^(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)(?:[T ](?<hour>\d\d):(?<minute>\d\d):(?<second>\d\d)(?<fraction>\.\d+)?(?<offset>Z|[+-]\d\d:?\d\d)?)?$/;
const OTHER_LAYOUTS = [
  "15:04:05",
  "02 Jan 06 15:04 MST",
  "Monday, 02-Jan-06 15:04:05 MST",
  "Mon, 02 Jan 2006 15:04:05 MST",
];
/** The parts of Go's layouts, which spell out Monday 2 January 2006, 15:04:05 at -07:00. */
const LAYOUT_PART =
  /(January|Jan|Monday|Mon|MST|2006|[Z-]07(?::?00)?|\.(?:0+|9+)(?!\d)|0[1-6]|15|_2(?!006)|[1-5]|PM|pm)/;

type Parts = Partial<Record<string, string>>;
interface LayoutPart {
  name: string;
  pattern: RegExp;
  format(clock: Date, time: Time): string;
}

const pad = (value: number | bigint, width: number, fill = "0") => String(value).padStart(width, fill);
const part = (name: string, pattern: RegExp, format: LayoutPart["format"]) => ({ name, pattern, format });
const numbered = (digit: number, name: string, read: (clock: Date) => number) => ({
  [digit]: part(name, /^\d\d?/, (clock) => String(read(clock))),
  [`0${digit}`]: part(name, /^\d\d/, (clock) => pad(read(clock), 2)),
});

const PARTS: Record<string, LayoutPart> = {
  ...numbered(1, "month", (clock) => clock.getUTCMonth() + 1),
  ...numbered(2, "day", (clock) => clock.getUTCDate()),
  ...numbered(3, "hour", (clock) => clock.getUTCHours() % 12 || 12),
  ...numbered(4, "minute", (clock) => clock.getUTCMinutes()),
  ...numbered(5, "second", (clock) => clock.getUTCSeconds()),
  _2: part("day", /^ ?\d\d?/, (clock) => pad(clock.getUTCDate(), 2, " ")),
  15: part("hour", /^\d\d?/, (clock) => pad(clock.getUTCHours(), 2)),
  2006: part("year", /^\d{4}/, (clock) => pad(clock.getUTCFullYear(), 4)),
  "06": part("shortYear", /^\d\d/, (clock) => pad(clock.getUTCFullYear() % 100, 2)),
  January: part("monthName", /^[a-z]{3,9}/i, (clock) => MONTHS[clock.getUTCMonth()]),
  Jan: part("monthName", /^[a-z]{3}/i, (clock) => MONTHS[clock.getUTCMonth()].slice(0, 3)),
  Monday: part("weekday", /^[a-z]{6,9}/i, (clock) => DAYS[clock.getUTCDay()]),
  Mon: part("weekday", /^[a-z]{3}/i, (clock) => DAYS[clock.getUTCDay()].slice(0, 3)),
  PM: part("half", /^[AP]M/, (clock) => (clock.getUTCHours() < 12 ? "AM" : "PM")),
  pm: part("half", /^[ap]m/, (clock) => (clock.getUTCHours() < 12 ? "am" : "pm")),
  // Other abbreviations are ambiguous.
  MST: part("offset", /^(UTC|GMT|[+-]\d{4})/, (_, time) => (time.offsetMs ? formatOffset("-0700", time) : "UTC")),
};

function formatOffset(token: string, { offsetMs }: Time): string {
  if (offsetMs === 0 && token[0] === "Z") return "Z";
  const minutes = Math.floor(Math.abs(offsetMs) / 60_000);
  const rest = token.slice(3).replace("00", pad(minutes % 60, 2));
  return `${offsetMs < 0 ? "-" : "+"}${pad(Math.floor(minutes / 60), 2)}${rest}`;
}

function formatFraction(token: string, time: Time): string {
  const text = `.${pad(time.fractionNs, 9)}`.slice(0, token.length);
  return token[1] === "9" ? text.replace(/\.?0*$/, "") : text;
}

function partFor(token: string): LayoutPart {
  if (token[0] === ".") return part("fraction", /^(\.\d+)?/, (_, time) => formatFraction(token, time));
  return PARTS[token] ?? part("offset", /^(Z|[+-]\d\d(:?\d\d)?)/, (_, time) => formatOffset(token, time));
}

/** Plain text at even indexes, and parts at odd ones. */
function splitLayout(layout: string): string[] {
  spend(layout.length * 4);
  return layout.split(LAYOUT_PART);
}

export function formatTime(time: Time, layout = ISO_LAYOUT): string {
  const { clock } = time;
  return splitLayout(layout)
    .map((token, index) => (index % 2 ? partFor(token).format(clock, time) : token))
    .join("");
}

function readParts(text: string, layout: string): Parts | undefined {
  const parts: Parts = {};
  const tokens = splitLayout(layout);
  let rest = text;
  for (const [index, token] of tokens.entries()) {
    let found = rest.startsWith(token) ? token : undefined;
    if (index % 2) {
      const { name, pattern } = partFor(token);
      found = parts[name] = pattern.exec(rest)?.[0];
      // Seconds may bring a fraction that the layout does not show.
      if (name === "second" && found && !(tokens[index + 1] || tokens[index + 2])?.startsWith(".")) {
        parts.fraction = /^\.\d+/.exec(rest.slice(found.length))?.[0];
        found += parts.fraction ?? "";
      }
    }
    if (found === undefined) return undefined;
    rest = rest.slice(found.length);
  }
  return rest === "" ? parts : undefined;
}

function timeOf(parts: Parts, zone: Zone): Time | undefined {
  const { shortYear, monthName, half, fraction = "", offset } = parts;
  const year = shortYear ? Number(shortYear) + (shortYear < "69" ? 2000 : 1900) : Number(parts.year ?? 0);
  const month = monthName
    ? MONTHS.findIndex((name) => name.toLowerCase().startsWith(monthName.toLowerCase()))
    : Number(parts.month ?? 1) - 1;
  const [hour, minute, second] = [parts.hour, parts.minute, parts.second].map((digits) => Number(digits ?? 0));
  const clock = new Date(0);
  clock.setUTCFullYear(year, month, Number(parts.day ?? 1));
  if (clock.getUTCMonth() !== month || hour > (half ? 12 : 23) || minute > 59 || second > 59) return undefined;
  clock.setUTCHours(half ? (hour % 12) + (/p/i.test(half) ? 12 : 0) : hour, minute, second);
  if (offset && /^[+-](2[4-9]|[3-9]|\d\d:?[6-9])/.test(offset)) return undefined;
  const shownIn = offset ? Zone.fixed(parseOffsetMs(offset)) : zone;
  return shownIn.timeAt(clock.getTime(), BigInt(fraction.slice(1, 10).padEnd(9, "0")));
}

export function parseIsoTime(text: string, zone = Zone.UTC): Time | undefined {
  spend(20);
  const parts = ISO_TEXT.exec(text)?.groups;
  return parts && timeOf(parts, zone);
}

export function parseTime(text: string, layout: string | undefined, zone: Zone): Time {
  let time = layout === undefined ? parseIsoTime(text, zone) : undefined;
  for (const candidate of layout === undefined ? OTHER_LAYOUTS : [layout]) {
    const parts = time ? undefined : readParts(text, candidate);
    if (parts) time = timeOf(parts, zone);
  }
  return time ?? fail(layout === undefined ? "the string is not a date" : "the string does not fit the layout");
}

const UNIT_NS: Record<string, number> = { ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9, m: 60e9, h: 3600e9 };
const DURATION_PART = /(?=\.?\d)(\d{0,20})(?:\.(\d{0,20}))?(ns|us|µs|ms|s|m|h)/gy;

export function parseDuration(text: string): Duration {
  spend(text.length * 4);
  const body = text.replace(/^[+-]/, "");
  let ns = 0n;
  let length = 0;
  for (const [found, whole, fraction = "", unit] of body.matchAll(DURATION_PART)) {
    ns += (BigInt(whole + fraction) * BigInt(UNIT_NS[unit])) / 10n ** BigInt(fraction.length);
    length += found.length;
  }
  if (body !== "0" && (length === 0 || length < body.length)) fail("expected a duration in h, m, s, ms, us or ns");
  return new Duration(text[0] === "-" ? -ns : ns);
}

export function formatDuration({ ns }: Duration): string {
  const [sign, size] = ns < 0n ? ["-", -ns] : ["", ns];
  const [hours, minutes, rest] = [size / 3_600_000_000_000n, (size / 60_000_000_000n) % 60n, size % 60_000_000_000n];
  const unit = ["ns", "µs", "ms"].find((name) => size > 0n && size < UNIT_NS[name] * 1000) ?? "s";
  return `${sign}${hours ? `${hours}h` : ""}${hours || minutes ? `${minutes}m` : ""}${Number(rest) / UNIT_NS[unit]}${unit}`;
}
