import { mapTables } from "../../connector/engine/at-once.ts";
import { type BatchLimits, load } from "../../connector/engine/load.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { ApprovalError, SourceGapError } from "../errors.ts";
import type { Turns } from "../replicas/turns.ts";
import type { Chunk } from "../sources/source.ts";
import type { Stream } from "../sources/stream.ts";
import type { Intent } from "../store/pipelines.ts";
import { Sample } from "../tables/sample.ts";
import type { Enrolment } from "../tables/stream-roll.ts";
import { Draft } from "./draft.ts";
import { Feed, type Unread } from "./feed.ts";
import type { Target } from "./target.ts";
import { type Purpose, Targets, type TargetsContext } from "./targets.ts";

const UPKEEP_MS = 5000;

function heldChangesIn(error: unknown): string[] {
  if (error instanceof ApprovalError) return error.sentences;
  throw error;
}

export interface LoaderContext extends TargetsContext {
  turns: Turns;
  /** A source has given something. */
  onRead(): void;
  /** Commits a batch whose rows are stored. */
  commit(draft: Draft, windowKeys: number): Promise<void>;
}

/** Runs the engine's load loop for one version of a pipeline, and changes tables between two runs of it. */
export class Loader {
  readonly targets: Targets;
  private streams: Stream[] = [];
  private filling: Draft | undefined;
  /** The record at which the loop stopped, for its table to be opened or changed. */
  private blocked: Unread | undefined;
  private upkeepAtMs = Date.now() + UPKEEP_MS;
  private drifted: Target[] = [];

  constructor(
    private readonly context: LoaderContext,
    private readonly pipeline: Pipeline,
    private readonly version: number,
    purpose: Purpose,
  ) {
    this.targets = new Targets(context, pipeline, purpose);
  }

  /** Makes the pending batch again from the same records, finds out what has landed, and sends the rest. */
  async settle(intent: Intent, chunks: AsyncIterable<Chunk>, acceptsLoss: boolean): Promise<void> {
    const { targets } = this;
    const draft = new Draft(intent, true);
    targets.storing = draft;
    // An overwrite starts anew.
    for (const stream of intent.streams)
      if (stream.mode !== "overwrite" || intent.replayedIds.length > 0) await targets.open(stream);
    for await (const chunk of chunks) {
      targets.get(chunk.stream)?.input.add(chunk, 0, draft, Number.POSITIVE_INFINITY);
      draft.take(chunk, 0, chunk.count);
    }
    if (draft.digest !== intent.digest && !acceptsLoss)
      throw new SourceGapError(
        "The source no longer gives the records of the batch that was in flight. To finish it with what is left: scheduler seek NAME --to available",
      );
    // A stream with marks had its turn before those that have none.
    const hasBegun = ({ schema }: Target) => Number(Object.hasOwn(intent.marks, schema.plan.stream.id));
    for (const { input } of targets.all.sort((a, b) => hasBegun(b) - hasBegun(a))) await input.writer.seal()?.();
    await this.finish(draft);
  }

  async open(enrolments: Enrolment[]): Promise<void> {
    this.streams = enrolments.map(({ stream }) => stream);
    const tables = new Set(this.streams.map(({ table }) => table));
    const openTable = async (table: string) => {
      for (const { stream, isHeld, isInStep } of enrolments)
        if (stream.table === table && !isInStep) await this.targets.open(stream, isHeld);
    };
    // One approval covers every change that waits, so the pause names them all.
    const held = await mapTables([...tables], (table) => openTable(table).then(() => [], heldChangesIn));
    if (held.flat().length > 0) throw new ApprovalError(held.flat());
    if (tables.size < this.streams.length) await this.targets.follow(await this.targets.drifted());
  }

  /** Until the sources end, or `stop` is aborted and what has been read is stored. */
  async run(sources: AsyncIterable<Chunk>[], stop: AbortSignal): Promise<void> {
    const feed = new Feed(sources);
    const interrupt = () => feed.interrupt();
    stop.addEventListener("abort", interrupt);
    // On a timer, since pushed events' keys expire while none come.
    const expiryTimer = setInterval(() => this.targets.isExpiryDue && interrupt(), UPKEEP_MS);
    try {
      while (!feed.hasEnded && !stop.aborted) {
        await this.loadFrom(feed);
        if (!stop.aborted) await this.upkeep();
      }
    } finally {
      clearInterval(expiryTimer);
      stop.removeEventListener("abort", interrupt);
    }
    if (feed.hasEnded) await this.targets.swap();
  }

