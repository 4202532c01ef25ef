import { randomUUID } from "node:crypto";
import type { RowBatch } from "../records/row-batch.ts";
import { type ClickHouse, QUERY_BYTES_MAX, type Settings } from "./client.ts";
import { explain, messageOf } from "./errors.ts";
import { identifier, identifiers, literal, qualified, type TableName } from "./sql.ts";

/** The last has no header, and is for servers that lack the second. */
export type RowFormat =
  "RowBinaryWithNamesAndTypes" | "RowBinaryWithNamesAndTypesAndDefaults" | "RowBinaryWithDefaults";

export interface InsertTarget {
  table: TableName;
  format?: RowFormat;
  /** Whether success under a used token means that the rows are there: true unless a token can outlive its part. */
  trustsTokens: boolean;
  /** Whether an insert must take its lane before its body is whole. One that stalls is then waited for, and cannot land late. */
  needsLaneEarly?: boolean;
  /** Asks the table which rows of `batch` it has, and drops those from the batch. */
  dropLanded(batch: RowBatch): Promise<void>;
}

/** A batch's place in a ledger that outlives the process. */
export interface Attempt {
  token: string;
  /** Whether an earlier process may have sent the batch. */
  isRepeat: boolean;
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
  // Replayed dead letters keep their times, so ids need not be in order.
  const ids = Array.from({ length: batch.rowCount }, (_, row) => batch.idOf(row)).sort();
  const [first, last] = [ids[0], ids[ids.length - 1]];
  return `${rowId} BETWEEN ${literal(first)} AND ${literal(last)} AND endsWith(${rowId}, ${literal(batch.idSuffix)})`;
}

/** For rows that begin with their id. With `landsWhole`, a batch makes a single part, so one row tells for all. */
export function dropLandedById(server: ClickHouse, table: TableName, rowId: string, landsWhole: boolean) {
  return async (batch: RowBatch) => {
    const landed = await server.rows<{ id: string }>(
      `SELECT ${identifier(rowId)} AS id FROM ${qualified(table)}
       WHERE ${batchFilter(rowId, batch)} ${landsWhole ? "LIMIT 1" : ""}`,
      { exclusiveTo: table, lane: batch.lane },
    );
    const ids = new Set(landed.map(({ id }) => id));
    if (ids.size > 0) batch.keep((row) => !landsWhole && !ids.has(batch.idOf(row)));
  };
}

/** One try at storing `batch`, under a new token unless one is given. */
export function sendRows(
  server: ClickHouse,
  { table, format = "RowBinaryWithNamesAndTypes", needsLaneEarly }: Omit<InsertTarget, "trustsTokens" | "dropLanded">,
  batch: RowBatch,
  token: string = randomUUID(),
): Promise<void> {
  // The server copies `max_query_size` bytes before it starts a query, which is a fifth of its work. With a small limit it
  // starts at once, but a sender that stalls then holds up its successor.
  const isEarly = (needsLaneEarly || !server.hasStandby) && server.maySet("max_query_size");
  // Shards and views need the limit raised again.
  const raising = isEarly ? ` SETTINGS max_query_size = ${QUERY_BYTES_MAX}` : "";
  const sql = `INSERT INTO ${qualified(table)} (${identifiers(batch.columns.map(({ name }) => name))})${raising} FORMAT ${format}`;
  const body = batch.out.written().subarray(format === "RowBinaryWithDefaults" ? batch.bounds[0] : 0);
  const settings: Settings = { ...INSERT_SETTINGS, insert_deduplication_token: token };
  // A line feed ends the query, and another parts a long one that goes on in the body.
  if (isEarly) settings.max_query_size = Buffer.byteLength(sql) + 2;
  return server.insert(sql, body, { settings, exclusiveTo: table, lane: batch.lane });
}

export const isViewError = (error: unknown) => messageOf(error).includes("while pushing to view");

/**
 * Stores each row of `batch` exactly once, through an outage, and uses the batch up.
 *
 * A token alone is not enough: a server that is killed can log the token and lose the part, and then answers a retry
 * with success. So after an unclear outcome we ask the table what landed, send the rest under the same token (which
 * guards against the first attempt arriving late), ask again, and send what is still missing under a new token.
 */
export async function insertOnce(
  server: ClickHouse,
  target: InsertTarget,
  batch: RowBatch,
  attempt?: Attempt,
): Promise<void> {
  let token = attempt?.token ?? randomUUID();
  let tokenUsed = attempt?.isRepeat ?? false;
  let viewError: unknown;
  const send = async () => {
    tokenUsed = true;
    await sendRows(server, target, batch, token).catch((error) => {
      if (isViewError(error)) viewError = error;
      throw error;
    });
  };
  await server.retrying(async () => {
    if (tokenUsed) {
      const { rowCount } = batch;
      if (rowCount > 0) await target.dropLanded(batch);
      // Rows that are in the table would never reach the view.
      if (viewError && batch.rowCount < rowCount)
        throw new Error(`A materialized view failed. ${explain(viewError)}`, { cause: viewError });
      viewError = undefined;
      if (batch.rowCount === 0) return;
      await send();
      if (target.trustsTokens) return;
      await target.dropLanded(batch);
      token = randomUUID();
    }
    if (batch.rowCount > 0) await send();
  });
}
