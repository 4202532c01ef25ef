import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import type { ByteWriter } from "../byte-writer.ts";
import { Kind } from "../json-input.ts";
import { writeCompact, writeText } from "../json-text.ts";
import { type Encode, Fit } from "./encoder.ts";

/** Takes anything: scalars as their text, containers as compact JSON. */
export const encodeText: Encode = (input, span, out) => {
  if (span.plain) {
    const quotes = span.kind === Kind.String ? 1 : 0;
    out.varint(span.end - span.start - 2 * quotes);
    out.copy(input.view, span.start + quotes, span.end - quotes);
    return Fit.Exact;
  }
  const countAt = out.openCount(span.end - span.start);
  const start = out.length;
  const exact = writeText(input, span, out);
  out.closeCount(countAt, out.length - start);
  return exact ? Fit.Exact : Fit.Altered;
};

/** Compact JSON text, of any value or only of the given kind. */
export function jsonTextEncoder(only?: Kind): Encode {
  return (input, span, out) => {
    if (only !== undefined && span.kind !== only) return Fit.WrongKind;
    const countAt = out.openCount(span.end - span.start);
    const start = out.length;
    writeCompact(input, span, out);
    out.closeCount(countAt, out.length - start);
    return Fit.Exact;
  };
}

export function fixedStringEncoder(size: number): Encode {
  return (input, span, out) => {
    const end = out.length + size;
    const exact = writeText(input, span, out);
    if (out.length > end) return Fit.OutOfRange;
    out.zeros(end - out.length);
    return exact ? Fit.Exact : Fit.Altered;
  };
}

export function writeEnum(value: number, byteCount: number, out: ByteWriter): void {
  out.byte(value);
  if (byteCount === 2) out.byte(value >> 8);
}

/** By name, or else by number. */
export function enumEncoder(byteCount: number, members: ReadonlyMap<string, number>): Encode {
  const byText = new Map([...[...members.values()].map((value) => [String(value), value] as const), ...members]);
  return (input, span, out) => {
    const value = byText.get(input.text(span));
    if (value === undefined) return Fit.WrongKind;
    writeEnum(value, byteCount, out);
    return Fit.Exact;
  };
}

export const encodeUuid: Encode = (input, span, out) => {
  const text = span.kind === Kind.String ? input.text(span) : "";
  if (!/^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i.test(text)) return Fit.WrongKind;
  const at = out.claim(16);
  out.bytes.write(text.replaceAll("-", ""), at, "hex");
  // ClickHouse keeps a UUID as two little-endian halves.
  out.bytes.subarray(at, at + 16).swap64();
  return Fit.Exact;
};

export function ipEncoder(version: 4 | 6): Encode {
  return (input, span, out) => {
    const text = span.kind === Kind.String ? input.text(span) : "";
    const found = text.includes("%") ? 0 : isIP(text);
    if (found === 0 || found > version) return Fit.WrongKind;
    // A URL spells a dotted tail in hex. The library would take "::1.2.3.4" for "::ffff:1.2.3.4".
    const address =
      version === 4 ? text : new URL(`http://[${found === 4 ? "::ffff:" : ""}${text}]`).hostname.slice(1, -1);
    const bytes = ipaddr.parse(address).toByteArray();
    for (const byte of version === 4 ? bytes.reverse() : bytes) out.byte(byte);
    return Fit.Exact;
  };
}
