import { Digits } from "../../connector/engine/records/decimal.ts";
import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import { Members } from "../../connector/engine/records/members.ts";
import { spend, spendOnText } from "./limits.ts";
import { parseNumber } from "./numbers.ts";
import type { Value, ValueMap } from "./values.ts";

/** Past this, joined strings become ropes, and the native decoder is quicker. */
const SHORT_STRING_BYTES = 12;

function decodeString(input: JsonInput, span: Span): string {
  const end = span.end - 1;
  let at = span.start + 1;
  if (span.plain && end - at <= SHORT_STRING_BYTES) {
    const { view } = input;
    let text = "";
    let bits = 0;
    for (; at + 4 <= end; at += 4) {
      const word = view.getInt32(at, true);
      bits |= word;
      text += String.fromCharCode(word & 0xff, (word >> 8) & 0xff, (word >> 16) & 0xff, word >>> 24);
    }
    for (; at < end; at++) {
      const byte = view.getUint8(at);
      bits |= byte;
      text += String.fromCharCode(byte);
    }
    if ((bits & 0x80808080) === 0) return text;
  }
  spendOnText(span.end - span.start);
  return input.text(span);
}

function decodeContainer(input: JsonInput, span: Span): Value {
  // Each level walks its bytes anew.
  spendOnText(span.end - span.start);
  spend(8);
  const members = new Members().open(input, span);
  const container: Value[] | ValueMap = span.kind === Kind.Array ? [] : new Map();
  while (members.next(input)) {
    spend(1);
    const item = decode(input, members.value);
    if (Array.isArray(container)) container.push(item);
    else container.set(decodeString(input, members.key), item);
  }
  return container;
}

export function decode(input: JsonInput, span: Span): Value {
  switch (span.kind) {
    case Kind.String:
      return decodeString(input, span);
    case Kind.Number:
      if (span.number.digitCount <= Digits.Exact || span.number.asPrintedDouble() > 0) return span.number.toNumber();
      spendOnText(span.end - span.start);
      return parseNumber(input.source(span));
    case Kind.True:
      return true;
    case Kind.False:
      return false;
    case Kind.Object:
    case Kind.Array:
      return decodeContainer(input, span);
    default:
      return null;
  }
}
