import { explain } from "../../connector/engine/clickhouse/errors.ts";
import { type Counts, noCounts } from "../counts.ts";
import { PauseError } from "../errors.ts";
import { updateFenced } from "../store/leases.ts";
import { endRun, type RunCause, startRun } from "../store/runs.ts";
import type { Host } from "./host.ts";
import { type Lease, StoppedError } from "./lease.ts";

export interface RunRecord {
  id: number;
  counts: Counts;
}

/** Messages name the commands that mend things. */
export const describeFailure = (error: unknown, name: string) =>
  explain(error).replace(/(scheduler [\w-]+) NAME/g, `$1 ${name}`);

export async function beginRun(host: Host, lease: Lease, cause: RunCause): Promise<RunRecord> {
  return { id: await startRun(await host.store(), lease.id, cause), counts: noCounts() };
}

/** Writes how a run has ended, and pauses its pipeline if that is what it asks for. */
export async function finishRun(
  host: Host,
  lease: Lease,
  name: string,
  run: RunRecord,
  error?: unknown,
): Promise<void> {
  const db = await host.store();
  if (error === undefined || error instanceof StoppedError)
    return endRun(db, run.id, lease.stopping.signal.aborted ? "stopped" : "succeeded");
  const message = describeFailure(error, name);
  await endRun(db, run.id, error instanceof PauseError ? "paused" : "failed", message);
  await updateFenced(
    db,
    lease,
    error instanceof PauseError
      ? { pause: { by: error.by, reason: message } }
      : { last_error: { message, at: new Date().toISOString() } },
  );
}
