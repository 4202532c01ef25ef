import { literal } from "../clickhouse/sql.ts";
import { type ColumnType, isComposite, parseColumnType } from "./column-type.ts";

const integerDigits = ({ bytes, signed }: { bytes: number; signed: boolean }) =>
  String(2n ** BigInt(bytes * 8 - Number(signed))).length;

/** Whether ALTER can change a column from one type to the other with no value lost, whatever it holds. */
export function isWidening(fromType: string, toType: string): boolean {
  const [from, to] = [parseColumnType(fromType), parseColumnType(toType)];
  if (from.nullable && !to.nullable) return false;
  if (from.text === to.text) return true;
  switch (to.kind) {
    case "string":
      return ["bool", "integer", "decimal", "float", "date", "uuid", "ip", "enum"].includes(from.kind);
    case "integer":
      return from.kind === "integer" && from.bytes < to.bytes && (to.signed || !from.signed);
    case "decimal": {
      const wholeDigits = to.precision - to.scale;
      if (from.kind === "integer") return integerDigits(from) <= wholeDigits;
      return from.kind === "decimal" && from.scale <= to.scale && from.precision - from.scale <= wholeDigits;
    }
    case "float":
      return to.bytes === 8 && (from.kind === "float" || (from.kind === "integer" && from.bytes <= 4));
    case "date":
      return from.kind === "date" && from.bytes < to.bytes;
    case "timestamp":
      // Nanoseconds end in 2262, before the other precisions do.
      return (
        from.kind === "timestamp" &&
        to.precision !== undefined &&
        (from.precision ?? 0) <= to.precision &&
        to.precision < 9
      );
    case "enum":
      return from.kind === "enum" && [...from.members].every(([name, value]) => to.members.get(name) === value);
    default:
      return false;
  }
}

const ISO_TIMESTAMP =
  "^(19|2[0-2])[0-9]{2}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?(Z|[+-][0-9:]{2,5})?)?$";

/** Null unless `text` is ISO 8601: left alone, the server's parser makes a date of almost anything. */
export const parseTimestamp = (text: string, precision: number) =>
  `parseDateTime64BestEffortOrNull(if(match(${text}, '${ISO_TIMESTAMP}'), ${text}, ''), ${precision}, 'UTC')`;

function toText(value: string, type: ColumnType): string {
  if (type.kind === "timestamp") return `toString(${value}, 'UTC')`;
  return isComposite(type) ? `toJSONString(${value})` : `toString(${value})`;
}

function fromText(text: string, type: ColumnType): string {
  if (type.kind === "string") return text;
  if (isComposite(type)) return `JSONExtract(ifNull(${text}, ''), ${literal(type.text)})`;
  if (type.kind === "timestamp")
    return `accurateCastOrNull(${parseTimestamp(text, type.precision ?? 0)}, ${literal(type.text)})`;
  // Some versions throw on anything but an object.
  if (type.kind === "json")
    return `accurateCastOrNull(if(JSONType(${text}) = 'Object', ${text}, NULL), ${literal(type.text)})`;
  const source = type.kind === "date" ? `substring(${text}, 1, 10)` : text;
  const cast = `accurateCastOrNull(${source}, ${literal(type.text)})`;
  // The server wraps and clamps these where they do not fit.
  return type.kind === "date" || type.kind === "integer" ? `if(toString(${cast}) = ${source}, ${cast}, NULL)` : cast;
}

/** SQL for `value` as `toType`. It never throws: what does not convert is null, or the type's default. */
export function convert(value: string, fromType: string, toType: string): string {
  if (fromType === toType) return value;
  const [from, to] = [parseColumnType(fromType), parseColumnType(toType)];
  const converted = from.text === to.text || isWidening(from.text, to.text) ? value : fromText(toText(value, from), to);
  const filled = to.nullable || isComposite(to) ? converted : orDefault(converted, to);
  return `CAST(${filled}, ${literal(toType)})`;
}

function orDefault(value: string, to: ColumnType): string {
  return `ifNull(CAST(${value}, ${literal(`Nullable(${to.text})`)}), defaultValueOfTypeName(${literal(to.text)}))`;
}

/** SQL that is true where `convert` loses something: converted back, the value is another. */
export function losesValue(value: string, fromType: string, toType: string): string {
  const from = parseColumnType(fromType);
  const back = convert(convert(value, fromType, toType), toType, fromType);
  return `ifNull(${toText(back, from)} != ${toText(value, from)}, isNull(${back}) != isNull(${value}))`;
}

/** SQL for the text at `path` inside a column that holds JSON. */
export function extract(column: string, columnType: string, path: readonly string[]): string {
  const where = `ifNull(${toText(column, parseColumnType(columnType))}, ''), ${path.map(literal).join(", ")}`;
  return `multiIf(JSONType(${where}) = 'Null', NULL, JSONType(${where}) = 'String', JSONExtractString(${where}), JSONExtractRaw(${where}))`;
}
