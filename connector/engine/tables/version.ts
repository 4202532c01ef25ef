import { identifier, literal } from "../clickhouse/sql.ts";
import { parseColumnType } from "./column-type.ts";
import { convert, parseTimestamp } from "./conversion.ts";
import type { ColumnDefinition } from "./definition.ts";
import { DELETED, type Layout, VERSION } from "./layout.ts";

/** SQL that maps values onto unsigned integers of `bits` bits, in the same order. Null stays null. */
interface Rank {
  sql: string;
  bits: number;
}

/** Text goes by its first 24 bytes. Numbers go by size, below other text, and timestamps by the instant, above it. */
function rankText(text: string): Rank {
  const instant = `concat(char(255), replaceRegexpAll(toString(${parseTimestamp(text, 6)}), '[^0-9]', ''))`;
  const digits = `replaceRegexpAll(${text}, '^0+', '')`;
  const number = `concat(char(position(concat(${digits}, '.'), '.')), replaceAll(${digits}, '.', ''))`;
  const ordered = `if(match(${text}, '^[0-9]{1,30}([.][0-9]+)?$'), ${number}, ifNull(${instant}, ${text}))`;
  return { sql: `reinterpretAsUInt256(reverse(toString(rightPad(${ordered}, 24, '\\0'))))`, bits: 192 };
}

function rank(value: string, type: string): Rank {
  const parsed = parseColumnType(type);
  const signed64 = (integer: string) => ({ sql: `bitXor(toUInt64(${integer}), 9223372036854775808)`, bits: 64 });
  switch (parsed.kind) {
    case "timestamp":
      return signed64(`reinterpretAsInt64(${parsed.precision === undefined ? `toInt64(${value})` : value})`);
    case "date":
    case "bool":
      return signed64(`toInt32(${value})`);
    case "integer":
    case "decimal":
    case "float": {
      if (parsed.kind === "integer" && parsed.bytes <= 8) {
        return parsed.signed ? signed64(`toInt64(${value})`) : { sql: value, bits: 64 };
      }
      const isDecimal128 = parsed.kind === "decimal" && parsed.bytes === 16;
      const decimal = isDecimal128 ? value : `toDecimal128OrNull(toString(${value}), 9)`;
      return { sql: `bitXor(reinterpretAsUInt128(${decimal}), bitShiftLeft(toUInt128(1), 127))`, bits: 128 };
    }
    default:
      return rankText(`toString(${value})`);
  }
}

/** A delete that carries no cursor takes the time of deletion. Where that is not comparable, it beats every version. */
function rankCursor(cursor: ColumnDefinition, deletedAt: ColumnDefinition | undefined, isRecent: string): Rank {
  const column = identifier(cursor.name);
  const { kind, nullable, text } = parseColumnType(cursor.type);
  if (!deletedAt || !nullable) return rank(column, cursor.type);
  const deleted = identifier(deletedAt.name);
  const time = `if(${isRecent}, ${convert(deleted, deletedAt.type, `Nullable(${text})`)}, NULL)`;
  const { sql, bits } = rank(
    ["timestamp", "date", "string"].includes(kind) ? `ifNull(${column}, ${time})` : column,
    cursor.type,
  );
  const cast = `toUInt${bits === 192 ? 256 : bits}`;
  return {
    sql: `ifNull(${cast}(${sql}), if(isNotNull(${deleted}) AND ${isRecent}, bitNot(${cast}(0)), ${cast}(0)))`,
    bits,
  };
}

/**
 * The column by which ReplacingMergeTree picks a key's winner: position, then arrival, then a bit by which a row's
 * cancellation beats the row. The server computes it, so inserted, copied and adopted rows are all ranked alike.
 */
export function versionColumn(layout: Layout, columns: ColumnDefinition[], rowId: string): ColumnDefinition {
  const named = (name: string | undefined) => columns.filter((column) => column.name === name);
  const position = layout.version.flatMap(named);
  const id = identifier(rowId);
  const isRecent = layout.versionSince ? `${id} >= ${literal(layout.versionSince)}` : "1";
  const cursor = position.at(-1);
  const { sql, bits } = cursor
    ? rankCursor(cursor, named(layout.deletes?.column)[0], isRecent)
    : { sql: "0", bits: 64 };
  const logFile = position.length > 1 && bits <= 128 ? identifier(position[0].name) : undefined;
  const type = bits === 64 && !logFile ? "UInt128" : "UInt256";
  const field = (value: string, shift: number) => `bitShiftLeft(to${type}(ifNull(${value}, 0)), ${shift})`;
  // The first half of a version 7 UUID is a time and a counter. Any other id counts as older than them all.
  const half = `reinterpretAsUInt64(toUUIDOrZero(${id}))`;
  const arrival = `${half} * (bitAnd(${half}, 0xF00000000000F000) = 0x7000)`;
  const fields = [
    ...(logFile ? [field(`toUInt64OrZero(extract(toString(${logFile}), '([0-9]+)$'))`, 192)] : []),
    field(sql, 64),
    `to${type}(${arrival} * 2 + ${DELETED})`,
  ];
  return { name: VERSION, type, clauses: `MATERIALIZED ${fields.reduce((high, low) => `bitOr(${high}, ${low})`)}` };
}
