import { identifier } from "../clickhouse/sql.ts";
import { parseColumnType } from "./column-type.ts";
import { convert, parseTimestamp } from "./conversion.ts";
import type { ColumnDefinition } from "./definition.ts";
import { DELETED, VERSION } from "./layout.ts";

/** Maps a column's values onto unsigned integers of `bits` bits, in the same order, with null lowest. */
function rank(column: string, type: string): { sql: string; bits: number } {
  const parsed = parseColumnType(type);
  const signed64 = (value: string) => ({ sql: `bitXor(toUInt64(${value}), 9223372036854775808)`, bits: 64 });
  switch (parsed.kind) {
    case "timestamp":
      return signed64(`reinterpretAsInt64(${parsed.precision === undefined ? `toInt64(${column})` : column})`);
    case "date":
    case "bool":
      return signed64(`toInt32(${column})`);
    case "integer":
    case "decimal":
    case "float": {
      if (parsed.kind === "integer" && parsed.bytes <= 8) {
        return parsed.signed ? signed64(`toInt64(${column})`) : { sql: column, bits: 64 };
      }
      const isDecimal128 = parsed.kind === "decimal" && parsed.bytes === 16;
      const decimal = isDecimal128 ? column : `toDecimal128OrNull(toString(${column}), 9)`;
      return { sql: `bitXor(reinterpretAsUInt128(${decimal}), bitShiftLeft(toUInt128(1), 127))`, bits: 128 };
    }
    default: {
      // Text goes by its first 24 bytes; timestamps by the instant, and whole numbers by size.
      const text = `toString(${column})`;
      const instant = `replaceRegexpAll(toString(${parseTimestamp(text, 6)}), '[^0-9]', '')`;
      const ordered = `if(match(${text}, '^[0-9]{1,24}$'), leftPad(${text}, 24, '0'), ifNull(${instant}, ${text}))`;
      return { sql: `reinterpretAsUInt256(reverse(toString(rightPad(${ordered}, 24, '\\0'))))`, bits: 192 };
    }
  }
}

/** A delete that carries no cursor takes the time of deletion. Where that is not comparable, it beats every version. */
function rankPosition(
  cursor: ColumnDefinition,
  deletedAt: ColumnDefinition | undefined,
): { sql: string; bits: number } {
  const column = identifier(cursor.name);
  const { kind, nullable, text } = parseColumnType(cursor.type);
  if (!deletedAt || !nullable) return rank(column, cursor.type);
  const deleted = identifier(deletedAt.name);
  if (kind === "timestamp" || kind === "date" || kind === "string") {
    return rank(`ifNull(${column}, ${convert(deleted, deletedAt.type, `Nullable(${text})`)})`, cursor.type);
  }
  const { sql, bits } = rank(column, cursor.type);
  const type = `UInt${bits === 192 ? 256 : bits}`;
  return { sql: `ifNull(to${type}(${sql}), if(isNull(${deleted}), to${type}(0), bitNot(to${type}(0))))`, bits };
}

/**
 * The column by which ReplacingMergeTree picks a key's winner: position, then arrival, then a bit by which a row's
 * cancellation beats the row. The server computes it, so inserted, copied and adopted rows are all ranked alike.
 */
export function versionColumn(
  position: ColumnDefinition[],
  rowId: string,
  deletedAt?: ColumnDefinition,
): ColumnDefinition {
  const { sql, bits } = rankPosition(position[position.length - 1], deletedAt);
  const logFile = position.length > 1 && bits <= 128 ? identifier(position[0].name) : undefined;
  const type = bits === 64 && !logFile ? "UInt128" : "UInt256";
  const field = (value: string, shift: number) => `bitShiftLeft(to${type}(ifNull(${value}, 0)), ${shift})`;
  const id = identifier(rowId);
  // The first half of a version 7 UUID is a time and a counter. Any other id counts as older than them all.
  const arrival = `if(${id} < '1' AND substring(${id}, 15, 1) = '7', reinterpretAsUInt64(toUUIDOrZero(${id})), 0)`;
  const fields = [
    ...(logFile ? [field(`toUInt64OrZero(extract(toString(${logFile}), '([0-9]+)$'))`, 192)] : []),
    field(sql, 64),
    `to${type}(${arrival} * 2 + ${DELETED})`,
  ];
  return { name: VERSION, type, clauses: `MATERIALIZED ${fields.reduce((high, low) => `bitOr(${high}, ${low})`)}` };
}
