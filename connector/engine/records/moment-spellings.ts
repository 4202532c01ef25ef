const MONTHS = "january february march april may june july august september october november december".split(" ");

// Only spellings with one reading: the year comes first, or the month is a word. 01/02/2021 is neither.
const DATES = [
  /^(?<year>\d{4})[-/. ](?<month>\d\d?|[a-z]{3,9})[-/. ](?<day>\d\d?)(?<rest>(?:[T ].*)?)$/i,
  /^(?<year>\d\d)-(?<month>\d\d?)-(?<day>\d\d?)(?<rest>(?:[T ].*)?)$/i,
  /^(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)(?<rest>(?:T.*)?)$/i,
  /^(?:[a-z]{3,9},? )?(?<day>\d\d?)[- ](?<month>[a-z]{3,9})[- ](?<year>\d{4}),?(?<rest>(?: .*)?)$/i,
  /^(?:[a-z]{3,9},? )?(?<month>[a-z]{3,9})\.? (?<day>\d\d?),? (?<year>\d{4}),?(?<rest>(?: .*)?)$/i,
];
const TIMES = [
  /^[T ](?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)? ?(?<half>[AP]M\b)? ?(?<zone>.*)$/i,
  /^T(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)(?:[.,](?<fraction>\d+))?(?<zone>.*)$/i,
];
const NUMERIC_ZONE = /^(?:UTC?|GMT)?(?<sign>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?(?:\[.+\])?$/i;
const LENGTH_MAX = 120;

// The abbreviations of RFC 2822, and those of Europe and Japan. Others, such as IST and BST, have several meanings.
const ABBREVIATION_HOURS = new Map(
  Object.entries({
    ...{ Z: 0, UT: 0, UTC: 0, GMT: 0, CET: 1, CEST: 2, EET: 2, EEST: 3, JST: 9 },
    ...{ EST: -5, EDT: -4, CST: -6, CDT: -5, MST: -7, MDT: -6, PST: -8, PDT: -7 },
  }),
);

const pad = (value: number | string) => String(value).padStart(2, "0");

export function formatOffset(minutes: number): string {
  return `${minutes < 0 ? "-" : "+"}${pad(Math.floor(Math.abs(minutes) / 60))}:${pad(Math.abs(minutes) % 60)}`;
}

function firstMatch(patterns: RegExp[], text: string): Record<string, string | undefined> | undefined {
  for (const pattern of patterns) {
    const match = pattern.exec(text);
    if (match) return match.groups;
  }
  return undefined;
}

const regionFormats = new Map<string, Intl.DateTimeFormat>();

function regionOffset(region: string, wallClock: string): string | undefined {
  try {
    const timeZone = region.toLowerCase();
    const format =
      regionFormats.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    regionFormats.set(timeZone, format);
    const offsetAt = (ms: number) => format.format(ms).split("GMT")[1] || "+00:00";
    // The offsets in force a day before and a day after are the only candidates; a repeated hour takes the earlier.
    const near = Date.parse(`${wallClock}Z`);
    const candidates = [offsetAt(near - 86_400_000), offsetAt(near + 86_400_000)];
    return candidates.find((offset) => offsetAt(Date.parse(wallClock + offset)) === offset) ?? candidates[0];
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Zones change their offsets on quarter hours. */
const OFFSET_STEP_SECONDS = 900;
const OFFSETS_KEPT_MAX = 100_000;

/** A region's offset in seconds, by the time on its clocks. */
export function zoneOffsets(region: string): (wallSeconds: number) => number {
  const known = new Map<number, number>();
  return (wallSeconds) => {
    const step = Math.floor(wallSeconds / OFFSET_STEP_SECONDS);
    let offset = known.get(step);
    if (offset === undefined) {
      const wallClock = new Date(step * OFFSET_STEP_SECONDS * 1000).toISOString().slice(0, 19);
      const [hours, minutes, seconds = 0] = (regionOffset(region, wallClock) ?? "+00:00").split(":");
      offset =
        (hours.startsWith("-") ? -1 : 1) * (Math.abs(Number(hours)) * 3600 + Number(minutes) * 60 + Number(seconds));
      if (known.size >= OFFSETS_KEPT_MAX) known.clear();
      known.set(step, offset);
    }
    return offset;
  };
}

function offsetOf(zone: string, wallClock: string): string | undefined {
  const hours = ABBREVIATION_HOURS.get(zone.toUpperCase());
  if (hours !== undefined) return formatOffset(hours * 60);
  const numeric = NUMERIC_ZONE.exec(zone)?.groups;
  if (numeric) return `${numeric.sign}${pad(numeric.hours)}:${numeric.minutes ?? "00"}`;
  return zone.includes("/") ? regionOffset(zone, wallClock) : undefined;
}

/** Respells a date or timestamp as strict ISO 8601. Whether that day and time exist is for the caller to check. */
export function toIsoSpelling(text: string): string | undefined {
  const date = text.length <= LENGTH_MAX ? firstMatch(DATES, text.trim()) : undefined;
  if (!date) return undefined;
  const { year = "", month = "", day = "", rest } = date;
  const monthNumber = Number(month) || MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
  const isoDate = `${year.padStart(4, "20")}-${pad(monthNumber)}-${pad(day)}`;
  if (!rest) return isoDate;

  const time = firstMatch(TIMES, rest);
  if (!time) return undefined;
  const { minute, second = "00", fraction = "0", half, zone = "" } = time;
  let hour = Number(time.hour);
  if (half && (hour < 1 || hour > 12)) return undefined;
  if (half) hour = (hour % 12) + (half.toUpperCase() === "PM" ? 12 : 0);
  const wallClock = `${isoDate}T${pad(hour)}:${minute}:${second}`;
  if (zone === "") return `${wallClock}.${fraction}`;
  const offset = offsetOf(zone, wallClock);
  return offset && `${wallClock}.${fraction}${offset}`;
}
