import { RETRIES_BY_DEFAULT } from "../../spec/pipeline.ts";
import { PauseError } from "../errors.ts";
import { regroup } from "../replicas/regroup.ts";
import { readShare } from "../replicas/strays.ts";
import { updateFenced } from "../store/leases.ts";
import type { PipelineRow } from "../store/pipelines.ts";
import { getReplica } from "../store/replicas.ts";
import type { RunCause } from "../store/runs.ts";
import { keepToHome } from "./embedded-home.ts";
import type { Host } from "./host.ts";
import { type Lease, StoppedError } from "./lease.ts";
import { noteSkipped, reschedule } from "./reschedule.ts";
import { describeFailure, Run, wasStopped } from "./run.ts";
import { loadNotify, loadPipeline } from "./saved-pipeline.ts";
import { Session } from "./session.ts";

/** A stream that has failed elsewhere is not handed back at once. */
const STAY_MS = 60_000;

function causeOf({ schedule, is_sync_asked, due_at, retry_at, now }: PipelineRow): RunCause | undefined {
  if (is_sync_asked) return "sync";
  if (due_at && due_at <= now) return schedule?.kind === "cron" || schedule?.kind === "interval" ? "schedule" : "serve";
  return retry_at && retry_at <= now ? "retry" : undefined;
}

/** Runs a pipeline that `serve` has leased, if it is still due. Only a failure of the store is thrown. */
export async function runServed(host: Host, lease: Lease, name: string): Promise<void> {
  const db = await host.store();
  const row = await getReplica(db, name, lease.replica);
  const cause = row.pause ? undefined : causeOf(row);
  if (!cause || !row.schedule) return;
  lease.version = row.version;
  const isBounded = row.schedule.kind !== "continuous";
  if (row.due_at)
    await noteSkipped(
      db,
      row,
      row.schedule,
      Number(row.due_at),
      Number(row.now),
      "the pipeline was paused or queued, or no scheduler was up. One run makes up for that.",
    );
  const run = await Run.begin(host, lease, row, cause);
  if (row.failures > 0) host.meters?.retry(name, "run");
  if (cause === "sync") await updateFenced(db, lease, { is_sync_asked: false });
  let retries = RETRIES_BY_DEFAULT;
  let failure: unknown;
  try {
    run.reportTo(await loadNotify(host, row));
    const pipeline = await loadPipeline(host, row);
    ({ retries } = pipeline);
    run.log.info("Started", { version: row.version });
    const job = { pipeline, version: row.version, environment: host.environment, run };
    if (lease.replica === 0) await regroup(host, lease, job, pipeline.replicas);
    else await keepToHome(host, lease, pipeline);
    // Another worker has another embedded server.
    if (!isBounded && pipeline.destination.clickhouse !== "embedded")
      lease.movableAtMs = Date.now() + (row.failures > 0 ? STAY_MS : 0);
    await Session.with(host, lease, job, (session) => readShare(session, isBounded));
    run.log.info(lease.stopping.signal.aborted ? "Stopped" : "Done", run.counts);
  } catch (error) {
    failure = error;
    if (error instanceof StoppedError) run.log.warn("Stopped with a batch in flight. The next run will finish it.");
    else if (error instanceof PauseError) run.log.warn(`Paused. ${describeFailure(error, name)}`);
    else run.log.error(describeFailure(error, name));
  }
  await run.finish(lease, failure);
  const isCutShort = failure instanceof PauseError || wasStopped(lease, failure);
  if (!isCutShort) await reschedule(db, lease, row, failure !== undefined, retries);
  else if (cause === "sync") await updateFenced(db, lease, { retry_at: row.now });
}
