import { randomUUID } from "node:crypto";
import { qualified } from "../../connector/engine/clickhouse/sql.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { applyChange } from "../../connector/engine/tables/steps.ts";
import { instantMs } from "../../spec/kafka.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { SourceGapError } from "../errors.ts";
import { dropStateTables, statePrefix } from "../load/window-state.ts";
import { describeFailure } from "../runtime/run.ts";
import { loadPipeline } from "../runtime/saved-pipeline.ts";
import { Session } from "../runtime/session.ts";
import type { SeekTarget } from "../sources/source.ts";
import { deleteDeadLetters } from "../store/dead-letters.ts";
import { deletePipeline, getPipeline, updatePipeline } from "../store/pipelines.ts";
import { findTable } from "../tables/found-table.ts";
import { tableOf } from "../tables/stream-plan.ts";
import type { Call } from "./call.ts";
import { takingOver } from "./take-over.ts";

export function parseSeekTarget(text: string): SeekTarget {
  const word = text.trim().toLowerCase();
  if (word === "earliest" || word === "latest" || word === "available") return { to: word };
  if (/^\d+=\d+(\s*,\s*\d+=\d+)*$/.test(word))
    return { to: "offsets", offsets: Object.fromEntries(word.split(",").map((pair) => pair.split("=").map(Number))) };
  const time = instantMs.safeParse(text);
  if (time.success) return { to: "time", timeMs: time.data };
  throw new ConfigError(
    "--to must be earliest, latest, available, a time with its zone such as 2026-01-31T12:00:00Z, or offsets by partition such as 0=100,1=250.",
  );
}

/** Only a batch whose records are gone is given up. Those of its rows that have landed stay. */
async function settleOrGiveUp(session: Session): Promise<void> {
  await session.settle().catch(async (error) => {
    if (!(error instanceof SourceGapError)) throw error;
    session.log.warn("The batch that was in flight is given up, as its source no longer has it.");
    await session.giveUpPending();
  });
}

async function truncateTables(session: Session, pipeline: Pipeline): Promise<void> {
  const server = await session.server();
  for (const table of pipeline.sources.map(({ name }) => tableOf(pipeline, name))) {
    await applyChange(server, table, async () => {
      const site = await Site.open(server, table.database);
      const found = await findTable(site, table);
      if (found?.engine === "Distributed" && !found.isOwn)
        throw new ConfigError(
          `${qualified(table)} is a Distributed table that Weir did not make. Empty its shards yourself.`,
        );
      return {
        steps: found ? [`TRUNCATE TABLE ${qualified(found.isOwn ? site.storage(table) : table)}${site.onCluster}`] : [],
      };
    });
  }
}

/** A new generation has new window tables, so the old ones are unused whether or not they can be dropped. */
const newWindows = () => ({ generation: randomUUID(), expiries: {} });

export function seek({ host }: Call, input: { name: string; to: string; source?: string; truncate?: boolean }) {
  const target = parseSeekTarget(input.to);
  return takingOver(host, input.name, (lease, job) =>
    Session.with(host, lease, job, async (session) => {
      const chosen = [...session.sources].filter(([name]) => name === (input.source ?? name));
      if (chosen.length === 0) throw new ConfigError(`The pipeline has no source named "${input.source}".`);
      if (chosen.length > 1 && target.to === "offsets")
        throw new ConfigError("The pipeline has several sources. Name one with --source.");
      await settleOrGiveUp(session);
      const positions = { ...session.ledger.progress.positions };
      for (const [name, source] of chosen) positions[name] = await source.seek(session.positionOf(name), target);
      if (input.truncate) await truncateTables(session, job.pipeline);
      await session.ledger.save({ positions, ...(input.truncate && newWindows()) });
      if (input.truncate) await dropStateTables(await session.server(), job.pipeline.destination.database, lease.id);
      await updatePipeline(session.db, lease.id, { last_error: null, activity: null });
      for (const [name, source] of chosen) source.acknowledge(positions[name]);
      return { name: input.name, positions };
    }),
  );
}

/** Forgets positions, windows, counts and dead letters, so that the pipeline starts as a new one would. */
export function reset({ host }: Call, { name, truncate }: { name: string; truncate?: boolean }) {
  return takingOver(host, name, (lease, job) =>
    Session.with(host, lease, job, async (session) => {
      const server = await session.server();
      if (truncate) await truncateTables(session, job.pipeline);
      await session.giveUpPending({ positions: {}, ...newWindows() });
      await deleteDeadLetters(session.db, { pipeline: lease.id });
      await updatePipeline(session.db, lease.id, { counts: {}, last_error: null, activity: null });
      await dropStateTables(server, job.pipeline.destination.database, lease.id);
      return { name, truncated: Boolean(truncate) };
    }),
  );
}

/** Its tables stay. A pipeline that cannot be reached, or no longer loads, can be deleted all the same. */
export async function remove({ host }: Call, { name }: { name: string }) {
  const db = await host.store();
  const row = await getPipeline(db, name);
  const pipeline = await loadPipeline(host, row).catch(() => undefined);
  if (pipeline) await host.prepare(pipeline.destination.clickhouse);
  const lease = await host.leases.takeOver(db, name);
  await deletePipeline(db, row.id).finally(() => host.leases.release(db, lease));
  if (!pipeline?.sources.some(({ dedup }) => dedup)) return { name, state: "deleted" };
  try {
    const server = await host.connect(pipeline.destination.clickhouse, {
      graceMs: 0,
      warn: host.log.warn,
      signal: AbortSignal.timeout(30_000),
    });
    await dropStateTables(server, pipeline.destination.database, row.id).finally(() => server.close());
  } catch (error) {
    host.log.warn(
      `The window's tables, named ${statePrefix(row.id)}*, could not be dropped. ${describeFailure(error, name)}`,
    );
  }
  return { name, state: "deleted" };
}
