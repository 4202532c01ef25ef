import { once } from "node:events";
import type { Knex } from "knex";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import type { Environment } from "../../spec/references.ts";
import type { Counts } from "../counts.ts";
import { PauseError } from "../errors.ts";
import type { Draft } from "../load/draft.ts";
import { StoreLedger } from "../load/ledger.ts";
import { Loader } from "../load/loader.ts";
import { RowsRefusedError } from "../load/target.ts";
import { VitalSigns } from "../load/vital-signs.ts";
import { type Log, logFor } from "../log.ts";
import { KeptChunk, runsOfOneStream, unpackRecords } from "../sources/kept-chunk.ts";
import { openSource } from "../sources/open-source.ts";
import type { Chunk, Source } from "../sources/source.ts";
import { updateFenced } from "../store/leases.ts";
import {
  getPipeline,
  type Intent,
  type PipelineRow,
  type Progress,
  positionIn,
  readSpool,
} from "../store/pipelines.ts";
import type { Host } from "./host.ts";
import type { Lease } from "./lease.ts";
import { loadFormerPipeline } from "./saved-pipeline.ts";

/** Long enough for a server that is restarting, short enough for a wrong port. */
const GRACE_MS = 15_000;
/** After a refused row, this many batches in a row must pass before batches go unscreened again. */
const SCREENED_BATCHES = 50;

export interface Job {
  pipeline: Pipeline;
  version: number;
  environment: Environment;
  /** Where its counts go. */
  run?: { id: number; counts: Counts };
  /** Called when both ends have answered, and after each batch. */
  onProgress?(lag: number | undefined): void;
}

/** A pipeline's connections under one lease, and what can be done with them. */
export class Session {
  readonly log: Log;
  readonly sources = new Map<string, Source>();
  ledger: StoreLedger;
  private readonly signs = new VitalSigns();
  private connecting: Promise<ClickHouse> | undefined;
  private lag: number | undefined;
  private batchesToScreen = 0;
  private watchesFailures = false;

  private constructor(
    private readonly host: Host,
    readonly db: Knex,
    readonly lease: Lease,
    private readonly job: Job,
    private row: PipelineRow,
  ) {
    this.log = logFor(host.log, row.name);
    this.ledger = new StoreLedger(db, lease, row, job.run);
    for (const source of job.pipeline.sources) this.sources.set(source.name, this.open(job.pipeline, source));
  }

  /** Runs `work`, until it ends or the lease does. */
  static async with<Result>(
    host: Host,
    lease: Lease,
    job: Job,
    work: (session: Session) => Promise<Result>,
  ): Promise<Result> {
    const db = await host.store();
    const session = new Session(host, db, lease, job, await getPipeline(db, job.pipeline.name));
    const { signal } = lease.ending;
    try {
      signal.throwIfAborted();
      return await Promise.race([work(session), once(signal, "abort").then(() => Promise.reject(signal.reason))]);
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      await Promise.all([...session.sources.values()].map((source) => source.close()));
      await session.connecting?.then(
        (server) => server.close(),
        () => {},
      );
    }
  }

  private open(pipeline: Pipeline, source: Pipeline["sources"][number]): Source {
    return openSource(pipeline, source, { log: this.log, graceMs: GRACE_MS });
  }

  server(): Promise<ClickHouse> {
    this.connecting ??= this.host.connect(this.job.pipeline.destination.clickhouse, {
      graceMs: GRACE_MS,
      warn: (message) => this.warn(message),
      signal: this.lease.ending.signal,
    });
    return this.connecting;
  }

  /** A retry can last long, and `status` should say why. */
  private warn(message: string): void {
    this.log.warn(message);
    if (message.includes("will be retried"))
      updateFenced(this.db, this.lease, { last_error: { message, at: new Date().toISOString() } }).catch(() => {});
  }

  positionOf(source: string): unknown {
    return positionIn(this.ledger.progress, source);
  }

  /** Finishes the batch that an earlier run left in flight, if there is one. */
  async settle(): Promise<void> {
    await this.screeningOnRefusal(async () => {});
  }

  /** Its number is used up, since rows and keys may carry it. */
  async giveUpPending(changes: Partial<Progress> = {}): Promise<void> {
    const { pending } = this.row;
    await this.ledger.save({ ...changes, ...(pending && { batch: pending.batch }) });
    this.row.pending = null;
  }

  /** Loads from the sources, to their present end or until the lease is asked to stop. */
  async read(isBounded: boolean): Promise<void> {
    this.watchesFailures = true;
    await this.load(() => [...this.sources].map(([name, source]) => source.read(this.positionOf(name), { isBounded })));
  }

