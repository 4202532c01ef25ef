import type { Pipeline } from "../../spec/pipeline.ts";
import type { Host } from "../runtime/host.ts";
import type { Lease } from "../runtime/lease.ts";
import { loadPipeline } from "../runtime/saved-pipeline.ts";
import type { Job } from "../runtime/session.ts";
import { getPipeline } from "../store/pipelines.ts";

/** Stops a pipeline wherever it runs, and has its lease for the time of `work`. */
export async function takingOver<Result>(
  host: Host,
  name: string,
  work: (lease: Lease, job: Job) => Promise<Result>,
): Promise<Result> {
  const db = await host.store();
  const row = await getPipeline(db, name);
  const pipeline: Pipeline = await loadPipeline(host, row);
  await host.prepare(pipeline.destination.clickhouse);
  const lease = await host.leases.takeOver(db, name);
  try {
    return await work(lease, { pipeline, version: row.version, environment: host.environment });
  } finally {
    await host.leases.release(db, lease);
  }
}
