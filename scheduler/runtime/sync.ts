import { randomUUID } from "node:crypto";
import { listedNames, type Pipeline } from "../../spec/pipeline.ts";
import type { Draft } from "../load/draft.ts";
import { Loader, type LoaderContext } from "../load/loader.ts";
import { RowsRefusedError } from "../load/target.ts";
import type { Purpose } from "../load/targets.ts";
import { askPeers } from "../replicas/peers.ts";
import { withDealtWindows } from "../replicas/share.ts";
import { loneTurns, SharedTurns, TablesChangedError } from "../replicas/turns.ts";
import type { KeptChunk } from "../sources/kept-chunk.ts";
import type { Reading } from "../sources/source.ts";
import { fenced } from "../store/leases.ts";
import type { Intent } from "../store/pipelines.ts";
import { enrol } from "../tables/stream-roll.ts";
import { Committer } from "./committer.ts";
import { loadFormerPipeline } from "./former-pipeline.ts";
import { decoded, recordsOf } from "./reread.ts";
import type { Session } from "./session.ts";

/** After a refused row, this many batches in a row must pass before a stream goes unscreened again. */
const SCREENED_BATCHES = 50;
/** A stream that has run this long without failing has recovered, even with nothing to load. */
const SOUND_MS = 30_000;

/** Moves a pipeline's records: those of a batch left in flight, its dead letters, or what its sources have. */
export class Sync {
  private readonly committer: Committer;
  private batchesToScreen = 0;
  /** Absent unless the sources are being read. */
  private reading: { isBounded: boolean; hasBegun: boolean } | undefined;

  /** With `acceptsLoss`, a pending batch is made of what its sources have left. */
  constructor(
    private readonly session: Session,
    private readonly acceptsLoss = false,
  ) {
    this.committer = new Committer(session);
  }

  /** Finishes the batch that an earlier run left in flight, if there is one. */
  settle(): Promise<void> {
    return this.screeningOnRefusal(async () => {});
  }

  /** To the sources' present end or `until` some offsets, unless the lease is asked to stop before. */
  async read(isBounded: boolean, until?: Reading["until"]): Promise<void> {
    const { session } = this;
    const { lease, job } = session;
    const { pipeline, version } = job;
    const configs = pipeline.sources.filter((config) => !until || listedNames(config).every((name) => until.has(name)));
    this.reading = { isBounded, hasBegun: false };
    session.aliveAtMs = Date.now();
    const timer = isBounded
      ? setInterval(() => this.checkTimeout(), Math.min(1000, pipeline.timeout))
      : setTimeout(() => this.reading?.hasBegun && job.run?.recover(lease).catch(() => {}), SOUND_MS);
    lease.ending.signal.addEventListener("abort", () => clearTimeout(timer));
    await this.screeningOnRefusal(async () => {
      const discovered = await session.discover();
      await this.withLoader(pipeline, version, "read", async (loader, context) => {
        const enrolments = await context.turns.alone(async () => {
          const all = await enrol(context, pipeline, discovered, session.ledger.progress.version === version);
          // An overwrite that is opened and not read would empty its table.
          const enrolments = all.filter(({ stream }) => configs.some(({ name }) => name === stream.source));
          await loader.open(enrolments);
          return enrolments;
        });
        if (session.ledger.progress.version !== version) await session.ledger.save({ version });
        const reading = { isBounded, until, streams: new Set(enrolments.map(({ stream }) => stream.id)) };
        const sources = configs.map(async (config) =>
          (await session.source(config)).read(session.positionOf(config.name), reading),
        );
        await loader.run(await Promise.all(sources), lease.stopping.signal);
      });
    }).finally(() => clearTimeout(timer));
  }

  /** `chunksOf` gives the dead letters of some streams. */
  replay(chunksOf: (streams: string[]) => AsyncIterable<KeptChunk>): Promise<void> {
    const { session } = this;
    return this.screeningOnRefusal(async () => {
      const streams = await session.discover();
      await this.withLoader(session.job.pipeline, session.job.version, "replay", async (loader) => {
        await loader.open(streams.map((stream) => ({ stream, isHeld: false, isInStep: true })));
        const lettersOf = (ids: string[]) => decoded(session, chunksOf(ids), session.job.pipeline);
        await loader.run([lettersOf(streams.map(({ id }) => id))], session.lease.stopping.signal);
        const [config] = session.job.pipeline.sources;
        if (!config.join) return;
        const letters = lettersOf([config.join.left.source, config.join.right.source]);
        const joined = (await session.source(config)).rejoin?.(session.positionOf(config.name), letters);
        await loader.run(joined ? [joined] : [], session.lease.stopping.signal);
      });
    });
  }

