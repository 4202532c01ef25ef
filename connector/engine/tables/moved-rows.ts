import { identifier, identifiers, qualified, type TableName } from "../clickhouse/sql.ts";
import { isStored, type TableDefinition } from "./definition.ts";
import type { DesignedTable } from "./design.ts";
import { DELETED, ROW_IDENTITY, VERSION } from "./layout.ts";

/** The columns that a row which cancels another takes from it. */
export const copiedColumns = ({ columns }: TableDefinition) =>
  columns
    .filter((column) => isStored(column) && column.name !== DELETED && column.name !== VERSION)
    .map(({ name }) => name);

/**
 * Merges replace a row only with one in the same place: the same partition and sort key. For each key that a row
 * matching `filter` has, this cancels the live rows that a newer version in another place has beaten. It is safe to
 * repeat. With no filter it covers the whole table.
 */
export function cancelMovedRows(table: TableName, definition: DesignedTable, rowId: string, filter?: string): string {
  const key = identifiers(definition.layout.key);
  const identity = `${key}, ${ROW_IDENTITY}`;
  const place = [...definition.orderBy, ...(definition.partitionBy ? [definition.partitionBy] : [])].join(", ");
  const copied = identifiers(copiedColumns(definition));
  // Rows from before Weir can have equal versions, and the id then decides.
  const rank = `(bitShiftRight(${VERSION}, 1), ${identifier(rowId)}, ${DELETED})`;
  const name = qualified(table);
  const touched = filter ? `WHERE (${key}) GLOBAL IN (SELECT ${key} FROM ${name} WHERE ${filter})` : "";
  return `INSERT INTO ${name} (${copied}, ${DELETED})
SELECT ${copied}, 1 FROM (
  SELECT ${copied}, ${DELETED}, ${VERSION},
    max(${rank}) OVER (PARTITION BY ${identity}) AS _weir_newest,
    max(${rank}) OVER (PARTITION BY tuple(${place})) AS _weir_newest_here
  FROM ${name}
  WHERE (${key}) GLOBAL IN (SELECT ${key} FROM ${name} ${touched} GROUP BY ${key} HAVING count() > 1)
)
WHERE ${rank} = _weir_newest_here AND ${rank} < _weir_newest AND ${DELETED} = 0`;
}
