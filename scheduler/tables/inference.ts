import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Fit } from "../../connector/engine/records/encoders/encoder.ts";
import { ValueEncoder } from "../../connector/engine/records/encoders/value-encoder.ts";
import { JsonInput, Kind, type Span, scanDocument } from "../../connector/engine/records/json-input.ts";
import { parseColumnType } from "../../connector/engine/tables/column-type.ts";

export const TEXT = "String";
const TIMESTAMP = "DateTime64(6, 'UTC')";

/** In each, a column gets the first type that holds its values exactly. */
const NUMBERS = [
  "Int64",
  "UInt64",
  "Int128",
  "Float64",
  "Decimal(38, 9)",
  "Decimal(38, 18)",
  "Decimal(76, 38)",
  "Int256",
];
const MOMENTS = ["Date32", TIMESTAMP, "DateTime64(9, 'UTC')"];
const [BOOLS, OBJECTS, TEXTS] = [["Bool"], ["JSON"], [TEXT]];

const HINTS = new Map(
  Object.entries({
    ...{
      string: TEXT,
      text: TEXT,
      bytes: TEXT,
      array: TEXT,
      bool: "Bool",
      boolean: "Bool",
      uuid: "UUID",
      decimal: "Decimal(38, 9)",
    },
    ...{ int: "Int64", integer: "Int64", uint: "UInt64", float: "Float64", number: "Float64", double: "Float64" },
    ...{ date: "Date32", datetime: TIMESTAMP, timestamp: TIMESTAMP, float32: "Float32", float64: "Float64" },
  }),
);

/** The type that a hint in `fields` stands for. Any other hint is a ClickHouse type. */
export function hintedType(hint: string, enableJson: boolean): string {
  if (["object", "map", "json"].includes(hint)) return enableJson ? "JSON" : TEXT;
  return (
    HINTS.get(hint) ?? hint.replace(/^(u?)int(\d+)$/, (_, unsigned, bits) => `${unsigned.toUpperCase()}Int${bits}`)
  );
}

/** Whether inference could have given a column this type. Any other was somebody's choice. */
export const isInferable = (type: string) =>
  [...NUMBERS, ...MOMENTS, ...BOOLS, ...OBJECTS].includes(parseColumnType(type).text);

const encoders = new Map<string, ValueEncoder>();
const scratch = new ByteWriter();

export function holds(type: string, input: JsonInput, span: Span): boolean {
  const encoder = encoders.get(type) ?? new ValueEncoder(parseColumnType(type), "text", { isInferred: true });
  encoders.set(type, encoder);
  scratch.length = 0;
  return encoder.write(input, span, scratch) === Fit.Exact;
}

function familyOf(input: JsonInput, span: Span, enableJson: boolean): string[] {
  if (span.kind === Kind.Number) return NUMBERS;
  if (span.kind === Kind.True || span.kind === Kind.False) return BOOLS;
  if (span.kind === Kind.Object && enableJson) return OBJECTS;
  const isMoment =
    span.kind === Kind.String &&
    /^\d{4}-\d\d-\d\d/.test(input.text(span)) &&
    MOMENTS.some((type) => holds(type, input, span));
  return isMoment ? MOMENTS : TEXTS;
}

/**
 * The type for a field, from the JSON text of some values that are not null. The kind that most of them have decides, so
 * that one bad record does not; with no such kind, text holds them all.
 */
export function inferType(texts: readonly string[], enableJson: boolean): string {
  const values = texts
    .map((text) => new JsonInput(Buffer.from(text)))
    .map((input) => ({ input, span: scanDocument(input) }));
  const families = values.map(({ input, span }) => familyOf(input, span, enableJson));
  const family =
    [...new Set(families)].find((one) => families.filter((other) => other === one).length * 2 > values.length) ?? TEXTS;
  const members = values.filter((_, index) => families[index] === family);
  const shareIn = (type: string) =>
    members.filter(({ input, span }) => holds(type, input, span)).length / members.length;
  return family.find((type) => shareIn(type) === 1) ?? family.find((type) => shareIn(type) > 0.5) ?? TEXT;
}

/** The types after `type` in its family that hold a value. Whether one also holds the stored values is for the table to say. */
export function widerTypes(type: string, input: JsonInput, span: Span): string[] {
  const { text } = parseColumnType(type);
  const family = [NUMBERS, MOMENTS].find((types) => types.includes(text)) ?? [];
  // UInt64 gives up the negatives, so it widens nothing.
  return family.slice(family.indexOf(text) + 1).filter((wider) => wider !== "UInt64" && holds(wider, input, span));
}