  private loadFrom(feed: Feed): Promise<void> {
    const { max_rows, max_delay } = this.pipeline.destination.batch;
    // A table that Weir did not make can tell only one batch at a time from what it had before.
    const limits: BatchLimits = { rowsMax: max_rows, delayMsMax: max_delay, inFlightMax: 1 };
    return load(
      {
        chunks: this.chunksOf(feed),
        encode: (unread) => this.encode(unread, feed, max_rows),
        isFull: () => Boolean(this.filling?.isFull),
      },
      this.targets.all.map(({ input }) => input.writer),
      { open: (draft) => this.writeIntent(draft), commit: (draft) => this.finish(draft) },
      limits,
    );
  }

  /** Ends early for a table that has to be opened, or may have been altered since the last look. */
  private async *chunksOf(feed: Feed): AsyncGenerator<Unread> {
    for await (const unread of feed.chunks()) {
      this.context.onRead();
      if (unread.chunk.count > 0 && !this.targets.get(unread.chunk.stream)) this.blocked = unread;
      else if (Date.now() >= this.upkeepAtMs) {
        this.upkeepAtMs = Date.now() + UPKEEP_MS;
        this.drifted = await this.targets.drifted();
      }
      if (this.blocked || this.drifted.length > 0) feed.leaveOff(unread);
      else yield unread;
    }
  }

  private *encode({ chunk, from: first }: Unread, feed: Feed, rowsMax: number): Iterable<Draft> {
    const { ledger, isScreening } = this.context;
    const input = this.targets.get(chunk.stream)?.input;
    let from = first;
    do {
      if (!this.filling || this.filling.isSealed) {
        this.filling = ledger.begin(this.version);
        // A refused row needs its record, and one stream that must be spooled takes the others along.
        this.filling.keepsRecords = isScreening() || this.streams.length > 1;
      }
      const draft = this.filling;
      const to = input?.add(chunk, from, draft, rowsMax) ?? 0;
      draft.take(chunk, from, to);
      // `latest` must not come to mean a later place after a crash.
      if (input && chunk.origin && chunk.count === 0 && !Object.hasOwn(ledger.progress.positions, chunk.origin.source))
        draft.isUrgent = true;
      if (chunk.isLull) draft.isUrgent = true;
      from = to;
      if (input?.need) {
        this.blocked = { chunk, from };
        feed.leaveOff(this.blocked);
      }
      yield draft;
    } while (from < chunk.count && !input?.need);
  }

  private async writeIntent(draft: Draft): Promise<void> {
    draft.seal(this.streams);
    this.targets.storing = draft;
    await draft.makeReplayable();
    const { read, dead_letters, filtered } = draft.counts;
    if (read === dead_letters + filtered) return;
    const { ledger, turns, db } = this.context;
    // Another replica's equal rows would pass for this batch's in a table with no row ids.
    if (this.targets.all.some(({ schema }) => schema.found?.isOwn === false))
      await turns.alone(() => ledger.writeIntent(draft, db));
    else await turns.beside((transaction) => ledger.writeIntent(draft, transaction));
  }

  private async finish(draft: Draft): Promise<void> {
    for (const target of this.targets.all) await target.storeLoneTombstones(draft);
    await this.context.commit(draft, this.targets.windowKeys);
    this.targets.storing = undefined;
  }

  /** Nothing is in flight now. */
  private async upkeep(): Promise<void> {
    const { targets, blocked, drifted } = this;
    this.blocked = undefined;
    this.drifted = [];
    const stray = blocked && targets.get(blocked.chunk.stream)?.input.need?.stray;
    if (stray) throw stray;
    if (blocked || drifted.length > 0) await this.context.turns.alone(() => this.changeTables(blocked, drifted));
    await targets.expireKeys();
  }

  private async changeTables(blocked: Unread | undefined, drifted: Target[]): Promise<void> {
    const { targets } = this;
    const target = blocked && targets.get(blocked.chunk.stream);
    if (target)
      await targets.evolve(
        target,
        new Sample(target.schema.plan.stages, blocked.chunk, blocked.from, this.filling?.intent.timeMs),
      );
    else if (blocked) await targets.open(this.streams.find(({ id }) => id === blocked.chunk.stream) as Stream);
    await targets.follow(drifted);
  }
}
