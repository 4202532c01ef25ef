// Looks for a batch's rows in a table by their content.
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { identifiers, qualified } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { findColumn, splitComment } from "../../connector/engine/tables/definition.ts";
import type { FoundTable } from "./found-table.ts";
import { ROW_ID } from "./mapping.ts";
import type { Trial } from "./trial.ts";

const CONSTANT_DEFAULT = /^DEFAULT (-?[\d.]+|true|false|NULL|'(?:[^'\\]|\\.)*'|\[\])$/;

export interface Search {
  server: ClickHouse;
  found: FoundTable;
  trial: Trial;
  /** SQL for the stored rows that count. */
  among: string;
  /** The columns that some row leaves to their defaults. */
  defaulted: string[];
}

/** For each group of rows that land together, those that the table has. */
export async function findCopies(
  batch: RowBatch,
  { server, found, trial, among, defaulted }: Search,
): Promise<{ present: number[]; size: number }[]> {
  const { definition, engine, table, isOwn } = found;
  const compared = batch.columns
    .map(({ name }) => name)
    .filter((name) => !isOwn || name !== ROW_ID.name)
    .filter((name) => {
      const clauses = findColumn(definition, name)?.clauses ?? "";
      // A function may give another default each time, and a TTL may have emptied its column.
      const mayVary = defaulted.includes(name) && !CONSTANT_DEFAULT.test(splitComment(clauses).before.trim());
      return !mayVary && !/^EPHEMERAL\b|\bTTL /.test(clauses);
    });
  const hash = `hex(sipHash128(toString(tuple(${compared.length > 0 ? identifiers(compared) : "0"}))))`;
  // The rows of one partition land together. Those for a Distributed table may land in any way.
  const group =
    engine === "Distributed" ? "toString(_part_offset)" : `toString(tuple(${definition.partitionBy ?? "0"}))`;
  const [sent, stored] = await trial.examine(
    batch,
    async (copy) =>
      [
        await server.rows<{ _weir_at: number; _weir_hash: string; _weir_group: string }>(
          `SELECT toUInt32(_part_offset) AS _weir_at, ${hash} AS _weir_hash, ${group} AS _weir_group FROM ${copy}`,
        ),
        await server.rows<{ _weir_hash: string; _weir_copies: number }>(
          `SELECT ${hash} AS _weir_hash, toFloat64(count()) AS _weir_copies FROM ${qualified(table)}
       WHERE ${among} AND _weir_hash GLOBAL IN (SELECT ${hash} FROM ${copy}) GROUP BY _weir_hash`,
          // An insert that is still running may add some.
          { exclusiveTo: table },
        ),
      ] as const,
  );
  const copies = new Map(stored.map((row) => [row._weir_hash, row._weir_copies]));
  const groups = new Map<string, { present: number[]; size: number }>();
  for (const { _weir_at, _weir_hash, _weir_group } of sent) {
    const group = groups.get(_weir_group) ?? { present: [], size: 0 };
    groups.set(_weir_group, group);
    group.size++;
    const left = copies.get(_weir_hash) ?? 0;
    if (left > 0) group.present.push(_weir_at);
    copies.set(_weir_hash, left - 1);
  }
  return [...groups.values()];
}

export async function dropCopies(batch: RowBatch, search: Search): Promise<void> {
  if (batch.rowCount === 0) return;
  const groups = await search.server.retrying(() => findCopies(batch, search));
  const landed = new Set(groups.flatMap(({ present }) => present));
  batch.keep((row) => !landed.has(row));
}
