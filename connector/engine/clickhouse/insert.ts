import { randomUUID } from "node:crypto";
import type { RowBatch } from "../records/row-batch.ts";
import type { ClickHouse, Settings } from "./client.ts";
import { explain, messageOf } from "./errors.ts";
import { identifier, identifiers, literal, qualified, type TableName } from "./sql.ts";

export interface InsertTarget {
  table: TableName;
  columns: string[];
  /** The first column, by which rows are recognised. */
  rowId: string;
  /** Replicated tables log a token with its part in one transaction, and a replica that is asked may lag. */
  trustsTokens: boolean;
  /** Whether a batch makes a single part, which lands whole or not at all. */
  landsWhole: boolean;
}

/** Tokens apply per block, so a batch must make the same single block each time that it is sent. */
const INSERT_SETTINGS: Settings = {
  max_insert_block_size: 1e9,
  min_insert_block_size_rows: 1e9,
  min_insert_block_size_bytes: 0,
  input_format_max_block_size_bytes: 0,
  input_format_connection_handling: 0,
  // Replacing rows within a batch would cost a fifth more, and would hide some from the question of what landed.
  optimize_on_insert: 0,
  insert_deduplicate: 1,
  deduplicate_insert: "enable",
  deduplicate_blocks_in_dependent_materialized_views: 1,
  input_format_skip_unknown_fields: 0,
  input_format_with_names_use_header: 1,
  input_format_with_types_use_header: 1,
  input_format_binary_read_json_as_string: 1,
};

/** SQL that picks out the rows of `batch`. */
export function batchFilter(rowIdColumn: string, batch: RowBatch): string {
  const rowId = identifier(rowIdColumn);
  const [first, last] = [batch.idOf(0), batch.idOf(batch.rowCount - 1)];
  return `${rowId} BETWEEN ${literal(first)} AND ${literal(last)} AND endsWith(${rowId}, ${literal(batch.idSuffix)})`;
}

async function dropLanded(server: ClickHouse, target: InsertTarget, batch: RowBatch): Promise<void> {
  const landed = await server.rows<{ id: string }>(
    `SELECT ${identifier(target.rowId)} AS id FROM ${qualified(target.table)}
     WHERE ${batchFilter(target.rowId, batch)} ${target.landsWhole ? "LIMIT 1" : ""}`,
    { exclusiveTo: target.table, lane: batch.lane },
  );
  const ids = new Set(landed.map(({ id }) => id));
  if (ids.size > 0) batch.keep((row) => !target.landsWhole && !ids.has(batch.idOf(row)));
}

/**
 * Stores each row of `batch` exactly once, through an outage, and uses the batch up.
 *
 * A token alone is not enough: a server that is killed can log the token and lose the part, and then answers a retry
 * with success. So after an unclear outcome we ask the table what landed, send the rest under the same token (which
 * guards against the first attempt arriving late), ask again, and send what is still missing under a new token.
 */
export async function insertOnce(server: ClickHouse, target: InsertTarget, batch: RowBatch): Promise<void> {
  const sql = `INSERT INTO ${qualified(target.table)} (${identifiers(target.columns)}) FORMAT RowBinaryWithNamesAndTypes`;
  let token = randomUUID();
  let tokenUsed = false;
  let viewError: unknown;
  const send = async () => {
    tokenUsed = true;
    const settings = { ...INSERT_SETTINGS, insert_deduplication_token: token };
    await server
      .insert(sql, batch.out.written(), { settings, exclusiveTo: target.table, lane: batch.lane })
      .catch((error) => {
        if (messageOf(error).includes("while pushing to view")) viewError = error;
        throw error;
      });
  };
  await server.retrying(async () => {
    if (tokenUsed && !target.trustsTokens) {
      const { rowCount } = batch;
      if (rowCount > 0) await dropLanded(server, target, batch);
      // Rows that are in the table would never reach the view.
      if (viewError && batch.rowCount < rowCount) throw new Error(`A materialized view failed. ${explain(viewError)}`);
      viewError = undefined;
      if (batch.rowCount === 0) return;
      await send();
      await dropLanded(server, target, batch);
      token = randomUUID();
    }
    if (batch.rowCount > 0) await send();
  });
}