  async load(chunks: () => AsyncIterable<Chunk>[]): Promise<void> {
    await this.screeningOnRefusal(() =>
      this.withLoader(this.job.pipeline, this.job.version, (loader) => loader.run(chunks, this.lease.stopping.signal)),
    );
  }

  /** A batch that the server refuses is pending, so going round again makes it anew, with the window as it was. */
  private async screeningOnRefusal(work: () => Promise<void>): Promise<void> {
    for (;;) {
      try {
        if (this.row.pending) await this.settlePending(this.row.pending);
        return await work();
      } catch (error) {
        if (!(error instanceof RowsRefusedError)) throw error;
        this.batchesToScreen = SCREENED_BATCHES;
        this.row = await getPipeline(this.db, this.row.name);
        this.ledger = new StoreLedger(this.db, this.lease, this.row, this.job.run);
      }
    }
  }

  private async settlePending(intent: Intent): Promise<void> {
    const { pipeline: current, version, environment } = this.job;
    const pipeline =
      intent.version === version
        ? current
        : await loadFormerPipeline(this.host, this.row.id, intent.version, current, environment);
    await this.withLoader(pipeline, intent.version, (loader) =>
      loader.settle(intent, this.recordsOf(intent, pipeline)),
    );
    this.row.pending = null;
  }

  private async *recordsOf({ ranges }: Intent, pipeline: Pipeline): AsyncGenerator<Chunk> {
    if (ranges.length === 0)
      yield* runsOfOneStream(unpackRecords(await readSpool(this.db, this.row.id))).map(
        (records) => new KeptChunk(records),
      );
    for (let first = 0, end = 0; first < ranges.length; first = end) {
      const { source: name } = ranges[first];
      while (ranges[end]?.source === name) end++;
      const source = this.open(
        pipeline,
        pipeline.sources.find((config) => config.name === name) as Pipeline["sources"][number],
      );
      try {
        yield* source.replay(ranges.slice(first, end).map(({ range }) => range));
      } finally {
        await source.close();
      }
    }
  }

  private async withLoader(
    pipeline: Pipeline,
    version: number,
    work: (loader: Loader) => Promise<void>,
  ): Promise<void> {
    const { db, log, ledger, lease } = this;
    const context = {
      ...{ db, log, ledger, server: await this.server(), budget: this.host.budget, pipelineId: lease.id },
      beforeSend: () => lease.check(),
      isScreening: () => this.batchesToScreen > 0,
      onRead: () => this.job.onProgress?.(this.lag),
      commit: (draft: Draft) => this.commit(draft),
    };
    const loader = new Loader(context, pipeline, version);
    await work(loader).finally(() => loader.close());
  }

  private async commit(draft: Draft): Promise<void> {
    const { signs, sources } = this;
    const { intent, counts, deadLetters } = draft;
    const atMs = Date.now();
    signs.add(counts, atMs);
    const lags = [...sources].map(([name, source]) => source.knownLag(intent.positions[name] ?? this.positionOf(name)));
    this.lag = lags.includes(undefined) ? undefined : lags.reduce((sum: number, lag) => sum + (lag ?? 0), 0);
    await this.ledger.commit(draft, { atMs, recordsPerSecond: signs.recordsPerSecond, lag: this.lag });
    for (const [name, position] of Object.entries(intent.positions)) sources.get(name)?.acknowledge(position);
    if (this.batchesToScreen > 0)
      this.batchesToScreen = Object.values(intent.refused).some(({ length }) => length > 0)
        ? SCREENED_BATCHES
        : this.batchesToScreen - 1;
    if (counts.unverified_batches > 0)
      this.log.warn(
        `Batch ${intent.batch} was sent again, as its table cannot tell whether it had it. Its rows may be there twice.`,
      );
    if (deadLetters.length > 0)
      this.log.warn(
        `${deadLetters.length} records became dead letters; the first, at ${deadLetters[0].position}, because ${deadLetters[0].reason}`,
      );
    this.job.onProgress?.(this.lag);
    if (this.row.tolerates_failures && signs.isMostlySound) {
      this.row.tolerates_failures = false;
      await updateFenced(this.db, this.lease, { tolerates_failures: false });
    }
    if (this.watchesFailures && !this.row.tolerates_failures && deadLetters.length > 0 && signs.isMostlyFailing)
      throw new PauseError("failures", signs.describeFailure(deadLetters));
  }
}
