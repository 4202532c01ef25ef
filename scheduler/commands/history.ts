import { ConfigError } from "../../spec/parse.ts";
import { getPipeline, updatePipeline } from "../store/pipelines.ts";
import { listRuns } from "../store/runs.ts";
import { approveSchemas, schemaHistory } from "../store/schemas.ts";
import { describeChange } from "../tables/mapping.ts";
import type { Call } from "./call.ts";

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
  return (await listRuns(db, (await getPipeline(db, name)).id, limit)).map(({ started_at, ended_at, log, ...run }) => ({
    ...run,
    started_at: started_at.toISOString(),
    ended_at: ended_at?.toISOString() ?? null,
    duration_ms: ended_at && Number(ended_at) - Number(started_at),
    log: log ?? [],
  }));
}
