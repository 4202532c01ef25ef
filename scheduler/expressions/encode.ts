import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { writeAscii, writeOrdinaryNumber } from "../json-digits.ts";
import { fail } from "./errors.ts";
import { descend, spend, spendOnText } from "./limits.ts";
import { isSafe } from "./numbers.ts";
import { Duration, Time, Zone } from "./time.ts";
import { formatDuration, formatTime } from "./time-text.ts";
import type { Value } from "./values.ts";

/** Longer strings are quicker to write natively. */
const SHORT_STRING_LENGTH = 48;

/** What has been written is a string with no escapes, which need not be scanned. */
export const PLAIN_STRING = Symbol("plain string");

/** Nothing if some JSON was written. A number was not written, since a float column needs no text. */
export type Written = undefined | typeof PLAIN_STRING | number;

/** Returns false, and writes nothing, unless `text` is ASCII that JSON need not escape. */
function writePlainString(text: string, out: ByteWriter): boolean {
  const { length } = text;
  const at = out.reserve(length + 2);
  const { view } = out;
  for (let index = 0; index < length; index++) {
    const code = text.charCodeAt(index);
    if (code < Char.Space || code > 0x7f || code === Char.Quote || code === Char.Backslash) return false;
    view.setUint8(at + 1 + index, code);
  }
  view.setUint8(at, Char.Quote);
  view.setUint8(at + 1 + length, Char.Quote);
  out.length = at + length + 2;
  return true;
}

function writeString(text: string, out: ByteWriter): Written {
  if (text.length <= SHORT_STRING_LENGTH && writePlainString(text, out)) return PLAIN_STRING;
  const quoted = JSON.stringify(text);
  spendOnText(quoted.length);
  out.text(quoted);
  return undefined;
}

function writeContainer(container: Value[] | Map<string, Value>, out: ByteWriter, depth: number): void {
  const isList = Array.isArray(container);
  const inside = descend(depth, isList ? container.length : container.size);
  out.byte(isList ? Char.OpenBracket : Char.OpenBrace);
  const start = out.length;
  for (const [key, item] of container.entries()) {
    if (out.length > start) out.byte(Char.Comma);
    if (typeof key === "string") {
      writeString(key, out);
      out.byte(Char.Colon);
    }
    writeValue(item, out, inside);
  }
  out.byte(isList ? Char.CloseBracket : Char.CloseBrace);
}

/** Appends the value as JSON. A duration is its nanoseconds. */
export function writeValue(value: Value, out: ByteWriter, depth = 0): void {
  if (typeof value === "string") writeString(value, out);
  else if (typeof value === "number") writeNumber(value, out);
  else if (typeof value === "bigint") writeInteger(value, out);
  else if (typeof value !== "object" || value === null) writeAscii(`${value}`, out);
  else if (value instanceof Duration) writeInteger(value.ns, out);
  else if (value instanceof Time || value instanceof Zone) writeString(toText(value), out);
  else writeContainer(value, out, depth);
}

/** The same for an expression's result. Past 2^53, a column goes by a number's digits to tell whether it is an id. */
export function writeResult(value: Value, out: ByteWriter): Written {
  if (typeof value === "string") return writeString(value, out);
  if (typeof value === "number" && isSafe(value)) return value;
  writeValue(value, out);
  return undefined;
}

function writeNumber(value: number, out: ByteWriter): void {
  if (writeOrdinaryNumber(value, out)) return;
  if (!Number.isFinite(value)) fail("a number is not finite");
  writeAscii(`${value}`, out);
}

function writeInteger(value: bigint, out: ByteWriter): void {
  spend(8);
  writeAscii(String(value), out);
}

export function toJson(value: Value): string {
  spend(16);
  const out = new ByteWriter(64);
  writeValue(value, out);
  return out.bytes.toString("utf8", 0, out.length);
}

/** A value as text, with nil as the empty string. */
export function toText(value: Value): string {
  if (typeof value === "string") return value;
  if (value === null) return "";
  if (typeof value !== "object") return String(value);
  if (value instanceof Time) return formatTime(value);
  if (value instanceof Duration) return formatDuration(value);
  return value instanceof Zone ? value.name : toJson(value);
}
