import { identifier, mentions, splitList, topLevel } from "../clickhouse/sql.ts";
import { parseColumnType } from "./column-type.ts";
import type { ColumnDefinition } from "./definition.ts";

/** The server keeps expiry times in 32 bits, and wraps later ones into the past. */
const NEVER = 2 ** 32 - 1;

/** Rewrites a TTL so that a row without a time never expires. ClickHouse itself refuses a nullable TTL. */
export function nullSafeTtl(ttl: string, columns: readonly ColumnDefinition[]): string {
  const rules = splitList(ttl).map((rule) => {
    const actionAt = /\s(DELETE|WHERE|TO\s+DISK|TO\s+VOLUME|RECOMPRESS|GROUP\s+BY)\b|$/i.exec(topLevel(rule))?.index;
    const time = rule.slice(0, actionAt);
    // A column that cannot hold null stores zero in its place.
    const unset = columns
      .filter(({ name, type }) => mentions(time, name) && !parseColumnType(type).nullable)
      .filter(({ type }) => ["date", "timestamp"].includes(parseColumnType(type).kind))
      .map(({ name }) => `toInt64(${identifier(name)}) = 0, ${NEVER}, `);
    const seconds = `ifNull(toInt64(toDateTime64(${time}, 0)), ${NEVER})`;
    const guarded = unset.length > 0 ? `multiIf(${unset.join("")}${seconds})` : seconds;
    return `toDateTime(least(greatest(${guarded}, 1), ${NEVER}))${rule.slice(actionAt)}`;
  });
  return rules.join(", ");
}
