// What senders have pushed, until its rows are stored. A queue numbers its records from 0, and never uses a number twice.
import type { Knex } from "knex";
import type { Channel, Push } from "../../spec/push.ts";
import { ConflictError } from "../errors.ts";
import { vacuumQueues } from "./queue-vacuum.ts";
import { reclaimSpace } from "./reclaim.ts";

const PAGE_ENTRIES_MAX = 500;
const PAGE_BYTES_MAX = 4 * 2 ** 20;

/** A queue is not filed under its source's name, so no change of names strands it. */
export interface QueueKey {
  pipeline: string;
  channel: Channel;
}

/** The records of one commit, up to the one numbered `end`. */
export interface StoredEntry {
  end: number;
  timeMs: number;
  bytes: Buffer;
}

/** Opens the queues that a new version has, and closes the others. Call it in the transaction that saves the version. */
export async function arrangeQueues(db: Knex, pipeline: string, pushes: Push[]): Promise<void> {
  const before = await db("weir_queues").where({ pipeline }).update({ is_open: false }).returning("*");
  for (const { channel, first_record, end_record } of before) {
    const count = Number(end_record) - Number(first_record);
    if (count > 0 && !pushes.some((push) => push.channel === channel))
      throw new ConflictError(
        `The ${channel} source cannot be removed yet: it has accepted events that are not loaded (${count}). Stop its senders and let it catch up, or delete the pipeline to drop them.`,
      );
  }
  for (const { channel, bufferBytes } of pushes)
    await db("weir_queues")
      .insert({ pipeline, channel, is_open: true, size_max: bufferBytes })
      .onConflict(["pipeline", "channel"])
      .merge();
}

/** The names of the pipelines that take one of `channels`. */
export const listReceivers = (db: Knex, channels: readonly Channel[]): Promise<string[]> =>
  db("weir_queues")
    .join("weir_pipelines", "id", "pipeline")
    .whereIn("channel", channels)
    .where({ is_open: true })
    .orderBy("name")
    .pluck("name");

/**
 * Adds nothing to a queue that is full, closed or missing. The queue's row stays locked until the commit, so entries
 * become visible in the order of their numbers, whichever workers add them.
 */
export async function appendEntry(
  db: Knex,
  entry: { name: string; channel: Channel; count: number; timeMs: number; bytes: Buffer },
): Promise<{ pipeline: string; end: number } | undefined> {
  const { rows } = await db.raw(
    `with grown as (
      update weir_queues set end_record = end_record + :count, size = size + :size
      where pipeline = (select id from weir_pipelines where name = :name) and channel = :channel
        and is_open and size < size_max
      returning pipeline, channel, end_record
    )
    insert into weir_queue_entries (pipeline, channel, end_record, time_ms, bytes)
    select pipeline, channel, end_record, :timeMs, :bytes from grown
    returning pipeline, end_record`,
    { ...entry, size: entry.bytes.length },
  );
  return rows[0] && { pipeline: rows[0].pipeline, end: Number(rows[0].end_record) };
}

/** The numbers of the first record that is not known to be loaded, and of the next to come. */
export async function readBounds(db: Knex, key: QueueKey): Promise<{ first: number; end: number }> {
  const row = await db("weir_queues").where(key).first("first_record", "end_record");
  return { first: Number(row?.first_record ?? 0), end: Number(row?.end_record ?? 0) };
}

/** Some entries, from the one that holds the record `from`. */
export async function readEntries(db: Knex, key: QueueKey, from: number): Promise<StoredEntry[]> {
  const { rows } = await db.raw(
    `select end_record, time_ms, bytes from (
      select *, sum(length(bytes)) over (order by end_record rows unbounded preceding) - length(bytes) as size_before
      from weir_queue_entries where pipeline = :pipeline and channel = :channel and end_record > :from
      order by end_record limit ${PAGE_ENTRIES_MAX}
    ) as page where size_before < ${PAGE_BYTES_MAX} order by end_record`,
    { ...key, from },
  );
  return rows.map((row: { end_record: string; time_ms: string; bytes: Buffer }) => ({
    end: Number(row.end_record),
    timeMs: Number(row.time_ms),
    bytes: row.bytes,
  }));
}

/** It needs no lease: what one holder has committed, no other reads again. */
export async function dropLoaded(db: Knex, key: QueueKey, end: number): Promise<void> {
  const { rows } = await db.raw(
    `with dropped as (
      delete from weir_queue_entries where pipeline = :pipeline and channel = :channel and end_record <= :end
      returning length(bytes) as size
    ), freed as (select coalesce(sum(size), 0) as bytes from dropped)
    update weir_queues set size = size - freed.bytes, first_record = greatest(first_record, :end) from freed
    where pipeline = :pipeline and channel = :channel
    returning freed.bytes`,
    { ...key, end },
  );
  const droppedBytes = Number(rows[0]?.bytes ?? 0);
  if (db.client.pglite) await reclaimSpace(db, droppedBytes);
  else vacuumQueues(db, droppedBytes);
}

export async function countQueued(db: Knex, pipeline: string): Promise<number> {
  const [{ count }] = await db("weir_queues")
    .where({ pipeline })
    .select(db.raw("sum(end_record - first_record) as count"));
  return Number(count);
}
