import { sumCounts } from "../counts.ts";
import { commonPositions, topicPositions } from "../replicas/positions.ts";
import { askLags } from "../runtime/lag.ts";
import { describeOwner, isRunning } from "../runtime/owner.ts";
import { kindOf, type SavedDocument } from "../store/document.ts";
import { type Listing, listOverviews, type Overview } from "../store/overview.ts";
import { NotFoundError } from "../store/pipelines.ts";
import { listReplicas } from "../store/replicas.ts";
import type { Call } from "./call.ts";

const STALL_MS = 30_000;

function stateOf(row: Overview) {
  if (row.pause) return "paused";
  if (row.last_error) return "failing";
  if (row.replicas.some(isRunning)) return "running";
  return row.is_served && (row.is_sync_asked || (row.due_at && row.due_at <= row.now)) ? "queued" : "idle";
}

function outline({ sources, join, transform, destination }: SavedDocument) {
  const stages = {
    filter: sources.some(({ filter }) => filter !== undefined),
    dedup: sources.some(({ dedup }) => dedup),
    join,
    transform,
  };
  return {
    sources: sources.map((source) => ({
      name: source.name,
      kind: kindOf(source) ?? "",
      subject: [source.kafka?.topic ?? source.file?.path ?? source.otlp?.signal ?? []].flat().join(", "),
    })),
    stages: (["filter", "dedup", "join", "transform"] as const).filter((stage) => stages[stage]),
    table: `${destination.database ?? "default"}.${destination.table ?? "{stream}"}`,
  };
}

function summarise(row: Overview) {
  const { name, version, pause, last_error, activity, waiting_since, now } = row;
  const times = [row.due_at, row.retry_at].filter((time) => time !== null);
  const workers = row.replicas.map((replica) =>
    replica.owner && isRunning(replica) ? describeOwner(replica.owner) : null,
  );
  const runs = workers.some(Boolean);
  const isStalled = waiting_since && !pause && (row.is_served || runs) && +now - +waiting_since > STALL_MS;
  return {
    name,
    state: stateOf(row),
    version,
    served: row.is_served,
    schedule: row.schedule?.kind ?? "manual",
    next_run_at:
      row.is_served && row.schedule?.kind !== "continuous"
        ? (times.sort((a, b) => Number(a) - Number(b))[0]?.toISOString() ?? null)
        : null,
    ...outline(row.document),
    workers,
    lag: row.lag,
    records_per_second: runs && activity ? activity.recordsPerSecond : 0,
    last_batch_at: activity ? new Date(activity.atMs).toISOString() : null,
    stalled_since: isStalled ? waiting_since.toISOString() : null,
    counts: sumCounts(row.counts),
    dead_letters_kept: row.letters_kept,
    window_keys: activity?.windowKeys ?? 0,
    paused_by: pause?.by ?? null,
    paused_because: pause?.reason ?? null,
    last_error,
  } as const;
}

export async function list({ host }: Call, listing: Listing) {
  return (await listOverviews(await host.store(), listing)).map(summarise);
}

/** With `fresh`, it asks the sources for the lag. */
export async function status({ host }: Call, { name, fresh }: { name?: string; fresh: boolean }) {
  const db = await host.store();
  const rows = await listOverviews(db, { name });
  if (name !== undefined && rows.length === 0) throw new NotFoundError(name);
  return Promise.all(
    rows.map(async (row) => {
      const replicas = (await listReplicas(db, row.id)).map(({ progress }) => progress);
      const positions = commonPositions(replicas);
      const [lag] = fresh ? await askLags(host, row, [{ positions }]) : [row.lag];
      // Other positions are large, or may hold what a source keeps secret.
      const offsets = [...topicPositions(positions)].map(([source, { offsets }]) => [source, offsets] as const);
      const deals = Object.entries(replicas[0]?.share?.deals ?? {}).map(([source, { by, because = null }]) => ({
        source,
        by,
        because,
      }));
      return { ...summarise(row), lag, offsets: Object.fromEntries(offsets), deals };
    }),
  );
}
