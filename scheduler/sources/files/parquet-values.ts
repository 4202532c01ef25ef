// Writes the values that the Parquet library gives as JSON.
import { isUtf8 } from "node:buffer";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { writeAscii, writeDigits, writeOrdinaryNumber } from "../../json-digits.ts";

const DAY_SECONDS = 86_400;

/** JSON text that is written as it is. */
export class Raw {
  constructor(readonly json: string) {}
}

/** A Date would drop all below milliseconds. */
class Moment {
  constructor(
    readonly seconds: number,
    readonly fraction: number,
    readonly digits: number,
  ) {}
}

function momentParser(digits: number) {
  const perSecond = 10n ** BigInt(digits);
  return (ticks: bigint) => {
    const fraction = ((ticks % perSecond) + perSecond) % perSecond;
    return new Moment(Number((ticks - fraction) / perSecond), Number(fraction), digits);
  };
}

let lastDay = { number: Number.NaN, text: "" };

function dayText(number: number): string {
  if (number !== lastDay.number) {
    const date = new Date(number * DAY_SECONDS * 1000);
    lastDay = { number, text: Number.isNaN(date.getTime()) ? `day ${number}` : date.toISOString().split("T")[0] };
  }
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

function writeMoment({ seconds, fraction, digits }: Moment, out: ByteWriter): void {
  const day = Math.floor(seconds / DAY_SECONDS);
  const inDay = (seconds - day * DAY_SECONDS) | 0;
  out.byte(Char.Quote);
  writeAscii(dayText(day), out);
  writeAscii("T", out);
  writeDigits(inDay / 3600, 2, out);
  out.byte(Char.Colon);
  writeDigits((inDay % 3600) / 60, 2, out);
  out.byte(Char.Colon);
  writeDigits(inDay % 60, 2, out);
  out.byte(Char.Dot);
  writeDigits(fraction, digits, out);
  writeAscii('Z"', out);
}

/** Old writers leave strings unmarked, so bytes that are text are taken for it. */
function writeBytes(bytes: Uint8Array, out: ByteWriter): void {
  const start = out.reserve(bytes.length + 2);
  const target = out.bytes;
  let isPlain = true;
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index];
    target[start + 1 + index] = byte;
    if (byte < Char.Space || byte >= 0x80 || byte === Char.Quote || byte === Char.Backslash) isPlain = false;
  }
  if (isPlain) {
    target[start] = target[start + 1 + bytes.length] = Char.Quote;
    out.length += bytes.length + 2;
  } else
    out.text(
      JSON.stringify(isUtf8(bytes) ? Buffer.from(bytes).toString() : `\\x${Buffer.from(bytes).toString("hex")}`),
    );
}

export function writeValue(value: unknown, out: ByteWriter): void {
  if (typeof value === "number") writeNumber(value, out);
  else if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) writeNumber(Number(value), out);
  else if (typeof value === "string") out.text(JSON.stringify(value));
  else if (typeof value !== "object" || value === null) writeAscii(`${value ?? null}`, out);
  else if (value instanceof Uint8Array) writeBytes(value, out);
  else if (value instanceof Moment) writeMoment(value, out);
  else if (value instanceof Raw) writeAscii(value.json, out);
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
