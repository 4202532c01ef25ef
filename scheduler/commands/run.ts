import { setTimeout as sleep } from "node:timers/promises";
import { isAllEndless, type Pipeline } from "../../spec/pipeline.ts";
import type { Environment } from "../../spec/references.ts";
import type { Counts } from "../counts.ts";
import { ConflictError, mayPass, needsResume, PauseError } from "../errors.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { regroup } from "../replicas/regroup.ts";
import type { Host } from "../runtime/host.ts";
import { type Lease, StoppedError } from "../runtime/lease.ts";
import { isAlive } from "../runtime/owner.ts";
import { describeFailure, Run } from "../runtime/run.ts";
import { savePipeline } from "../runtime/saved-pipeline.ts";
import { Session } from "../runtime/session.ts";
import { Sync } from "../runtime/sync.ts";
import { LEASE_MS } from "../store/leases.ts";
import { ensurePipeline, getPipeline, type PipelineRow, updatePipeline } from "../store/pipelines.ts";
import { type RunCause, resumeRun } from "../store/runs.ts";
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
    const lease = await host.leases.take(db, { id: row.id, replica: 0 }, row.owner);
    if (lease) return lease;
    if (Date.now() > deadline || (row.owner && isAlive(row.owner)))
      throw new ConflictError(
        `The pipeline ${name} is already running, in \`serve\` or in another \`run\`. To change it there: scheduler apply FILE`,
      );
  }
}

export function checkNotPaused({ pause, name }: PipelineRow): void {
  if (needsResume(pause?.by))
    throw new ConflictError(`The pipeline ${name} is paused. ${pause?.reason} To go on: scheduler resume ${name}`);
}

const patienceOf = ({ destination: { clickhouse } }: Pipeline) =>
  clickhouse === "embedded" ? OUTAGE_MS : clickhouse.timeouts.outage;

interface Errand {
  pipeline: Pipeline;
  environment: Environment;
  cause: RunCause;
  /** Called under the lease. */
  versionFor(row: PipelineRow): Promise<number>;
}

/** Syncs to the sources' present end, in this process. Once both ends have answered, it waits through an outage of any part. */
export async function runHere(
  { host, signal, onProgress }: Call,
  { pipeline, environment, cause, versionFor }: Errand,
): Promise<RunResult> {
  const { name } = pipeline;
  const db = await host.store();
  await host.prepare(pipeline.destination.clickhouse);
  let lease: Lease | undefined = await takeUnlessRunning(host, name);
  const stop = () => lease?.stop();
  signal.addEventListener("abort", stop);
  try {
    const row = await getPipeline(db, name);
    checkNotPaused(row);
    const version = await versionFor(row);
    // If the cause is still there, it pauses again.
    if (row.pause) await updatePipeline(db, row.id, { pause: null });
    const run = await Run.begin(host, lease, row, cause);
    run.reportTo(pipeline.notify);
    let workedAtMs: number | undefined;
    let waitedAtMs: number | undefined;
    function onJobProgress(lag: number | undefined): void {
      workedAtMs = Date.now();
      onProgress?.(run.counts, lag);
    }
    for (; ; await sleep(RETRY_MS)) {
      try {
        if (!lease) {
          lease = await takeUnlessRunning(host, name);
          // A commit whose answer was lost has counted all the same.
          run.counts = await resumeRun(db, run.id);
        }
        lease.version = version;
        if (signal.aborted) stop();
        const job = { pipeline, version, environment, run, onProgress: onJobProgress };
        await regroup(host, lease, job, 1);
        await Session.with(host, lease, job, (session) => new Sync(session).read(true));
        await run.finish(lease);
        return { counts: run.counts, wasStopped: lease.stopping.signal.aborted };
      } catch (error) {
        // An overwrite that fails at the same place each time makes progress for ever, so its patience is not renewed.
        if (!isAllEndless(pipeline)) waitedAtMs ??= Date.now();
        const isPatient =
          workedAtMs !== undefined && Date.now() - (waitedAtMs ?? workedAtMs) < patienceOf(pipeline) && !signal.aborted;
        if (!isPatient || !mayPass(error)) {
          if (lease) await run.finish(lease, error).catch(() => {});
          if (error instanceof StoppedError) return { counts: run.counts, wasStopped: true };
          return {
            counts: run.counts,
            failure: `${error instanceof PauseError ? "Paused. " : ""}${describeFailure(error, name)}`,
          };
        }
        run.log.warn(`The run waits, and will go on: ${describeFailure(error, name)}`);
        if (lease) await host.leases.release(db, lease);
        lease = undefined;
      }
    }
  } finally {
    signal.removeEventListener("abort", stop);
    if (lease) await host.leases.release(db, lease);
  }
}

export async function run(call: Call, file: PipelineFile): Promise<RunResult> {
  const { host } = call;
  const pipeline = resolvePipeline(file);
  await ensurePipeline(await host.store(), pipeline.name);
  const versionFor = (row: PipelineRow) => savePipeline(host, row, file, pipeline);
  return runHere(call, {
    pipeline,
    environment: { ...host.environment, ...file.environment },
    cause: "run",
    versionFor,
  });
}
