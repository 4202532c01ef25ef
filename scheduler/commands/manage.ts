import { setTimeout as sleep } from "node:timers/promises";
import { ConfigError } from "../../spec/parse.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { isDead } from "../runtime/owner.ts";
import { savePipeline } from "../runtime/saved-pipeline.ts";
import { LEASE_MS } from "../store/leases.ts";
import { ensurePipeline, getPipeline, type PipelineRow, updatePipeline } from "../store/pipelines.ts";
import { listRuns } from "../store/runs.ts";
import { approveSchemas, schemaHistory } from "../store/schemas.ts";
import { describeChange } from "../tables/mapping.ts";
import type { Call } from "./call.ts";

export const isRunning = ({ is_leased, owner }: PipelineRow) => is_leased && owner !== null && !isDead(owner);

/** Saves a pipeline for `serve`, which starts it, or goes over to the new version, within seconds. */
export async function apply({ host }: Call, file: PipelineFile) {
  const { name } = resolvePipeline(file);
  const db = await host.store();
  const row = await ensurePipeline(db, name);
  const version = await savePipeline(host, row, file.document);
  await updatePipeline(db, row.id, { is_served: true });
  return { name, version, changed: version !== row.version };
}

/** Returns once the pipeline has stopped. */
export async function pause({ host }: Call, { name }: { name: string }) {
  const db = await host.store();
  await updatePipeline(db, (await getPipeline(db, name)).id, {
    pause: { by: "user", reason: "It was paused by hand." },
  });
  for (const deadline = Date.now() + 2 * LEASE_MS; Date.now() < deadline && isRunning(await getPipeline(db, name)); )
    await sleep(100);
  return { name, state: "paused" };
}

export async function resume({ host }: Call, { name, force = false }: { name: string; force?: boolean }) {
  const db = await host.store();
  const { id } = await getPipeline(db, name);
  if ((await schemaHistory(db, id)).some(({ status }) => status === "pending"))
    throw new ConfigError(
      `A change of schema waits for approval. Give it with \`scheduler schema ${name} --approve\`, or apply a file with another on_schema_change.`,
    );
  await updatePipeline(db, id, { pause: null, tolerates_failures: force });
  return { name, state: "resumed" };
}

export async function schema({ host }: Call, { name, approve }: { name: string; approve?: boolean }) {
  const db = await host.store();
  const { id, pause } = await getPipeline(db, name);
  if (approve) {
    if ((await approveSchemas(db, id)) === 0)
      throw new ConfigError(`No change to the schema of ${name} waits for approval.`);
    if (pause?.by === "schema") await updatePipeline(db, id, { pause: null });
  }
  return (await schemaHistory(db, id)).map(({ mapping, changes, changed_at, ...version }) => ({
    ...version,
    changed_at: changed_at.toISOString(),
    changes: changes.map(describeChange),
    columns: mapping?.columns,
  }));
}

export async function runs({ host }: Call, { name, limit }: { name: string; limit: number }) {
  const db = await host.store();
  const all = await listRuns(db, (await getPipeline(db, name)).id, limit);
  return all.map((run) => ({
    ...run,
    started_at: run.started_at.toISOString(),
    ended_at: run.ended_at?.toISOString() ?? null,
  }));
}
