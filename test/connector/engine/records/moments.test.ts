import { expect, test } from "vitest";
import { JsonInput, scanDocument } from "../../../../connector/engine/records/json-input.ts";
import { MomentReader } from "../../../../connector/engine/records/moment-reader.ts";

const moment = new MomentReader();

function read(value) {
  const input = new JsonInput(Buffer.from(JSON.stringify(value)));
  const span = scanDocument(input);
  const isRead = typeof value === "number" ? moment.readEpoch(input, span) : moment.read(input, span);
  return isRead ? new Date(moment.epochMs).toISOString() : undefined;
}

test.each([
  "2021-01-02",
  "2021/1/2",
  "2021.01.02",
  "2021 Jan 2",
  "21-01-02",
  "20210102",
  "2 January 2021",
  "Jan 2, 2021",
  " 2021-01-02 ",
  "2021-01-01T24:00:00",
  "2021-01-02 00:00",
  "2021-01-02 12:00 AM",
  "2021-01-02t00:00:00z",
  "20210102T000000Z",
  "2021-01-02T05:30:00+0530",
  "2021-01-02T05:00:00 +05",
  "2021-01-02T08:00:00 GMT+08:00",
  "2021-01-01 16:00:00 PST",
  "2021-01-02T01:00:00 Europe/Paris",
  "2021-01-02T01:00:00+01:00[Europe/Paris]",
  "Sat, 02 Jan 2021 00:00:00 GMT",
  1609545600,
  1609545600000,
  1609545600000000,
  1609545600000000000,
])("%j is the start of 2 January 2021", (value) => {
  expect(read(value)).toBe("2021-01-02T00:00:00.000Z");
});

test.each([
  "",
  "2021-02-30",
  "2100-02-29",
  "2021-13-01",
  "0000-00-00",
  "01/02/2021",
  "01/02/21",
  "2021-01-02T23:59:60Z",
  "2021-01-02T24:00:01",
  "2021-01-02T00:00:00+25:00",
  "2021-01-02T00:00:00 IST",
  "2021-01-02T00:00:00 Mars/Olympus",
  "2021-01-02 BC",
  "2021-01-02 13:00 PM",
  "infinity",
  "15-Mar-21",
  20210230,
  202101020304,
])("%j is refused", (value) => {
  expect(read(value)).toBeUndefined();
});

test("every day of 400 years is the day that Date says", () => {
  for (let day = -25_567; day < 120_530; day++) {
    const iso = new Date(day * 86_400_000).toISOString();
    if (read(iso) !== iso) expect(read(iso)).toBe(iso);
  }
});

test("a region's clock changes are followed, and a repeated hour takes its first reading", () => {
  expect(read("2021-07-01 02:00:00 Europe/Paris")).toBe("2021-07-01T00:00:00.000Z");
  expect(read("2021-10-31 02:30:00 Europe/Paris")).toBe("2021-10-31T00:30:00.000Z");
  expect(read("2021-10-31 03:30:00 Europe/Paris")).toBe("2021-10-31T02:30:00.000Z");
});

test("an epoch may be negative or have a fraction", () => {
  expect(read(-1.5)).toBe("1969-12-31T23:59:58.500Z");
});
