import { durationMs } from "./duration.ts";

export type Schedule =
  /** With no schedule, Kafka runs all the time, and other sources once for each version of their pipeline. */
  | { kind: "continuous" | "once" | "manual" }
  | { kind: "interval"; everyMs: number }
  | { kind: "cron"; expression: string; timezone: string };

const NICKNAMES = new Map(
  Object.entries({
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
  }),
);
/** The last value of each field: seconds, minutes, hours, day of the month, month, day of the week. */
const FIELD_ENDS = [59, 59, 23, 31, 12, 6];

/** Why a schedule cannot be used. */
export class ScheduleError extends Error {}

export function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** Quartz numbers the days from 1 for Sunday. A number after / or # is no day. */
function fromQuartzDays(days: string): string {
  if (days === "L") return "6";
  return days.replace(/(?<![/#\d])\d+/g, (day) => {
    if (!/^[1-7]$/.test(day)) throw new ScheduleError("has a day of the week outside Quartz's 1 (Sunday) to 7");
    return String(Number(day) - 1);
  });
}

/** A Quartz expression, which Airbyte uses, is known by its "?". The result has six fields, with Sunday as 0. */
function toCron(given: string[]): string {
  const isQuartz = given.length > 5 && given.includes("?");
  if (given.length < 5 || given.length > (isQuartz ? 7 : 6))
    throw new ScheduleError('must be a cron expression such as "*/5 * * * *", an interval such as "15m", or "manual"');
  if ((given[6] ?? "*") !== "*") throw new ScheduleError("names a year, which is not supported; put * there");
  const fields = (given.length === 5 ? ["0", ...given] : given.slice(0, 6)).map((field) =>
    field === "?" ? "*" : field,
  );
  if (isQuartz) fields[5] = fromQuartzDays(fields[5]);
  if (fields[3] !== "*" && fields[5] !== "*")
    throw new ScheduleError(
      "restricts both the day of the month and the day of the week, which crons read differently; keep one",
    );
  // Crons would run "*/90" at 0 only.
  if (fields.slice(0, 3).some((field, index) => Number(field.split("/")[1]) > FIELD_ENDS[index] + 1))
    throw new ScheduleError('has a step that is longer than its field; give an interval instead, such as "90m"');
  // "5/15" is every 15 from 5 on.
  return fields.map((field, index) => field.replace(/(?<=^|,)(\d+)\//g, `$1-${FIELD_ENDS[index]}/`)).join(" ");
}

/** The values in a cron expression's fields are for the cron library to judge. */
export function parseSchedule(text: string, timezone: string | undefined): Schedule {
  const lower = text.trim().toLowerCase();
  if (lower === "manual") return { kind: "manual" };
  const interval = durationMs.safeParse(text.trim().replace(/^@?every\s+/i, ""));
  if (interval.success && interval.data < 1000) throw new ScheduleError("must be at least a second");
  if (interval.success) return { kind: "interval", everyMs: interval.data };
  const fields = (NICKNAMES.get(lower) ?? text).trim().split(/\s+/);
  // Airbyte's API puts the zone last.
  const ownZone = fields.length > 6 && /^[a-z]/i.test(fields[fields.length - 1]) ? fields.pop() : undefined;
  if (ownZone && !isTimeZone(ownZone)) throw new ScheduleError("ends in a time zone that is not known");
  if (ownZone && timezone && ownZone !== timezone) throw new ScheduleError("ends in another time zone than `timezone`");
  return { kind: "cron", expression: toCron(fields), timezone: ownZone ?? timezone ?? "UTC" };
}
