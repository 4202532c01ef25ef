import type { Knex } from "knex";
import type { KeptRecord } from "../sources/kept-chunk.ts";

export interface DeadLetter extends KeptRecord {
  reason: string;
}

export type StoredDeadLetter = DeadLetter & { id: number; createdAt: Date };

/** With `ids`, only those. */
export interface Selection {
  pipeline: string;
  ids?: number[];
  stream?: string;
}

const ROWS_PER_INSERT = 1000;
const PAGE_BYTES_MAX = 16 * 2 ** 20;

const selected = (db: Knex, { pipeline, ids, stream }: Selection) =>
  db("weir_dead_letters")
    .where({ pipeline, ...(stream && { stream }) })
    .modify((query) => ids && query.whereRaw("id = any(?::text::bigint[])", [`{${ids.join()}}`]));

/** Lists and metrics read this figure often, and counting millions of rows would hold the embedded store up. */
async function countKept(db: Knex, id: string, change: number): Promise<void> {
  if (change !== 0) await db("weir_pipelines").where({ id }).increment("letters_kept", change);
}

export const keepsDeadLetters = async (db: Knex, id: string): Promise<boolean> =>
  Number((await db("weir_pipelines").where({ id }).first("letters_kept"))?.letters_kept) > 0;

/** Call it in a transaction. */
export async function addDeadLetters(db: Knex, pipeline: string, letters: DeadLetter[]): Promise<void> {
  const rows = letters.map(({ stream, position, reason, bytes, meta, timeMs, readMs, ordinal }) => ({
    ...{ pipeline, stream, position, reason, bytes, meta, ordinal },
    time_ms: timeMs,
    read_ms: readMs,
  }));
  for (let first = 0; first < rows.length; first += ROWS_PER_INSERT)
    await db("weir_dead_letters").insert(rows.slice(first, first + ROWS_PER_INSERT));
  await countKept(db, pipeline, rows.length);
}

/** The oldest letters after `afterId`: at most `limit`, and fewer if they are large. */
export async function readDeadLetters(
  db: Knex,
  selection: Selection,
  afterId: number,
  limit: number,
): Promise<StoredDeadLetter[]> {
  const page = selected(db, selection)
    .where("id", ">", afterId)
    .orderBy("id")
    .limit(limit)
    .select(
      "*",
      db.raw("sum(length(bytes)) over (order by id rows between unbounded preceding and 1 preceding) as bytes_before"),
    );
  const rows = await db.from(page.as("page")).whereRaw(`coalesce(bytes_before, 0) < ${PAGE_BYTES_MAX}`).orderBy("id");
  return rows.map((row) => ({
    id: Number(row.id),
    stream: row.stream,
    position: row.position,
    reason: row.reason,
    bytes: row.bytes && Buffer.from(row.bytes),
    meta: Buffer.from(row.meta),
    timeMs: row.time_ms,
    readMs: row.read_ms,
    ordinal: row.ordinal,
    createdAt: row.created_at,
  }));
}

export async function countDeadLetters(db: Knex, selection: Selection): Promise<{ count: number; lastId: number }> {
  const [{ count, last }] = await selected(db, selection).select(db.raw("count(*) as count, max(id) as last"));
  return { count: Number(count), lastId: Number(last) };
}

export interface DeadLetterGroup {
  stream: string;
  reason: string;
  count: number;
  first_id: number;
  last_at: Date;
}

/** A reason's details, such as the place of a syntax error, are in brackets at its end. */
export async function summariseDeadLetters(db: Knex, selection: Selection): Promise<DeadLetterGroup[]> {
  const groups: DeadLetterGroup[] = await selected(db, selection)
    .select(
      db.raw(
        "stream, split_part(reason, ' [', 1) as reason, count(*) as count, min(id) as first_id, max(created_at) as last_at",
      ),
    )
    .groupByRaw("1, 2")
    .orderByRaw("3 desc, 4");
  return groups.map((group) => ({ ...group, count: Number(group.count), first_id: Number(group.first_id) }));
}

export const deleteDeadLetters = (db: Knex, selection: Selection): Promise<number> =>
  db.transaction(async (transaction) => {
    // In the order in which a commit takes its locks.
    await transaction("weir_pipelines").where({ id: selection.pipeline }).select("id").forNoKeyUpdate();
    const gone = selected(transaction, selection).delete().returning("id");
    // The embedded store's driver does not say how many rows a statement has deleted.
    const [{ count }] = await transaction.with("gone", gone).from("gone").select(db.raw("count(*)::integer as count"));
    await countKept(transaction, selection.pipeline, -count);
    return count;
  });
