import type { Knex } from "knex";
import { LeaseLostError } from "../errors.ts";
import { asColumns, type Owner, type PipelineRow } from "./pipelines.ts";

export const LEASE_MS = 10_000;
const leaseEnd = (db: Knex) => db.raw(`now() + interval '${LEASE_MS} milliseconds'`);
const waiting = (db: Knex) => ({ waiting_since: db.raw("coalesce(waiting_since, now())") });
const IS_FREE = "(lease_until is null or lease_until < now())";
const IS_WANTED = "coalesce(yield_until > now(), false)";

/** The right to write a pipeline's progress, for as long as nobody has a later epoch. */
export interface Fence {
  id: string;
  epoch: number;
}

/** Takes the lease if it is free, or still belongs to `deadOwner`. Returns its epoch. */
export async function takeLease(
  db: Knex,
  id: string,
  owner: Owner,
  deadOwner: Owner | undefined,
): Promise<number | undefined> {
  const [taken] = await db("weir_pipelines")
    .where({ id })
    .whereRaw(`(${IS_FREE} or owner ->> 'id' = ?)`, [deadOwner?.id ?? ""])
    .update({ owner: JSON.stringify(owner), epoch: db.raw("epoch + 1"), lease_until: leaseEnd(db), yield_until: null })
    .returning("epoch");
  return taken?.epoch;
}

export interface Renewal extends Fence {
  version: number;
  /** Someone has paused the pipeline, or needs its lease. */
  must_stop: boolean;
}

export function renewLeases(db: Knex, fences: Fence[]): Promise<Renewal[]> {
  return db("weir_pipelines")
    .whereIn(
      ["id", "epoch"],
      fences.map(({ id, epoch }) => [id, epoch]),
    )
    .update({ lease_until: leaseEnd(db) })
    .returning(["id", "epoch", "version", db.raw(`(pause is not null or ${IS_WANTED}) as must_stop`)]);
}

export async function releaseLease(db: Knex, { id, epoch }: Fence): Promise<void> {
  await db("weir_pipelines")
    .where({ id, epoch })
    .update({ owner: null, lease_until: null, epoch: epoch + 1 });
}

/** Asks the holder to let go, and keeps `serve` from taking the pipeline again for a while. */
export async function askForLease(db: Knex, id: string): Promise<void> {
  await db("weir_pipelines")
    .where({ id })
    .update({ yield_until: leaseEnd(db) });
}

export async function updateFenced(
  db: Knex,
  { id, epoch }: Fence,
  changes: Partial<PipelineRow> & { spool?: Buffer | null },
): Promise<void> {
  // A batch or a failure begins a wait, unless one has begun before.
  const wait = (changes.pending || changes.last_error) && waiting(db);
  const count = await db("weir_pipelines")
    .where({ id, epoch })
    .update({ ...asColumns(changes), ...wait });
  if (count === 0) throw new LeaseLostError();
}

export async function beginWait(db: Knex, { id, epoch }: Fence): Promise<void> {
  await db("weir_pipelines").where({ id, epoch }).update(waiting(db));
}

/** Takes back the error of a request that has since come through. That of a failed run stays. */
export async function forgetRetries(db: Knex, { id, epoch }: Fence): Promise<void> {
  await db("weir_pipelines")
    .where({ id, epoch, failures: 0 })
    .update({ last_error: null, waiting_since: db.raw("case when pending is not null then waiting_since end") });
}
