import { randomUUID } from "node:crypto";
import { listedNames, listedSources, type SourceConfig } from "../../spec/pipeline.ts";
import { dropStateTables, isLeftOver } from "../load/state-tables.ts";
import { keepToHome } from "../runtime/embedded-home.ts";
import type { Host } from "../runtime/host.ts";
import { type Lease, StoppedError } from "../runtime/lease.ts";
import type { Job, Session } from "../runtime/session.ts";
import { Sync } from "../runtime/sync.ts";
import type { SeekTarget } from "../sources/source.ts";
import type { JoinPosition } from "../stages/join/position.ts";
import { getPipeline, type Progress, positionIn } from "../store/pipelines.ts";
import { admitFollowers, hasStrays } from "../store/replicas.ts";
import { commonProgress, type Heir, replaceCrew, withEverySession } from "./crew.ts";
import { dealsAfter, firstDeals, isDealtFor, plainDeals } from "./deals.ts";
import { furthestOffsets } from "./positions.ts";
import { type Share, splitOf } from "./share.ts";

const NOWHERE_ELSE: SeekTarget = { to: "offsets", offsets: {} };

/** Where all replicas can meet: no record past it is stored, and for a join it is one instant in both topics. */
async function meetingPoint(sessions: Session[]): Promise<Map<string, number[]>> {
  const [first] = sessions;
  const { pipeline } = first.job;
  const [config] = pipeline.sources;
  const all = sessions.map(({ ledger }) => ledger.progress.positions);
  const clocks = sessions.map((session) => (session.positionOf(config.name) as JoinPosition | undefined)?.clockMs ?? 0);
  const timeMs = Math.max(...clocks);
  if (config.join && timeMs > 0 && sessions.length > 1) {
    const source = await first.source(config);
    all.push({ [config.name]: await source.seek(first.positionOf(config.name), { to: "time", timeMs }) });
  }
  const until = furthestOffsets(all, (name) => listedSources(pipeline).find((one) => one.name === name)?.kafka?.topic);
  // A split topic's readers stay where they are, which may be at a stray, and only check that it is still the same topic.
  for (const name of until.keys()) if (splitOf(first.ledger.progress.share, name)) until.set(name, []);
  return until;
}

/** `latest` must mean one place to all replicas. */
async function pinned(session: Session, config: SourceConfig, from: unknown): Promise<unknown> {
  const source = await session.source(config);
  let position = from;
  for (const name of listedNames(config)) position = await source.seek(position, NOWHERE_ELSE, name);
  return position;
}

/** Gives each of `heirs` its part of the join's state, and its position in that. */
async function handJoinOver(sessions: Session[], config: SourceConfig, heirs: Heir[]): Promise<void> {
  const { handOver } = await import("../stages/join/hand-over.ts");
  const olds = await Promise.all(
    sessions.map(async (session) => ({
      home: await session.homeOf(config),
      position: session.positionOf(config.name),
    })),
  );
  const homes = await Promise.all(heirs.map(({ progress }) => sessions[0].homeOf(config, progress)));
  const positions = await handOver(olds, homes, positionIn(heirs[0].progress, config.name));
  for (const [index, position] of positions.entries()) {
    heirs[index].progress.positions = { [config.name]: position };
    heirs[index].waiting = position.waiting;
  }
}

async function dropLeftOvers(session: Session, replicas: { progress: Progress }[]): Promise<void> {
  const { lease, job } = session;
  const { sources, destination } = job.pipeline;
  const isUnused = isLeftOver(lease.id, sources, replicas);
  await dropStateTables(await session.server(), destination.database, lease.id, (table) => {
    // A worker that has lost its lease may see the tables of a later dealing.
    lease.check();
    return isUnused(table);
  });
}

async function nextDeals(sessions: Session[], count: number, job: Job, common: Progress): Promise<Share["deals"]> {
  const { share } = sessions[0].ledger.progress;
  const plain = await plainDeals(job.pipeline);
  const strays = sessions.flatMap(({ ledger }) => ledger.progress.share?.stray ?? []);
  return isDealtFor(share, count, plain)
    ? dealsAfter(strays, share.deals, common)
    : firstDeals(plain, job.pipeline, common);
}

async function deal(sessions: Session[], count: number, job: Job): Promise<void> {
  const [first] = sessions;
  const { sources } = job.pipeline;
  // Each try that fails leaves a copy of a join's state.
  await dropLeftOvers(
    first,
    sessions.map(({ ledger }) => ledger),
  );
  const common = { ...commonProgress(sessions), version: undefined, dealing: randomUUID() };
  for (const config of count > 1 ? sources : [])
    common.positions[config.name] = await pinned(first, config, positionIn(common, config.name));
  const deals = count > 1 ? await nextDeals(sessions, count, job, common) : undefined;
  const heirs = Array.from({ length: count }, (_, index): Heir => {
    const share = deals && { index, count, deals };
    return { progress: { ...common, share }, waiting: 0 };
  });
  if (sources[0].join) await handJoinOver(sessions, sources[0], heirs);
  await replaceCrew(sessions, heirs);
  await dropLeftOvers(first, heirs);
}

/**
 * Has `count` replicas share the pipeline whose first one `lease` holds. If they have to change, all are stopped and
 * brought to one place, each with its own records, and from there the records are dealt anew.
 */
export async function regroup(host: Host, lease: Lease, job: Job, count: number): Promise<void> {
  await keepToHome(host, lease, job.pipeline);
  const db = await host.store();
  const { share } = (await getPipeline(db, job.pipeline.name)).progress;
  if (!share && count === 1) return;
  const isAsWanted = share?.count === count && isDealtFor(share, count, await plainDeals(job.pipeline));
  if (isAsWanted && !(await hasStrays(db, lease.id))) return admitFollowers(db, lease.id, job.version);
  await withEverySession(host, lease, job, async (sessions) => {
    for (const session of sessions) await new Sync(session).settle();
    const until = await meetingPoint(sessions);
    for (const session of until.size > 0 ? sessions : []) await new Sync(session).read(true, until);
    if (lease.stopping.signal.aborted) throw new StoppedError();
    await deal(sessions, count, job);
    sessions[0].log.info(count === 1 ? "One replica has all the records" : `${count} replicas share the records`);
  });
}
