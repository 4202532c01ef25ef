import { isUtf8 } from "node:buffer";
import { Char } from "./chars.ts";

/** Longer text is quicker to check natively. */
const SHORT_TEXT_BYTES = 512;

export const needsEscape = (byte: number) => byte < Char.Space || byte === Char.Quote || byte === Char.Backslash;

/** The next byte that a JSON string must escape, or `end`. */
export function skipPlain(view: DataView, start: number, end: number): number {
  let position = start;
  // Eight bytes at a time: a byte's top bit is set if it is a quote, a backslash or a control character.
  for (const last = end - 8; position <= last; position += 8) {
    const a = view.getInt32(position, true);
    const b = view.getInt32(position + 4, true);
    const low = (((a ^ 0x02020202) - 0x21212121) | ((a ^ 0x5c5c5c5c) - 0x01010101)) & ~a & 0x80808080;
    const high = (((b ^ 0x02020202) - 0x21212121) | ((b ^ 0x5c5c5c5c) - 0x01010101)) & ~b & 0x80808080;
    if ((low | high) !== 0) {
      // Counts the bytes before the first stop, with no branch to mispredict.
      const lowBytes = (32 - Math.clz32(~low & (low - 1))) >> 3;
      return position + lowBytes + (-(lowBytes >> 2) & ((32 - Math.clz32(~high & (high - 1))) >> 3));
    }
  }
  while (position < end && !needsEscape(view.getUint8(position))) position++;
  return position;
}

/** Whether the bytes are UTF-8. */
export function isText(view: DataView, start: number, end: number): boolean {
  if (end - start <= SHORT_TEXT_BYTES) {
    let bits = 0;
    let at = start;
    for (; at + 8 <= end; at += 8) bits |= view.getInt32(at, true) | view.getInt32(at + 4, true);
    if (at > start) bits |= view.getInt32(end - 8, true) | view.getInt32(end - 4, true);
    else for (; at < end; at++) bits |= view.getUint8(at);
    if ((bits & 0x80808080) === 0) return true;
  }
  return isUtf8(new Uint8Array(view.buffer, view.byteOffset + start, end - start));
}
