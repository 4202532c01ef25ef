import fc from "fast-check";
import { expect, test } from "vitest";
import { nextDueTime } from "../../../scheduler/runtime/due-times.ts";
import { parseSchedule } from "../../../spec/schedule.ts";

function timesOf(text, timezone, from, count) {
  const schedule = parseSchedule(text, timezone);
  const times = [Date.parse(from)];
  while (times.length <= count) times.push(nextDueTime(schedule, times[0], times.at(-1)));
  return times.slice(1).map((ms) => new Date(ms).toISOString().slice(5, 16));
}

test.each([
  [
    "a daily job whose time is skipped runs as much later",
    "30 2 * * *",
    "2026-03-28T12:00Z",
    ["03-29T01:30", "03-30T00:30"],
  ],
  [
    "a daily job whose time comes twice runs at the first",
    "30 2 * * *",
    "2026-10-24T12:00Z",
    ["10-25T00:30", "10-26T01:30"],
  ],
  [
    "an hourly job keeps its rhythm in spring",
    "30 * * * *",
    "2026-03-29T00:00Z",
    ["03-29T00:30", "03-29T01:30", "03-29T02:30"],
  ],
  [
    "an hourly job keeps its rhythm in autumn",
    "30 * * * *",
    "2026-10-24T23:59Z",
    ["10-25T00:30", "10-25T01:30", "10-25T02:30"],
  ],
  ["an interval takes no notice", "every 24h", "2026-03-28T12:00Z", ["03-29T12:00", "03-30T12:00"]],
  ["the 31st passes over short months", "0 12 31 * *", "2026-01-31T12:00Z", ["03-31T10:00", "05-31T10:00"]],
  ["Quartz's 1 is Sunday", "0 0 12 ? * 1", "2026-01-01T00:00Z", ["01-04T11:00", "01-11T11:00"]],
  ["Quartz's ranges and steps", "0 10/30 9 ? * 2-6 *", "2026-01-02T08:20Z", ["01-02T08:40", "01-05T08:10"]],
  ["Quartz's last day", "0 0 12 L * ? Europe/Berlin", "2026-02-01T00:00Z", ["02-28T11:00", "03-31T10:00"]],
  ["Quartz's third Friday", "0 0 12 ? * 6#3", "2026-01-01T00:00Z", ["01-16T11:00", "02-20T11:00"]],
  ["Quartz's last Friday", "0 0 12 ? * 6L", "2026-01-01T00:00Z", ["01-30T11:00", "02-27T11:00"]],
  ["cron's 0 is Sunday", "0 12 * * 0", "2026-01-01T00:00Z", ["01-04T11:00"]],
])("in Berlin, %s", (_, text, from, expected) => {
  expect(timesOf(text, "Europe/Berlin", from, expected.length)).toEqual(expected);
});

test.each([
  ["0 0 12 * * ? 2030", /year/],
  ["0 0 12 ? * 0", /outside Quartz's/],
  ["0 0 1 * 1", /both the day of the month and the day of the week/],
  ["61 * * * *", /schedule: .*minute/],
  ["0 0 30 2 *", /schedule: /],
  ["daily", /must be a cron expression/],
  ["100ms", /at least a second/],
  ["*/90 * * * *", /longer than its field/],
])("%s is refused", (text, message) => {
  expect(() => timesOf(text, undefined, "2026-01-01", 1)).toThrow(message);
});

test("in any zone, a daily job runs once on each day", () => {
  const zone = fc.constantFrom(
    "America/Santiago",
    "Australia/Lord_Howe",
    "America/St_Johns",
    "Asia/Kathmandu",
    "Europe/London",
  );
  fc.assert(
    fc.property(
      zone,
      fc.nat(22),
      fc.constantFrom(0, 15, 45),
      fc.constantFrom("03-01", "03-25", "09-01", "09-30", "10-20"),
      (timeZone, hour, minute, start) => {
        const schedule = parseSchedule(`${minute} ${hour} * * *`, timeZone);
        const dayOf = (ms) => Date.parse(new Date(ms).toLocaleDateString("sv", { timeZone })) / 86_400_000;
        let ms = nextDueTime(schedule, 0, Date.parse(`2026-${start}`));
        for (let day = 0; day < 14; day++) {
          const next = nextDueTime(schedule, 0, ms);
          expect(dayOf(next) - dayOf(ms)).toBe(1);
          ms = next;
        }
      },
    ),
    { seed: 1, numRuns: 100 },
  );
});

test("an interval that would end past the last date is refused", () =>
  expect(() => parseSchedule("1111111111110m", undefined)).toThrow("must be a cron expression"));
