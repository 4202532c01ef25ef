import { setTimeout as sleep } from "node:timers/promises";
import { ConfigError } from "../../spec/parse.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import type { Counts } from "../counts.ts";
import { mayPass, PauseError } from "../errors.ts";
import { logFor } from "../log.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import type { Host } from "../runtime/host.ts";
import { type Lease, StoppedError } from "../runtime/lease.ts";
import { isAlive } from "../runtime/owner.ts";
import { beginRun, describeFailure, finishRun, type RunRecord } from "../runtime/run.ts";
import { savePipeline } from "../runtime/saved-pipeline.ts";
import { Session } from "../runtime/session.ts";
import { LEASE_MS } from "../store/leases.ts";
import { ensurePipeline, getPipeline, updatePipeline } from "../store/pipelines.ts";
import { resumeRun } from "../store/runs.ts";
import type { Call } from "./call.ts";

const OUTAGE_MS = 15 * 60_000;
const RETRY_MS = 1000;

export interface RunResult {
  counts: Counts;
  /** Why it did not reach the sources' end. What it counted is stored all the same. */
  failure?: string;
  wasStopped?: boolean;
}

/** A holder on another host may be dead, and then its lease runs out. */
async function takeUnlessRunning(host: Host, name: string): Promise<Lease> {
  const db = await host.store();
  for (const deadline = Date.now() + LEASE_MS + RETRY_MS; ; await sleep(200)) {
    const row = await getPipeline(db, name);
    const lease = await host.leases.take(db, row);
    if (lease) return lease;
    if (Date.now() > deadline || (row.owner && isAlive(row.owner)))
      throw new ConfigError(
        `The pipeline ${name} is already running, in \`serve\` or in another \`run\`. To change it there: scheduler apply FILE`,
      );
  }
}

async function save(host: Host, name: string, { document }: PipelineFile): Promise<number> {
  const db = await host.store();
  const row = await getPipeline(db, name);
  if (row.pause?.by === "user")
    throw new ConfigError(`The pipeline ${name} is paused. To go on: scheduler resume ${name}`);
  const version = await savePipeline(host, row, document);
  // If the cause is still there, it pauses again.
  if (row.pause) await updatePipeline(db, row.id, { pause: null });
  return version;
}

const patienceOf = ({ destination: { clickhouse } }: Pipeline) =>
  clickhouse === "embedded" ? OUTAGE_MS : clickhouse.timeouts.outage;

/** Syncs to the sources' present end. Once both ends have answered, it waits through an outage of any part. */
export async function run({ host, signal, onProgress }: Call, file: PipelineFile): Promise<RunResult> {
  const pipeline = resolvePipeline(file);
  const { name } = pipeline;
  const db = await host.store();
  await ensurePipeline(db, name);
  await host.prepare(pipeline.destination.clickhouse);
  let lease: Lease | undefined = await takeUnlessRunning(host, name);
  const stop = () => lease?.stop();
  signal.addEventListener("abort", stop);
  try {
    const version = await save(host, name, file);
    const record: RunRecord = await beginRun(host, lease, "run");
    let workedAtMs: number | undefined;
    const job = {
      ...{ pipeline, version, environment: { ...host.environment, ...file.environment }, run: record },
      onProgress(lag: number | undefined) {
        workedAtMs = Date.now();
        onProgress?.(record.counts, lag);
      },
    };
    for (; ; await sleep(RETRY_MS)) {
      try {
        if (!lease) {
          lease = await takeUnlessRunning(host, name);
          // A commit whose answer was lost has counted all the same.
          record.counts = await resumeRun(db, record.id);
        }
        lease.version = version;
        if (signal.aborted) stop();
        await Session.with(host, lease, job, (session) => session.read(true));
        await finishRun(host, lease, name, record);
        return { counts: record.counts, wasStopped: lease.stopping.signal.aborted };
      } catch (error) {
        const isPatient = workedAtMs !== undefined && Date.now() - workedAtMs < patienceOf(pipeline) && !signal.aborted;
        if (!isPatient || !mayPass(error)) {
          if (lease) await finishRun(host, lease, name, record, error).catch(() => {});
          if (error instanceof StoppedError) return { counts: record.counts, wasStopped: true };
          return {
            counts: record.counts,
            failure: `${error instanceof PauseError ? "Paused. " : ""}${describeFailure(error, name)}`,
          };
        }
        logFor(host.log, name).warn(`The run waits, and will go on: ${describeFailure(error, name)}`);
        if (lease) await host.leases.release(db, lease);
        lease = undefined;
      }
    }
  } finally {
    signal.removeEventListener("abort", stop);
    if (lease) await host.leases.release(db, lease);
  }
}
