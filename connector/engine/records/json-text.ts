import type { ByteWriter } from "./byte-writer.ts";
import { Char } from "./chars.ts";
import { type JsonInput, Kind, type Span } from "./json-input.ts";

const UNESCAPED = new Uint8Array(128);
for (const letter of '"\\/bfnrt') UNESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

const REPLACEMENT_CHARACTER = 0xfffd;
const isSurrogate = (code: number) => code >= 0xd800 && code <= 0xdfff;

function codeUnitAt(bytes: Buffer, escapeStart: number): number {
  let unit = 0;
  for (let position = escapeStart + 2; position < escapeStart + 6; position++) {
    unit = (unit << 4) | ((bytes[position] & 0xf) + (bytes[position] >> 6) * 9);
  }
  return unit;
}

/** The code point of a \u escape, joined with the next one if they are a surrogate pair. */
function codePointAt(bytes: Buffer, start: number): number {
  const high = codeUnitAt(bytes, start);
  if (high >> 10 !== 0x36 || bytes[start + 6] !== Char.Backslash || bytes[start + 7] !== Char.LowerU) return high;
  const low = codeUnitAt(bytes, start + 6);
  return low >> 10 === 0x37 ? 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff) : high;
}

function putUtf8(target: Buffer, start: number, code: number): number {
  const trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  let at = start;
  target[at++] = trailing === 0 ? code : (0xff80 >> trailing) | (code >> (6 * trailing));
  for (let shift = 6 * (trailing - 1); shift >= 0; shift -= 6) target[at++] = 0x80 | ((code >> shift) & 0x3f);
  return at;
}

/** Writes a string's content as UTF-8. Returns false if half a surrogate pair had to be replaced. */
export function writeUnescaped(input: JsonInput, span: Span, out: ByteWriter): boolean {
  const end = span.end - 1;
  if (span.plain) {
    out.copy(input.view, span.start + 1, end);
    return true;
  }
  const { bytes } = input;
  let at = out.reserve(end - span.start);
  const target = out.bytes;
  let exact = true;
  for (let position = span.start + 1; position < end; ) {
    const byte = bytes[position];
    if (byte !== Char.Backslash) {
      target[at++] = byte;
      position++;
    } else if (bytes[position + 1] !== Char.LowerU) {
      target[at++] = UNESCAPED[bytes[position + 1]];
      position += 2;
    } else {
      const code = codePointAt(bytes, position);
      if (isSurrogate(code)) exact = false;
      at = putUtf8(target, at, isSurrogate(code) ? REPLACEMENT_CHARACTER : code);
      position += code > 0xffff ? 12 : 6;
    }
  }
  out.length = at;
  return exact;
}

/** Writes a value as JSON with no spaces and no needless escapes. Numbers keep their digits, and keys their order. */
export function writeCompact(input: JsonInput, span: Span, out: ByteWriter): void {
  const { start, end } = span;
  if (span.plain) {
    out.copy(input.view, start, end);
    return;
  }
  const { bytes } = input;
  let at = out.reserve(end - start);
  const target = out.bytes;
  let inString = false;
  for (let position = start; position < end; ) {
    const byte = bytes[position];
    if (byte !== Char.Backslash) {
      if (byte === Char.Quote) inString = !inString;
      if (inString || byte > Char.Space) target[at++] = byte;
      position++;
      continue;
    }
    const isLong = bytes[position + 1] === Char.LowerU;
    const code = isLong ? codePointAt(bytes, position) : UNESCAPED[bytes[position + 1]];
    const escapeEnd = position + (code > 0xffff ? 12 : isLong ? 6 : 2);
    if (code < Char.Space || code === Char.Quote || code === Char.Backslash || isSurrogate(code)) {
      while (position < escapeEnd) target[at++] = bytes[position++];
    } else {
      at = putUtf8(target, at, code);
      position = escapeEnd;
    }
  }
  out.length = at;
}

/** A string's content, or any other value as compact JSON. Returns false if the text had to be repaired. */
export function writeText(input: JsonInput, span: Span, out: ByteWriter): boolean {
  if (span.kind === Kind.String) return writeUnescaped(input, span, out);
  writeCompact(input, span, out);
  return true;
}
