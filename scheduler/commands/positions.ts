import { randomUUID } from "node:crypto";
import { qualified } from "../../connector/engine/clickhouse/sql.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { applyChange } from "../../connector/engine/tables/steps.ts";
import { instantMs } from "../../spec/kafka.ts";
import { ConfigError } from "../../spec/parse.ts";
import { listedNames, listedSources, type SourceConfig } from "../../spec/pipeline.ts";
import { pushOf } from "../../spec/push.ts";
import { needsResume } from "../errors.ts";
import { dropStateTables } from "../load/state-tables.ts";
import { commonProgress, replaceCrew, withEverySession } from "../replicas/crew.ts";
import { commonPositions } from "../replicas/positions.ts";
import { clearPending } from "../runtime/salvage.ts";
import type { Session } from "../runtime/session.ts";
import type { SeekTarget } from "../sources/source.ts";
import { deleteDeadLetters } from "../store/dead-letters.ts";
import { Inbox } from "../store/inbox.ts";
import { type Progress, updatePipeline } from "../store/pipelines.ts";
import { updateReplicas } from "../store/replicas.ts";
import { withdrawPendingSchemas } from "../store/schemas.ts";
import { findTable } from "../tables/found-table.ts";
import { tableOf } from "../tables/stream-plan.ts";
import type { Call } from "./call.ts";
import { takingOver } from "./take-over.ts";

function parseSeekTarget(text: string): SeekTarget {
  const word = text.trim().toLowerCase();
  if (word === "earliest" || word === "latest" || word === "available") return { to: word };
  if (/^\d+=\d+(\s*,\s*\d+=\d+)*$/.test(word))
    return { to: "offsets", offsets: Object.fromEntries(word.split(",").map((pair) => pair.split("=").map(Number))) };
  const time = instantMs.safeParse(text);
  if (time.success) return { to: "time", timeMs: time.data };
  throw ConfigError.at(
    ["to"],
    "must be earliest, latest, available, a time with its zone such as 2026-01-31T12:00:00Z, or offsets by partition such as 0=100,1=250.",
  );
}

/** A queue is read again from its start, so all that has reached a table must leave it first. */
async function dropLoadedEvents(session: Session, isTruncating: boolean): Promise<void> {
  const pushed = session.job.pipeline.sources.filter(pushOf);
  if (pushed.length > 0 && !isTruncating) await clearPending(session, true);
  for (const config of pushed) await (await session.source(config)).acknowledge?.(session.positionOf(config.name));
}

async function truncateTables(session: Session): Promise<void> {
  const server = await session.server();
  const streams = await session.discover();
  for (const table of streams.map((stream) => tableOf(session.job.pipeline, stream))) {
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

/** A new generation has new tables, so the old ones are unused whether or not they can be dropped. `serve` deals the records out again. */
function forgetState(sessions: Session[], changes: Partial<Progress> = {}): Promise<void> {
  const progress = { ...commonProgress(sessions), generation: randomUUID(), expiries: {}, ...changes };
  return replaceCrew(sessions, [{ progress, waiting: 0 }]);
}

/** What stopped the pipeline may lie behind it now. If not, it stops again. */
async function clearTrouble({ db, row }: Session): Promise<void> {
  await withdrawPendingSchemas(db, row.id);
  await updateReplicas(db, row.id, { last_error: null, activity: null, lag: null, waiting_since: null });
  if (!needsResume(row.pause?.by)) await updatePipeline(db, row.id, { pause: null });
}

async function seekIn(session: Session, sources: SourceConfig[], target: SeekTarget, side?: string): Promise<Progress> {
  const positions = { ...session.ledger.progress.positions };
  for (const config of sources)
    positions[config.name] = await (await session.source(config)).seek(session.positionOf(config.name), target, side);
  return { ...session.ledger.progress, positions };
}

export function seek(
  { host }: Call,
  { name, to, source, truncate }: { name: string; to: string; source?: string; truncate?: boolean },
) {
  const target = parseSeekTarget(to);
  return takingOver(host, name, (lease, job) =>
    withEverySession(host, lease, job, async (sessions) => {
      const { sources, destination } = job.pipeline;
      const chosen = sources.filter((config) => source === undefined || listedNames(config).includes(source));
      if (chosen.length === 0) throw ConfigError.at(["source"], `the pipeline has no source named "${source}".`);
      if (chosen.length > 1 && target.to === "offsets")
        throw new ConfigError("The pipeline has several sources. Name one with --source.");
      if (truncate && source !== undefined && listedSources(job.pipeline).length > 1)
        throw new ConfigError("--truncate empties the windows of all sources, so it cannot go with --source.");
      // A place that a source refuses must not cost the batch in flight. To look one up changes nothing.
      if (target.to !== "earliest" && target.to !== "available") await seekIn(sessions[0], chosen, target, source);
      for (const session of sessions) await clearPending(session, Boolean(truncate) || target.to !== "available");
      const moved: Progress[] = [];
      for (const session of sessions) moved.push(await seekIn(session, chosen, target, source));
      const [first] = sessions;
      if (truncate) {
        await truncateTables(first);
        await forgetState(sessions, { positions: commonPositions(moved) });
        await dropStateTables(await first.server(), destination.database, lease.id);
        await first.rewind();
      } else
        await first.db.transaction(async (transaction) => {
          for (const [index, { ledger }] of sessions.entries()) await ledger.save(moved[index], transaction);
        });
      await clearTrouble(first);
      for (const config of chosen) await (await first.source(config)).acknowledge?.(first.positionOf(config.name));
      return { name, to };
    }),
  );
}

/** Forgets positions, windows, counts and dead letters, so that the pipeline starts as a new one would. */
export function reset({ host }: Call, { name, truncate }: { name: string; truncate?: boolean }) {
  return takingOver(host, name, (lease, job) =>
    withEverySession(host, lease, job, async (sessions) => {
      const [session] = sessions;
      const { db } = session;
      const server = await session.server();
      await dropLoadedEvents(session, Boolean(truncate));
      if (truncate) await truncateTables(session);
      for (const source of job.pipeline.sources) await new Inbox(db, lease, source.name).empty();
      for (const each of sessions) await each.giveUpPending();
      await forgetState(sessions, { positions: {}, home: undefined });
      await deleteDeadLetters(db, { pipeline: lease.id });
      await updateReplicas(db, lease.id, { counts: {} });
      await clearTrouble(session);
      await dropStateTables(server, job.pipeline.destination.database, lease.id);
      return { name, truncated: Boolean(truncate) };
    }),
  );
}
