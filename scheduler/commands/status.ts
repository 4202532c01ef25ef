import { sumCounts } from "../counts.ts";
import { askLag } from "../runtime/lag.ts";
import { isRunning } from "../runtime/owner.ts";
import { kindOf } from "../runtime/saved-pipeline.ts";
import { type Listing, listOverviews, type Overview, type SavedDocument } from "../store/overview.ts";
import { getPipeline, NotFoundError, type PipelineRow } from "../store/pipelines.ts";
import type { Call } from "./call.ts";

const RATE_FRESH_MS = 10_000;
const STALL_MS = 30_000;

function stateOf(row: Overview) {
  if (row.pause) return "paused";
  if (row.last_error) return "failing";
  if (isRunning(row)) return "running";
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
  const isFresh = activity && isRunning(row) && Date.now() - activity.atMs < RATE_FRESH_MS;
  const isStalled = waiting_since && !pause && (row.is_served || isRunning(row)) && +now - +waiting_since > STALL_MS;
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
    lag: row.lag,
    records_per_second: isFresh ? activity.recordsPerSecond : 0,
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

/** By Kafka source. Other positions are large, or may hold what a source keeps secret. */
const offsetsIn = ({ progress }: PipelineRow): Record<string, number[]> =>
  Object.fromEntries(
    Object.entries(progress.positions)
      .flatMap(([source, position]) => {
        const { sides = [position] } = Object(position);
        return source.split("+").map((name, hand) => [name, sides[hand]?.offsets]);
      })
      .filter(([, offsets]) => offsets),
  );

export async function list({ host }: Call, listing: Listing) {
  return (await listOverviews(await host.store(), listing)).map(summarise);
}

/** With `fresh`, it asks the sources for the lag. */
export async function status(call: Call, { name, fresh }: { name?: string; fresh: boolean }) {
  const { host } = call;
  const db = await host.store();
  const summaries = await list(call, { name });
  if (name !== undefined && summaries.length === 0) throw new NotFoundError(name);
  return Promise.all(
    summaries.map(async (summary) => {
      const row = await getPipeline(db, summary.name);
      return { ...summary, ...(fresh && { lag: (await askLag(host, row)) ?? null }), offsets: offsetsIn(row) };
    }),
  );
}