  private checkTimeout(): void {
    const { lease, job, aliveAtMs } = this.session;
    const { timeout } = job.pipeline;
    if (Date.now() - aliveAtMs > timeout)
      lease.ending.abort(
        new Error(
          `The run timed out: it has read and stored nothing for ${timeout / 1000} s. If its source is that slow, raise \`timeout\`.`,
        ),
      );
  }

  /** A batch that the server refuses is pending, so going round again makes it anew, with the window as it was. */
  private async screeningOnRefusal(work: () => Promise<void>): Promise<void> {
    for (const { session } = this; ; await session.rewind()) {
      try {
        if (session.row.pending) await this.settlePending(session.row.pending);
        return await work();
      } catch (error) {
        if (error instanceof TablesChangedError) continue;
        if (!(error instanceof RowsRefusedError)) throw error;
        // An overwrite starts anew each time, so a run with an end screens to that.
        this.batchesToScreen = this.reading?.isBounded ? Number.POSITIVE_INFINITY : SCREENED_BATCHES;
      }
    }
  }

  private async settlePending(intent: Intent): Promise<void> {
    const { session } = this;
    if (intent.streams.length === 0) return session.giveUpPending();
    if (intent.formerUuids) {
      // Each try may have fewer records, and so other rows under the same ids and numbers.
      Object.assign(intent, { formerUuids: [...intent.formerUuids, intent.uuid], uuid: randomUUID(), refused: {} });
      await session.ledger.amendIntent(intent);
    }
    const { pipeline: current, version, environment } = session.job;
    const pipeline =
      intent.version === version
        ? current
        : withDealtWindows(
            await loadFormerPipeline(session.host, session.row.id, intent.version, current, environment),
            session.ledger.progress.share,
          );
    await this.withLoader(pipeline, intent.version, "repeat", (loader) =>
      loader.settle(intent, recordsOf(session, intent, pipeline, this.acceptsLoss), this.acceptsLoss),
    );
    session.row.pending = null;
  }

  private async withLoader(
    pipeline: Pipeline,
    version: number,
    purpose: Purpose,
    work: (loader: Loader, context: LoaderContext) => Promise<void>,
  ): Promise<void> {
    const { session } = this;
    const { db, log, ledger, lease, job } = session;
    const context: LoaderContext = {
      ...{ db, log, ledger, server: await session.server(), budget: session.budget, pipelineId: lease.id },
      fenced: (write) => fenced(db, lease, write),
      turns: ledger.progress.share ? new SharedTurns(db, lease, version) : loneTurns(db),
      isFresh: purpose !== "repeat" && (await session.isFresh()),
      onSchemaChange: (message) => job.run?.webhook.say("schema_change", message),
      isScreening: () => this.batchesToScreen > 0,
      isAtPresent: async (name) => {
        const config = job.pipeline.sources.find((source) => source.name === name);
        return Boolean(config && (await (await session.source(config)).isAtPresent?.(session.positionOf(name))));
      },
      askPeers: (name) => askPeers(session, name),
      onRead: () => this.onRead(),
      commit: (draft, windowKeys) => this.commit(draft, windowKeys),
    };
    const loader = new Loader(context, pipeline, version, purpose);
    await work(loader, context).finally(() => loader.targets.close());
  }

  private onRead(): void {
    const { session, reading } = this;
    session.aliveAtMs = Date.now();
    if (!reading || reading.hasBegun) return;
    reading.hasBegun = true;
    session.job.onProgress?.(this.committer.lag);
  }

  private async commit(draft: Draft, tableKeys: number): Promise<void> {
    const { job, lease } = this.session;
    await this.committer.commit(draft, tableKeys);
    const hadRefusals = Object.values(draft.intent.refused).some(({ length }) => length > 0);
    if (this.batchesToScreen > 0)
      this.batchesToScreen = hadRefusals ? Math.max(SCREENED_BATCHES, this.batchesToScreen) : this.batchesToScreen - 1;
    if (this.reading?.isBounded === false && draft.counts.read > 0) await job.run?.recover(lease);
    if (this.reading) await this.committer.watchFailures(draft);
  }
}
