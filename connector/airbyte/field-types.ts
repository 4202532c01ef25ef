import { isDeepStrictEqual } from "node:util";
import type { JsonSchema } from "../../spec/airbyte.ts";
import type { Reading } from "../engine/records/encoders/encoder.ts";

/** Each of Airbyte's types: its column, and how values are read into it. */
const FIELD_TYPES = {
  boolean: { type: "Bool", reading: "text" },
  integer: { type: "Int64", reading: "text" },
  number: { type: "Decimal(38, 9)", reading: "text" },
  string: { type: "String", reading: "text" },
  date: { type: "Date32", reading: "timestamp" },
  timestamp: { type: "DateTime64(6)", reading: "timestamp" },
  localTimestamp: { type: "DateTime64(6)", reading: "localTimestamp" },
  zonedTime: { type: "String", reading: "zonedTime" },
  time: { type: "String", reading: "time" },
  object: { type: "String", reading: "object" },
  array: { type: "String", reading: "array" },
  union: { type: "String", reading: "json" },
  unknown: { type: "String", reading: "text" },
} as const satisfies Record<string, { type: string; reading: Reading }>;

type AirbyteType = keyof typeof FIELD_TYPES;

const WELL_KNOWN = new Map<string, AirbyteType>([
  ["String", "string"],
  ["BinaryData", "string"],
  ["Boolean", "boolean"],
  ["Integer", "integer"],
  ["Number", "number"],
  ["Date", "date"],
  ["TimestampWithTimezone", "timestamp"],
  ["TimestampWithoutTimezone", "localTimestamp"],
  ["TimeWithTimezone", "zonedTime"],
  ["TimeWithoutTimezone", "time"],
]);

const isSchema = (value: unknown): value is JsonSchema =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The schemas that a value may match, with unions flattened and null left out. */
function alternatives(schema: unknown): JsonSchema[] {
  if (!isSchema(schema)) return [{}];
  if (Array.isArray(schema.type)) {
    return schema.type.flatMap((type) => alternatives(isSchema(type) ? type : { ...schema, type }));
  }
  if (schema.type === "null") return [];
  const members =
    schema.type === undefined && schema.$ref === undefined && (schema.oneOf ?? schema.anyOf ?? schema.allOf);
  return members ? [members].flat().flatMap(alternatives) : [schema];
}

function stringType({ format, airbyte_type }: JsonSchema): AirbyteType {
  if (format === "date") return "date";
  if (format === "date-time") return airbyte_type === "timestamp_without_timezone" ? "localTimestamp" : "timestamp";
  if (format === "time") return airbyte_type === "time_without_timezone" ? "time" : "zonedTime";
  return "string";
}

function singleType(schema: JsonSchema): AirbyteType {
  switch (schema.type) {
    case "boolean":
    case "array":
    case "object":
      return schema.type;
    case "integer":
    case "int":
      return "integer";
    case "number":
      return schema.airbyte_type === "integer" ? "integer" : "number";
    case "string":
      return stringType(schema);
    case undefined:
      if (typeof schema.$ref !== "string") return schema.properties ? "object" : "unknown";
      return WELL_KNOWN.get(schema.$ref.replace("WellKnownTypes.json#/definitions/", "")) ?? "unknown";
    default:
      return "unknown";
  }
}

function airbyteType(schema: unknown): AirbyteType {
  // Objects or arrays of different shapes make a union, as they do in Airbyte's own destination.
  const [first, ...others] = alternatives(schema).map((one) => ({
    type: singleType(one),
    shape: [one.properties, one.items],
  }));
  if (!first) return "unknown";
  const isContainer = first.type === "object" || first.type === "array";
  return others.every((other) => (isContainer ? isDeepStrictEqual(other, first) : other.type === first.type))
    ? first.type
    : "union";
}

/** The column's type, without Nullable, for a field's schema. */
export function columnTypeFor(schema: unknown, enableJson: boolean): { type: string; reading: Reading } {
  const type = airbyteType(schema);
  return type === "object" && enableJson ? { type: "JSON", reading: "object" } : FIELD_TYPES[type];
}

/** The fields of an object's schema. */
export function propertiesOf(schema: unknown): Map<string, unknown> {
  return new Map(
    alternatives(schema).flatMap(({ properties }) => (isSchema(properties) ? Object.entries(properties) : [])),
  );
}
