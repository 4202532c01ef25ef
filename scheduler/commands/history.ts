import { ConflictError } from "../errors.ts";
import { asYaml } from "../pipeline-yaml.ts";
import { getPipeline, NotFoundError, readDocument, updatePipeline } from "../store/pipelines.ts";
import { listRuns } from "../store/runs.ts";
import { readSamples, TICK_SECONDS } from "../store/samples.ts";
import { approveSchemas, schemaHistory } from "../store/schemas.ts";
import { hideSecrets } from "../store/secrets.ts";
import { describeChange } from "../tables/mapping.ts";
import type { Call } from "./call.ts";

export async function schema({ host }: Call, { name, approve }: { name: string; approve?: boolean }) {
  const db = await host.store();
  const { id, pause } = await getPipeline(db, name);
  if (approve) {
    if ((await approveSchemas(db, id)) === 0)
      throw new ConflictError(`No change to the schema of ${name} waits for approval.`);
    if (pause?.by === "schema") await updatePipeline(db, id, { pause: null, waiting_since: null });
  }
  return (await schemaHistory(db, id)).map(({ mapping, changes, changed_at, ...version }) => ({
    ...version,
    changed_at: changed_at.toISOString(),
    changes: changes.map(describeChange),
    columns: mapping?.columns,
  }));
}

export async function runs({ host }: Call, { name, limit, after }: { name: string; limit: number; after?: number }) {
  const db = await host.store();
  return (await listRuns(db, (await getPipeline(db, name)).id, limit, after)).map(
    ({ started_at, ended_at, log, ...run }) => ({
      ...run,
      started_at: started_at.toISOString(),
      ended_at: ended_at?.toISOString() ?? null,
      duration_ms: ended_at && Number(ended_at) - Number(started_at),
      log: log ?? [],
    }),
  );
}

export async function definition({ host }: Call, { name }: { name: string }) {
  const db = await host.store();
  const { id, version } = await getPipeline(db, name);
  const document = await readDocument(db, id, version);
  if (!document) throw new NotFoundError(name);
  const pipeline = host.secrets.open(hideSecrets(document)) as Record<string, unknown>;
  return { version, pipeline, yaml: asYaml(pipeline) };
}

const STEPS = 90;
const TICKS_PER_STEP = { "15m": 1, "1h": 4, "6h": 24, "24h": 96 };
const NO_RECORDS = { read: 0, written: 0, duplicates: 0, filtered: 0, dead_letters: 0 };

/** A lag holds until the next is known. */
export async function history({ host }: Call, { name, span }: { name: string; span: keyof typeof TICKS_PER_STEP }) {
  const db = await host.store();
  const { id, now } = await getPipeline(db, name);
  const stepMs = TICKS_PER_STEP[span] * TICK_SECONDS * 1000;
  const first = Math.floor(Number(now) / stepMs) - STEPS;
  const samples = await readSamples(db, id, TICKS_PER_STEP[span], first);
  let lag = samples.get(first - 1)?.lag ?? null;
  const points = Array.from({ length: STEPS + 1 }, (_, index) => {
    const sample = samples.get(first + index) ?? { ...NO_RECORDS, lag };
    ({ lag } = sample);
    return { at: new Date((first + index) * stepMs).toISOString(), ...sample };
  });
  return { step_seconds: stepMs / 1000, points };
}
