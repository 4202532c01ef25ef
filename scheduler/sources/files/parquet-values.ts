// Writes the values that the Parquet library gives as JSON.
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { POWERS_OF_TEN } from "../../../connector/engine/records/decimal.ts";
import { DAY_SECONDS } from "../../../connector/engine/records/moment-reader.ts";
import { isText, skipPlain } from "../../../connector/engine/records/plain-text.ts";
import { writeAscii, writeOrdinaryNumber } from "../../json-digits.ts";
import { writeScaled } from "../formats/json-values.ts";
import { unscaledOf } from "../formats/logical-types.ts";
import { fractionOf, isoDay, secondsOf, writeClock, writeMoment } from "../formats/times.ts";

/** A Date goes no further. Some writers store infinity as a time past it. */
const DAYS_MAX = 1e8;

export class Decimal {
  readonly unscaled: number | bigint;

  constructor(
    stored: number | bigint | Uint8Array,
    readonly scale: number,
  ) {
    this.unscaled = stored instanceof Uint8Array ? unscaledOf(Buffer.from(stored)) : stored;
  }
}

/** A Date would drop all below milliseconds. */
class Moment {
  constructor(
    readonly ticks: bigint,
    readonly digits: number,
  ) {}
}

const momentParser = (digits: number) => (ticks: bigint) => new Moment(ticks, digits);

let lastDay = { number: Number.NaN, text: "" };

function dayText(number: number): string {
  if (number !== lastDay.number) lastDay = { number, text: isoDay(number) ?? `day ${number}` };
  return lastDay.text;
}

export const PARSERS = {
  timestampFromMilliseconds: momentParser(3),
  timestampFromMicroseconds: momentParser(6),
  timestampFromNanoseconds: momentParser(9),
  dateFromDays: dayText,
};

function writeNumber(value: number, out: ByteWriter): void {
  if (writeOrdinaryNumber(value, out)) return;
  if (!Number.isFinite(value)) writeAscii(`"${value}"`, out);
  // A float this large must not pass for a whole number with all its digits.
  else writeAscii(Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : `${value}`, out);
}

export function writeInstant(ticks: number | bigint, digits: number, out: ByteWriter): void {
  const fraction = fractionOf(ticks, POWERS_OF_TEN[digits]);
  const seconds = secondsOf(ticks, fraction, POWERS_OF_TEN[digits]);
  const day = Math.floor(seconds / DAY_SECONDS);
  if (Math.abs(day) <= DAYS_MAX) writeMoment(seconds, fraction, digits, true, out);
  else {
    out.text(`"${dayText(day)}T`);
    writeClock(seconds - day * DAY_SECONDS, fraction, digits, out);
    out.text('Z"');
  }
}

/** Old writers leave strings unmarked, so bytes that are text are taken for it. */
function writeBytes(bytes: Uint8Array, out: ByteWriter): void {
  out.byte(Char.Quote);
  const start = out.length;
  out.copyBytes(bytes);
  const { view, length } = out;
  if (!isText(view, start, length)) {
    out.length = start;
    out.text(`\\\\x${Buffer.from(bytes).toString("hex")}`);
  } else {
    out.length = skipPlain(view, start, length);
    for (let at = out.length - start; at < length - start; at++) out.jsonByte(bytes[at]);
  }
  out.byte(Char.Quote);
}

export function writeValue(value: unknown, out: ByteWriter): void {
  if (typeof value === "number") writeNumber(value, out);
  else if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) writeNumber(Number(value), out);
  else if (typeof value === "string") out.text(JSON.stringify(value));
  else if (typeof value !== "object" || value === null) writeAscii(`${value ?? null}`, out);
  else if (value instanceof Uint8Array) writeBytes(value, out);
  else if (value instanceof Moment) writeInstant(value.ticks, value.digits, out);
  else if (value instanceof Decimal) writeScaled(value.unscaled, value.scale, out);
  else {
    const isList = Array.isArray(value);
    out.byte(isList ? Char.OpenBracket : Char.OpenBrace);
    for (const [index, [key, member]] of Object.entries(value).entries()) {
      if (index > 0) out.byte(Char.Comma);
      if (!isList) out.text(`${JSON.stringify(key)}:`);
      writeValue(member, out);
    }
    out.byte(isList ? Char.CloseBracket : Char.CloseBrace);
  }
}
