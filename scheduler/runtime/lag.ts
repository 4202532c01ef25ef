import { setTimeout as sleep } from "node:timers/promises";
import { isAllEndless, isEndless } from "../../spec/pipeline.ts";
import { noCounts } from "../counts.ts";
import { openSource } from "../sources/open-source.ts";
import { listOverviews, type Overview } from "../store/overview.ts";
import { getPipeline, type PipelineRow, type Progress, positionIn } from "../store/pipelines.ts";
import { listReplicas, updateLag } from "../store/replicas.ts";
import { addSample } from "../store/samples.ts";
import type { Host } from "./host.ts";
import { isRunning } from "./owner.ts";
import { loadPipeline } from "./saved-pipeline.ts";

const LAG_WAIT_MS = 3000;
const ROUND_MS = 5000;
/** Between two pipelines, so that hundreds of paused ones cost little. */
const REST_MS = 250;

/** Asks the sources themselves. Unknown where one does not answer: its failure shows as the pipeline's last error. */
export const askLag = (host: Host, row: PipelineRow, progress: Progress) =>
  askSources(host, row, progress).catch(() => undefined);

async function askSources(host: Host, row: PipelineRow, progress: Progress): Promise<number | undefined> {
  const pipeline = await loadPipeline(host, row);
  if (!isAllEndless(pipeline)) return undefined;
  const queues = { db: await host.store(), pipeline: row.id, arrivals: host.arrivals };
  const sources = await Promise.all(
    pipeline.sources.map((config) =>
      openSource(pipeline, config, { log: host.log, graceMs: 0, queues, share: progress.share }),
    ),
  );
  try {
    const lags = Promise.all(
      sources.map(
        async (source, index) => (await source.lag?.(positionIn(progress, pipeline.sources[index].name))) ?? 0,
      ),
    );
    return (await Promise.race([lags, sleep(LAG_WAIT_MS, undefined, { ref: false })]))?.reduce((sum, lag) => sum + lag);
  } finally {
    await Promise.all(sources.map((source) => source.close?.()));
  }
}

/** A pipeline that flows states its lag with each batch. */
const isAtRest = (row: Overview) =>
  row.is_served &&
  row.document.sources.every(isEndless) &&
  (!row.replicas.every(isRunning) ||
    (row.waiting_since !== null && Number(row.now) - Number(row.waiting_since) > ROUND_MS));

async function refreshLags(host: Host, stop: AbortSignal): Promise<void> {
  const db = await host.store();
  for (const { name } of (await listOverviews(db)).filter(isAtRest)) {
    const row = await getPipeline(db, name);
    for (const replica of await listReplicas(db, row.id)) {
      const lag = (await askLag(host, row, replica.progress)) ?? null;
      if (lag !== replica.lag && (await updateLag(db, replica, lag))) await addSample(db, row.id, noCounts());
    }
    await sleep(REST_MS, undefined, { signal: stop });
  }
}

/** Keeps the lag of paused and stalled pipelines true, which is when it matters most. */
export async function watchLags(host: Host, stop: AbortSignal): Promise<void> {
  while (!stop.aborted) {
    // The supervisor reports a store that fails.
    await sleep(ROUND_MS, undefined, { signal: stop })
      .then(() => refreshLags(host, stop))
      .catch(() => {});
  }
}
