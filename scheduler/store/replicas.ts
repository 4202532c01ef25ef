import type { Knex } from "knex";
import type { Schedule } from "../../spec/schedule.ts";
import { LeaseLostError } from "../errors.ts";
import { type Fence, isWanted, lockedInOrder, rowOf, type Seat, updateFenced } from "./leases.ts";
import { asColumns, getPipeline, isLeased, type PipelineRow, updatePipeline } from "./pipelines.ts";
import { closeDeadRuns } from "./runs.ts";

const LIGHT = ["owner", "counts", "activity", "lag", "waiting_since", "last_error"] as const;
const OWN = [
  ...LIGHT,
  "version",
  "due_at",
  "retry_at",
  "failures",
  "tolerates_failures",
  "progress",
  "pending",
] as const;
const SHARED_SHAPE = [...OWN, "epoch", "turn_epoch", "lease_until", "yield_until"];

/** SQL for every replica of every pipeline. The first of each is the pipeline's own row, and the rest are its followers. */
export const REPLICAS = `(select id, 0 as replica, ${SHARED_SHAPE} from weir_pipelines
  union all select id, replica, ${SHARED_SHAPE} from weir_replicas where progress is not null) as r`;

/** SQL for the followers of the pipeline `p`, as JSON. */
export const FOLLOWERS_OF_P = `(select coalesce(json_agg(f), '[]') from
  (select ${LIGHT}, ${isLeased("r")} from weir_replicas as r where r.id = p.id and progress is not null order by replica) as f)`;

/** What a replica has of its own. */
export type ReplicaRow = Seat & Pick<PipelineRow, (typeof OWN)[number] | "is_leased">;

export const replicasOf = (db: Knex, id: string) => db.fromRaw(REPLICAS).where({ id });

export const listReplicas = (db: Knex, id: string): Promise<ReplicaRow[]> =>
  replicasOf(db, id)
    .select("id", "replica", ...OWN, db.raw(isLeased("r")))
    .orderBy("replica");

/** Whether a replica has stopped at a record that the split of its topic has no place for. */
export const hasStrays = async (db: Knex, id: string) =>
  Boolean(await replicasOf(db, id).whereRaw("progress -> 'share' -> 'stray' is not null").first("replica"));

/** A pipeline as one of its replicas sees it. A follower has the last version that it was admitted to. */
export async function getReplica(db: Knex, name: string, replica: number): Promise<PipelineRow> {
  const row = await getPipeline(db, name);
  if (replica === 0) return row;
  const own = (await listReplicas(db, row.id))[replica];
  if (!own) throw new LeaseLostError();
  return { ...row, ...own, is_sync_asked: false };
}

/** A replica that runs or should, or else a stream that waits to be tried again. */
export interface Work extends Seat, Pick<PipelineRow, "name" | "owner" | "is_leased" | "failures"> {
  schedule: Schedule | null;
  is_due: boolean;
  home: string | null;
}

/** The longest waiting comes first. A follower runs only a version that its pipeline's first replica has admitted. */
export function listWork(db: Knex): Promise<Work[]> {
  const dueAt = "case when p.is_sync_asked and replica = 0 then '-infinity' else least(r.due_at, r.retry_at) end";
  const isDue = `coalesce(${dueAt} <= now() and r.version = p.version and not ${isWanted("r")}, false)`;
  return db
    .fromRaw(REPLICAS)
    .join("weir_pipelines as p", "p.id", "r.id")
    .select("r.id", "replica", "name", "schedule", "r.owner", "r.failures")
    .select(db.raw(`${isLeased("r")}, ${isDue} as is_due, p.progress ->> 'home' as home`))
    .whereRaw(`is_served and pause is null and (${isDue} or schedule ->> 'kind' = 'continuous')`)
    .orderByRaw(`${dueAt}, name, replica`);
}

function followersOf(db: Knex, id: string) {
  const rows = () => db("weir_replicas").where({ id });
  return rows().whereIn("replica", lockedInOrder(rows(), ["replica"]));
}

export async function updateReplicas(db: Knex, id: string, changes: Partial<ReplicaRow>): Promise<void> {
  await updatePipeline(db, id, changes);
  await followersOf(db, id).update(asColumns(changes));
}

export async function admitFollowers(db: Knex, id: string, version: number): Promise<void> {
  await followersOf(db, id).where("version", "<", version).update({ version, due_at: db.fn.now() });
}

const AFRESH = { pending: null, spool: null, activity: null, lag: null, waiting_since: null, last_error: null };

/** Puts new replicas in place of those that `fences` hold, which must be all. */
export function replaceReplicas(
  db: Knex,
  [first, ...followers]: readonly Fence[],
  [heir, ...heirs]: Pick<PipelineRow, "progress" | "counts" | "tolerates_failures">[],
  version: number,
): Promise<void> {
  return db.transaction(async (transaction) => {
    await updateFenced(transaction, first, { ...AFRESH, ...heir });
    for (const fence of followers) {
      await updateFenced(transaction, fence, AFRESH);
      await rowOf(transaction, fence).update({ progress: null });
      await closeDeadRuns(transaction, fence);
    }
    for (const [index, row] of heirs.entries())
      await transaction("weir_replicas")
        .insert({ id: first.id, replica: index + 1, version, due_at: db.fn.now(), failures: 0, ...asColumns(row) })
        .onConflict(["id", "replica"])
        .merge();
  });
}

/** Says whether it was written: a batch that has come in between knows better. */
export async function updateLag(db: Knex, replica: ReplicaRow, lag: number | null): Promise<boolean> {
  const row = rowOf(db, replica).whereRaw("(progress ->> 'batch')::bigint = ?", [replica.progress.batch]);
  return (await row.update({ lag })) > 0;
}
