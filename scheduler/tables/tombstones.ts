import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { identifier, identifiers, qualified } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { DELETED, KEPT_TOMBSTONE, ROW_IDENTITY, VERSION } from "../../connector/engine/tables/layout.ts";
import { copiedColumns } from "../../connector/engine/tables/moved-rows.ts";
import { STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";
import type { FoundTable } from "./found-table.ts";
import { DELETED_AT, ROW_ID } from "./mapping.ts";

/** SQL to select a batch's tombstones from. */
export const tombstonesIn = (batch: RowBatch) =>
  `format(RowBinaryWithNamesAndTypes, unhex('${batch.out.written().toString("hex")}'))`;

/** The same for the kept tombstones of the keys whose rows `filter` picks. */
export function tombstonesKeptFor({ table }: FoundTable, key: string[], filter: string): string {
  const [name, keys] = [qualified(table), identifiers(key)];
  return `(SELECT ${keys}, ${ROW_ID.name}, ${DELETED_AT.name} FROM ${name}
    WHERE ${ROW_IDENTITY} = ${KEPT_TOMBSTONE} AND (${keys}) GLOBAL IN (SELECT ${keys} FROM ${name} WHERE ${filter}))`;
}

/** A dead letter may be a row that one of them would have deleted. */
export function keepTombstones(server: ClickHouse, { table }: FoundTable, key: string[], given: string): Promise<void> {
  const names = identifiers([...key, ROW_ID.name, DELETED_AT.name]);
  const sql = `INSERT INTO ${qualified(table)} (${names}, ${ROW_IDENTITY}, ${DELETED}) SELECT ${names}, ${KEPT_TOMBSTONE}, 1 FROM ${given}`;
  return server.command(sql, { settings: STEP_SETTINGS, exclusiveTo: table });
}

/**
 * A tombstone has no cursor, so it takes that of the row that it deletes: the key's winner among the rows that came
 * before it is stored again, under the tombstone's id, as deleted. Repeating this stores the same version again.
 */
export function deleteByCopy(
  server: ClickHouse,
  { table, definition }: FoundTable,
  key: string[],
  given: string,
): Promise<void> {
  const names = copiedColumns(definition);
  const replaced: Record<string, string> = {
    [ROW_ID.name]: "_weir_tombstone",
    [DELETED_AT.name]: "_weir_tombstone_at",
  };
  const keys = identifiers(key);
  const sql = `INSERT INTO ${qualified(table)} (${identifiers(names)})
SELECT ${names.map((name) => (Object.hasOwn(replaced, name) ? replaced[name] : identifier(name))).join(", ")}
FROM (SELECT ${identifiers(names)}, ${VERSION} FROM ${qualified(table)} WHERE ${ROW_IDENTITY} != ${KEPT_TOMBSTONE} AND (${keys}) GLOBAL IN (SELECT ${keys} FROM ${given})) AS stored
JOIN (SELECT ${keys}, ${ROW_ID.name} AS _weir_tombstone, ${DELETED_AT.name} AS _weir_tombstone_at FROM ${given}) AS given USING (${keys})
WHERE ${ROW_ID.name} < _weir_tombstone
ORDER BY ${VERSION} DESC LIMIT 1 BY _weir_tombstone`;
  return server.command(sql, { settings: STEP_SETTINGS, exclusiveTo: table });
}
