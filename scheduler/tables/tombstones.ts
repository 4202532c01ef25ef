import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { identifier, identifiers, qualified } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { isStored } from "../../connector/engine/tables/definition.ts";
import { DELETED, VERSION } from "../../connector/engine/tables/layout.ts";
import { STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";
import type { FoundTable } from "./found-table.ts";
import { DELETED_AT, ROW_ID } from "./mapping.ts";

/**
 * A tombstone has no cursor, so it takes that of the row that it deletes: the key's winner among the rows that came
 * before it is stored again, under the tombstone's id, as deleted. Repeating this stores the same version again.
 */
export function deleteByCopy(
  server: ClickHouse,
  { table, definition }: FoundTable,
  key: string[],
  tombstones: RowBatch,
): Promise<void> {
  const given = `format(RowBinaryWithNamesAndTypes, unhex('${tombstones.out.written().toString("hex")}'))`;
  const names = definition.columns
    .filter((column) => isStored(column) && column.name !== DELETED && column.name !== VERSION)
    .map(({ name }) => name);
  const replaced: Record<string, string> = {
    [ROW_ID.name]: "_weir_tombstone",
    [DELETED_AT.name]: "_weir_tombstone_at",
  };
  const keys = identifiers(key);
  const sql = `INSERT INTO ${qualified(table)} (${identifiers(names)})
SELECT ${names.map((name) => (Object.hasOwn(replaced, name) ? replaced[name] : identifier(name))).join(", ")}
FROM (SELECT ${identifiers(names)}, ${VERSION} FROM ${qualified(table)} WHERE (${keys}) GLOBAL IN (SELECT ${keys} FROM ${given})) AS stored
JOIN (SELECT ${keys}, ${ROW_ID.name} AS _weir_tombstone, ${DELETED_AT.name} AS _weir_tombstone_at FROM ${given}) AS given USING (${keys})
WHERE ${ROW_ID.name} < _weir_tombstone
ORDER BY ${VERSION} DESC LIMIT 1 BY _weir_tombstone`;
  return server.command(sql, { settings: STEP_SETTINGS, exclusiveTo: table });
}
