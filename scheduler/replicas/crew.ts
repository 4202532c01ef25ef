import { sumCounts } from "../counts.ts";
import type { Host } from "../runtime/host.ts";
import type { Lease } from "../runtime/lease.ts";
import { type Job, Session } from "../runtime/session.ts";
import type { Expiry, Progress } from "../store/pipelines.ts";
import { listReplicas, replaceReplicas } from "../store/replicas.ts";
import { commonPositions } from "./positions.ts";

/** Stops a pipeline's followers wherever they run, and has every replica's lease for the time of `work`. */
export async function withEveryLease<Result>(
  host: Host,
  first: Lease,
  name: string,
  work: (leases: Lease[]) => Promise<Result>,
): Promise<Result> {
  const db = await host.store();
  const [, ...followers] = await listReplicas(db, first.id);
  const takings = followers.map(({ replica }) => host.leases.takeOver(db, name, replica));
  const taken = (await Promise.allSettled(takings)).flatMap((taking) => ("value" in taking ? taking.value : []));
  try {
    for (const lease of taken) lease.follow(first);
    return await work([first, ...(await Promise.all(takings))]);
  } finally {
    await Promise.all(taken.map((lease) => host.leases.release(db, lease)));
  }
}

/** The same, with a session for each. */
export function withEverySession<Result>(
  host: Host,
  first: Lease,
  job: Job,
  work: (sessions: Session[]) => Promise<Result>,
): Promise<Result> {
  const open = ([lease, ...rest]: Lease[], sessions: Session[]): Promise<Result> =>
    lease ? Session.with(host, lease, job, (session) => open(rest, [...sessions, session])) : work(sessions);
  return withEveryLease(host, first, job.pipeline.name, (leases) => open(leases, []));
}

/** No key may count that any replica has begun to delete. */
function commonExpiries(replicas: Progress[]): Progress["expiries"] {
  const common = new Map<string, Expiry>();
  for (const [stream, expiry] of replicas.flatMap(({ expiries }) => Object.entries(expiries))) {
    const known = common.get(stream) ?? expiry;
    common.set(stream, {
      look: {
        atMs: known.look.atMs,
        batch: Math.max(known.look.batch, expiry.look.batch),
        // Replicas that split a topic may be far apart, so one's watermark says nothing of another's records.
        watermarkMs: replicas.length > 1 ? 0 : known.look.watermarkMs,
      },
      floorMs: Math.max(known.floorMs, expiry.floorMs),
      beforeBatch: Math.max(known.beforeBatch, expiry.beforeBatch),
    });
  }
  return Object.fromEntries(common);
}

/** The progress from which any replica can go on. None may have a batch pending. */
export function commonProgress(sessions: Session[]): Progress {
  const all = sessions.map(({ ledger }) => ledger.progress);
  return {
    ...all[0],
    share: undefined,
    batch: Math.max(...all.map(({ batch }) => batch)),
    idMs: Math.max(...all.map(({ idMs }) => idMs)),
    positions: commonPositions(all),
    expiries: commonExpiries(all),
  };
}

/** What a new replica starts with. */
export interface Heir {
  progress: Progress;
  waiting: number;
}

/** One replica for each of `heirs` takes the place of `sessions`. The first inherits the counts. */
export async function replaceCrew(sessions: Session[], heirs: Heir[]): Promise<void> {
  const [{ db, lease, job }] = sessions;
  const replicas = await listReplicas(db, lease.id);
  const totals = sumCounts(...replicas.map(({ counts }) => counts));
  await replaceReplicas(
    db,
    sessions.map(({ lease }) => lease),
    heirs.map(({ progress, waiting }, index) => ({
      progress,
      counts: { ...(index === 0 && totals), waiting },
      tolerates_failures: replicas.some(({ tolerates_failures }) => tolerates_failures),
    })),
    job.version,
  );
}
