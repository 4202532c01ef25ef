import { createTask, validateDetailed } from "node-cron";
import { ConfigError } from "../../spec/parse.ts";
import type { Schedule } from "../../spec/schedule.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** From one 29 February to the next, past a century. */
const DAYS_AHEAD_MAX = 8 * 366;

function offsetsIn(timeZone: string): (instantMs: number) => number {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  return (instantMs) => -Date.parse(`1970-01-01T00:00:00${format.format(instantMs).split("GMT")[1] || "Z"}`);
}

/**
 * node-cron reads the expression and picks the days, on a clock that never changes. The rule for clock changes is ours: a
 * job for certain hours runs once, at the first of two equal times, and as much later as the clock has jumped; a job for
 * every hour keeps its rhythm.
 */
function nextCronTime(expression: string, timezone: string, afterMs: number): number {
  const { fields, errors } = validateDetailed(expression);
  if (!fields)
    throw new ConfigError(`The pipeline is not valid. schedule: ${errors.map(({ message }) => message).join("; ")}`);
  const offsetAt = offsetsIn(timezone);
  const isHourly = new Set(fields.hour).size === 24;
  const withinHour = fields.minute.flatMap((minute) => fields.second.map((second) => (minute * 60 + second) * 1000));
  const task = createTask(expression, () => {}, { timezone: "UTC" });
  try {
    const firstDayMs = Math.floor((afterMs + offsetAt(afterMs)) / DAY_MS - 1) * DAY_MS;
    let nextMs = Number.POSITIVE_INFINITY;
    for (
      let dayMs = firstDayMs;
      dayMs < firstDayMs + DAYS_AHEAD_MAX * DAY_MS && dayMs - DAY_MS < nextMs;
      dayMs += DAY_MS
    ) {
      if (!task.match(new Date(dayMs + fields.hour[0] * HOUR_MS + withinHour[0]))) continue;
      const [before, after] = [offsetAt(dayMs - DAY_MS), offsetAt(dayMs + 2 * DAY_MS)];
      const changeMs = before === after ? 0 : findChange(offsetAt, dayMs - DAY_MS, dayMs + 2 * DAY_MS);
      for (const wallMs of fields.hour.flatMap((hour) => withinHour.map((ms) => dayMs + hour * HOUR_MS + ms))) {
        const [early, late] = [wallMs - before, wallMs - after];
        const [isEarlyReal, isLateReal] = [early < changeMs, late >= changeMs];
        if ((isEarlyReal || (!isLateReal && !isHourly)) && early > afterMs) nextMs = Math.min(nextMs, early);
        if (isLateReal && (!isEarlyReal || isHourly) && late > afterMs) nextMs = Math.min(nextMs, late);
      }
    }
    if (!Number.isFinite(nextMs))
      throw new ConfigError("The pipeline is not valid. schedule: names a day that never comes");
    return nextMs;
  } finally {
    void task.destroy();
  }
}

/** The first instant with another offset than `fromMs` has. */
function findChange(offsetAt: (instantMs: number) => number, fromMs: number, toMs: number): number {
  if (toMs - fromMs <= 1) return toMs;
  const middleMs = Math.floor((fromMs + toMs) / 2);
  return offsetAt(middleMs) === offsetAt(fromMs)
    ? findChange(offsetAt, middleMs, toMs)
    : findChange(offsetAt, fromMs, middleMs);
}

/** The first due time after `afterMs`. An interval keeps the rhythm of `lastDueMs`. */
export function nextDueTime(schedule: Schedule, lastDueMs: number, afterMs: number): number | undefined {
  if (schedule.kind === "cron") return nextCronTime(schedule.expression, schedule.timezone, afterMs);
  if (schedule.kind !== "interval") return undefined;
  return lastDueMs + (Math.floor((afterMs - lastDueMs) / schedule.everyMs) + 1) * schedule.everyMs;
}
