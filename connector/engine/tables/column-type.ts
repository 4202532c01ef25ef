import { splitList, topLevel, unquote } from "../clickhouse/sql.ts";

type Shape =
  | { kind: "bool" | "uuid" | "ip" | "float" | "date" | "fixedString"; bytes: number }
  | { kind: "integer"; bytes: number; signed: boolean }
  | { kind: "decimal"; bytes: number; precision: number; scale: number }
  /** A DateTime has no precision. */
  | { kind: "timestamp"; bytes: number; precision?: number; zone?: string }
  | { kind: "enum"; bytes: number; members: Map<string, number> }
  | { kind: "string" | "json" | "other" }
  | { kind: "array"; element: ColumnType }
  | { kind: "map"; key: ColumnType; value: ColumnType }
  | { kind: "tuple"; elements: { name: string; type: ColumnType }[] };

/** `text` is the type without Nullable and LowCardinality. */
export type ColumnType = Shape & { text: string; nullable: boolean };

const PLAIN: Record<string, Shape> = {
  Bool: { kind: "bool", bytes: 1 },
  Float32: { kind: "float", bytes: 4 },
  Float64: { kind: "float", bytes: 8 },
  Date: { kind: "date", bytes: 2 },
  Date32: { kind: "date", bytes: 4 },
  UUID: { kind: "uuid", bytes: 16 },
  IPv4: { kind: "ip", bytes: 4 },
  IPv6: { kind: "ip", bytes: 16 },
  String: { kind: "string" },
  JSON: { kind: "json" },
};

function tupleElement(text: string, index: number): { name: string; type: ColumnType } {
  const space = topLevel(text).indexOf(" ");
  const name = space < 0 ? String(index + 1) : unquote(text.slice(0, space));
  return { name, type: parseColumnType(text.slice(space + 1)) };
}

function enumMember(text: string): [string, number] {
  const equals = text.lastIndexOf("=");
  return [unquote(text.slice(0, equals).trim()), Number(text.slice(equals + 1))];
}

function shapeOf(name: string, parameters: string[]): Shape {
  const integer = /^(U?)Int(\d+)$/.exec(name);
  if (integer) return { kind: "integer", signed: integer[1] === "", bytes: Number(integer[2]) / 8 };
  const [first, second] = parameters;
  switch (name) {
    case "Decimal": {
      const precision = Number(first);
      const bytes = precision <= 9 ? 4 : precision <= 18 ? 8 : precision <= 38 ? 16 : 32;
      return { kind: "decimal", bytes, precision, scale: Number(second) };
    }
    case "DateTime":
      return { kind: "timestamp", bytes: 4, zone: first && unquote(first) };
    case "DateTime64":
      return { kind: "timestamp", bytes: 8, precision: Number(first), zone: second && unquote(second) };
    case "FixedString":
      return { kind: "fixedString", bytes: Number(first) };
    case "Enum8":
    case "Enum16":
      return { kind: "enum", bytes: name === "Enum8" ? 1 : 2, members: new Map(parameters.map(enumMember)) };
    case "Array":
      return { kind: "array", element: parseColumnType(first) };
    case "Map":
      return { kind: "map", key: parseColumnType(first), value: parseColumnType(second) };
    case "Tuple":
      return { kind: "tuple", elements: parameters.map(tupleElement) };
    default:
      return Object.hasOwn(PLAIN, name) ? PLAIN[name] : { kind: "other" };
  }
}

/** Reads a type as the server spells it. The client library's parser knows neither JSON nor named tuples. */
export function parseColumnType(type: string): ColumnType {
  const [, name = type, inside = ""] = /^(\w+)\((.*)\)$/s.exec(type) ?? [];
  const parameters = splitList(inside);
  if (name === "Nullable") return { ...parseColumnType(inside), nullable: true };
  if (name === "LowCardinality") return parseColumnType(inside);
  if (name === "SimpleAggregateFunction") return parseColumnType(parameters[1]);
  return { ...shapeOf(name, parameters), text: type, nullable: false };
}

export const isComposite = ({ kind }: ColumnType) => kind === "array" || kind === "map" || kind === "tuple";

/** `type`, able to hold null if ClickHouse allows that. */
export function asNullable(type: string): string {
  const parsed = parseColumnType(type);
  if (parsed.nullable || isComposite(parsed) || parsed.kind === "other") return type;
  return type.startsWith("LowCardinality") ? `LowCardinality(Nullable(${parsed.text}))` : `Nullable(${type})`;
}

/** `type`, unable to hold null. */
export function asRequired(type: string): string {
  const { nullable, text } = parseColumnType(type);
  if (!nullable) return type;
  return type.startsWith("LowCardinality") ? `LowCardinality(${text})` : text;
}
