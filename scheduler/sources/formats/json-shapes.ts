import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { type JsonInput, Kind, type Span } from "../../../connector/engine/records/json-input.ts";
import { Members } from "../../../connector/engine/records/members.ts";
import type { StatedType } from "../stream.ts";
import { closeWith } from "./json-values.ts";
import {
  CONNECT_DECIMAL,
  CONNECT_PRECISION,
  decimalType,
  INTEGER_MEANINGS,
  VARIABLE_DECIMAL,
  writeDecimal,
} from "./logical-types.ts";
import { asInteger, damaged } from "./wire.ts";

/** What a schema says of a value that is JSON already. */
export interface Shape extends StatedType {
  /** Spells out a value of this kind, where it or a part of it is in one of Kafka Connect's encodings. */
  respell?: { kind: Kind; write(input: JsonInput, span: Span, out: ByteWriter): void };
}

export function writeShaped(shape: Shape | undefined, input: JsonInput, span: Span, out: ByteWriter): void {
  if (shape?.respell?.kind === span.kind) shape.respell.write(input, span, out);
  else out.copy(input.view, span.start, span.end);
}

export function objectShape(fields: Map<string, Shape>): Shape {
  function write(input: JsonInput, span: Span, out: ByteWriter): void {
    out.byte(Char.OpenBrace);
    for (const members = new Members().open(input, span); members.next(input); out.byte(Char.Comma)) {
      out.copy(input.view, members.key.start, members.key.end);
      out.byte(Char.Colon);
      writeShaped(fields.get(input.text(members.key)), input, members.value, out);
    }
    closeWith(Char.CloseBrace, out);
  }
  const isEncoded = [...fields.values()].some(({ respell }) => respell);
  return { type: "object", fields, respell: isEncoded ? { kind: Kind.Object, write } : undefined };
}

export function arrayShape(item: Shape): Shape {
  function write(input: JsonInput, span: Span, out: ByteWriter): void {
    out.byte(Char.OpenBracket);
    for (const members = new Members().open(input, span); members.next(input); out.byte(Char.Comma))
      writeShaped(item, input, members.value, out);
    closeWith(Char.CloseBracket, out);
  }
  return { type: "array", respell: item.respell && { kind: Kind.Array, write } };
}

const writeBase64Decimal = (text: unknown, scale: unknown, out: ByteWriter) =>
  writeDecimal(Buffer.from(String(text), "base64"), Number(scale), out);

/** For the semantic types of Kafka Connect and Debezium. */
export function connectShape(name: unknown, parameters: Record<string, unknown> = {}): Shape | undefined {
  if (name === CONNECT_DECIMAL) {
    const { scale = 0, [CONNECT_PRECISION]: precision } = parameters;
    return {
      type: decimalType(precision, scale),
      respell: { kind: Kind.String, write: (input, span, out) => writeBase64Decimal(input.text(span), scale, out) },
    };
  }
  if (name === VARIABLE_DECIMAL) {
    const write = (input: JsonInput, span: Span, out: ByteWriter) => {
      const { value, scale } = JSON.parse(input.source(span));
      writeBase64Decimal(value, scale, out);
    };
    return { type: decimalType(), respell: { kind: Kind.Object, write } };
  }
  // Avro's names have no dot, and here they could be anyone's titles.
  const meaning = String(name).includes(".") ? INTEGER_MEANINGS.get(name) : undefined;
  if (!meaning) return undefined;
  const write = (input: JsonInput, span: Span, out: ByteWriter) => {
    const digits = input.source(span);
    meaning.write(/^-?\d{1,19}$/.test(digits) ? asInteger(BigInt(digits)) : damaged("a time is no whole number"), out);
  };
  return { type: meaning.type, respell: { kind: Kind.Number, write } };
}
