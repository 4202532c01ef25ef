import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { POWERS_OF_TEN } from "../../../connector/engine/records/decimal.ts";
import { DAY_SECONDS } from "../../../connector/engine/records/moment-reader.ts";
import { writeDigits } from "../../json-digits.ts";
import { constant, writeConstant, writeInteger } from "./json-values.ts";
import { damaged, type Integer } from "./wire.ts";

/** What a whole number stands for. */
export interface Meaning {
  type: string;
  write(value: Integer, out: ByteWriter): void;
}

const DAYS_KEPT_MAX = 50_000;
const dayTexts = new Map<number, DataView>();
const [LETTER_T, LETTER_Z] = Buffer.from("TZ");

/** Nothing for one that no Date can hold. */
export function isoDay(day: number): string | undefined {
  const date = new Date(day * DAY_SECONDS * 1000);
  return Number.isNaN(date.getTime()) ? undefined : date.toISOString().split("T")[0];
}

/** It opens the quotes. */
function writeDay(day: number, out: ByteWriter): void {
  let text = dayTexts.get(day);
  if (!text) {
    if (dayTexts.size >= DAYS_KEPT_MAX) dayTexts.clear();
    text = constant(`"${isoDay(day) ?? damaged("a date is out of range")}`);
    dayTexts.set(day, text);
  }
  writeConstant(text, out);
}

export function writeClock(seconds: number, fraction: number, precision: number, out: ByteWriter): void {
  const hours = Math.floor(seconds / 3600);
  const rest = (seconds - hours * 3600) | 0;
  if (hours < 100) writeDigits(hours, 2, out);
  else writeInteger(hours, out);
  out.byte(Char.Colon);
  writeDigits(rest / 60, 2, out);
  out.byte(Char.Colon);
  writeDigits(rest % 60, 2, out);
  out.byte(Char.Dot);
  writeDigits(fraction, precision, out);
}

export function writeMoment(seconds: number, fraction: number, precision: number, isUtc: boolean, out: ByteWriter) {
  const day = Math.floor(seconds / DAY_SECONDS);
  writeDay(day, out);
  out.byte(LETTER_T);
  writeClock(seconds - day * DAY_SECONDS, fraction, precision, out);
  if (isUtc) out.byte(LETTER_Z);
  out.byte(Char.Quote);
}

/** What is left of a count of ticks past its last whole second. */
export function fractionOf(ticks: Integer, perSecond: number): number {
  if (typeof ticks === "number" && ticks >= 0) return ticks - Math.floor(ticks / perSecond) * perSecond;
  return (Number(BigInt(ticks) % BigInt(perSecond)) + perSecond) % perSecond;
}

export const secondsOf = (ticks: Integer, fraction: number, perSecond: number) =>
  Math.round((Number(ticks) - fraction) / perSecond);

export const timestampType = (precision: number) => `DateTime64(${precision}, 'UTC')`;

export const DAYS: Meaning = {
  type: "Date32",
  write(day, out) {
    writeDay(Number(day), out);
    out.byte(Char.Quote);
  },
};

/** One that is not in UTC is a wall clock's, and is written with no zone. */
export function timestamp(precision: number, isUtc: boolean): Meaning {
  const perSecond = POWERS_OF_TEN[precision];
  return {
    type: timestampType(precision),
    write(ticks, out) {
      const fraction = fractionOf(ticks, perSecond);
      writeMoment(secondsOf(ticks, fraction, perSecond), fraction, precision, isUtc, out);
    },
  };
}

/** MySQL's may be negative, or longer than a day. */
export function timeOfDay(precision: number): Meaning {
  const perSecond = POWERS_OF_TEN[precision];
  return {
    type: "String",
    write(ticks, out) {
      const size = ticks < 0 ? -ticks : ticks;
      const fraction = fractionOf(size, perSecond);
      out.byte(Char.Quote);
      if (ticks < 0) out.byte(Char.Minus);
      writeClock(secondsOf(size, fraction, perSecond), fraction, precision, out);
      out.byte(Char.Quote);
    },
  };
}
