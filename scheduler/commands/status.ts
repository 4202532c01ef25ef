import { setTimeout as sleep } from "node:timers/promises";
import { isAllKafka } from "../../spec/pipeline.ts";
import { sumCounts } from "../counts.ts";
import type { Host } from "../runtime/host.ts";
import { isRunning } from "../runtime/owner.ts";
import { loadPipeline } from "../runtime/saved-pipeline.ts";
import { openSource } from "../sources/open-source.ts";
import { countDeadLetters } from "../store/dead-letters.ts";
import { getPipeline, listPipelines, type PipelineRow, positionIn } from "../store/pipelines.ts";
import type { Call } from "./call.ts";

const RATE_FRESH_MS = 10_000;
const LAG_WAIT_MS = 3000;

function stateOf(row: PipelineRow) {
  if (row.pause) return "paused";
  if (row.last_error) return "failing";
  if (isRunning(row)) return "running";
  return row.is_served && (row.is_sync_asked || (row.due_at && row.due_at <= row.now)) ? "queued" : "idle";
}

function summarise(row: PipelineRow) {
  const { name, version, pause, last_error, activity } = row;
  const times = [row.due_at, row.retry_at].filter((time) => time !== null);
  const isFresh = activity && isRunning(row) && Date.now() - activity.atMs < RATE_FRESH_MS;
  return {
    name,
    state: stateOf(row),
    version,
    served: row.is_served,
    next_run_at:
      row.is_served && row.schedule?.kind !== "continuous"
        ? (times.sort((a, b) => Number(a) - Number(b))[0]?.toISOString() ?? null)
        : null,
    lag: activity?.lag ?? null,
    records_per_second: isFresh ? activity.recordsPerSecond : 0,
    last_batch_at: activity ? new Date(activity.atMs).toISOString() : null,
    counts: sumCounts(row.counts),
    paused_because: pause?.reason ?? null,
    last_error,
  };
}

/** Asks the sources themselves, since a pipeline that has stopped knows no better than its last batch. */
async function askLag(host: Host, row: PipelineRow): Promise<number | undefined> {
  const pipeline = await loadPipeline(host, row);
  if (!isAllKafka(pipeline)) return undefined;
  const sources = await Promise.all(
    pipeline.sources.map((config) => openSource(pipeline, config, { log: host.log, graceMs: 0 })),
  );
  try {
    const lags = Promise.all(
      sources.map(
        async (source, index) => (await source.lag?.(positionIn(row.progress, pipeline.sources[index].name))) ?? 0,
      ),
    );
    return (await Promise.race([lags, sleep(LAG_WAIT_MS, undefined, { ref: false })]))?.reduce((sum, lag) => sum + lag);
  } finally {
    await Promise.all(sources.map((source) => source.close?.()));
  }
}

/** By Kafka source. Other positions are large, or may hold what a source keeps secret. */
const offsetsIn = ({ progress }: PipelineRow) =>
  Object.fromEntries(
    Object.entries(progress.positions)
      .flatMap(([source, position]) => {
        const { sides = [position] } = Object(position);
        return source.split("+").map((name, hand) => [name, sides[hand]?.offsets]);
      })
      .filter(([, offsets]) => offsets),
  );

export async function list({ host }: Call) {
  return (await listPipelines(await host.store())).map(summarise);
}

export async function status({ host }: Call, { name }: { name?: string }) {
  const db = await host.store();
  const rows = name === undefined ? await listPipelines(db) : [await getPipeline(db, name)];
  return Promise.all(
    rows.map(async (row) => ({
      ...summarise(row),
      // Unknown where a source does not answer. Its failure shows as the pipeline's last error.
      lag: (await askLag(host, row).catch(() => undefined)) ?? null,
      dead_letters_kept: (await countDeadLetters(db, { pipeline: row.id })).count,
      offsets: offsetsIn(row),
    })),
  );
}
