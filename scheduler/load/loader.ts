import type { Knex } from "knex";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import type { ClaimBudget } from "../../connector/engine/dedup/window.ts";
import { type BatchLimits, load } from "../../connector/engine/load.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { SourceGapError } from "../errors.ts";
import type { Log } from "../log.ts";
import type { Chunk } from "../sources/source.ts";
import type { Intent } from "../store/pipelines.ts";
import { Sample } from "../tables/sample.ts";
import { StreamPlan } from "../tables/stream-plan.ts";
import { StreamSchema } from "../tables/stream-schema.ts";
import { Draft } from "./draft.ts";
import { Feed, type Unread } from "./feed.ts";
import type { StoreLedger } from "./ledger.ts";
import { Target } from "./target.ts";
import { stateTable, WindowState } from "./window-state.ts";

/** Just under a power of two, so that the last chunk does not double a buffer. */
const BATCH_BYTES_MAX = 30 * 2 ** 20;
const UPKEEP_MS = 5000;

export interface LoaderContext {
  db: Knex;
  server: ClickHouse;
  log: Log;
  budget: ClaimBudget;
  pipelineId: string;
  ledger: StoreLedger;
  beforeSend(): void;
  isScreening(): boolean;
  /** A source has answered. */
  onRead(): void;
  /** Commits a batch whose rows are stored. */
  commit(draft: Draft): Promise<void>;
}

/** Runs the engine's load loop for one version of a pipeline, and changes tables between two runs of it. */
export class Loader {
  private readonly targets = new Map<string, Target>();
  private readonly windows = new Map<string, WindowState>();
  private filling: Draft | undefined;
  private storing: Draft | undefined;
  /** The record at which the loop stopped, for its table to be changed. */
  private blocked: Unread | undefined;

  constructor(
    private readonly context: LoaderContext,
    private readonly pipeline: Pipeline,
    private readonly version: number,
  ) {}

  /** Makes the pending batch again from the same records, finds out what has landed, and sends the rest. */
  async settle(intent: Intent, chunks: AsyncIterable<Chunk>): Promise<void> {
    await this.openStreams(true);
    const draft = new Draft(intent, true);
    for await (const chunk of chunks) {
      const end = this.targetOf(chunk).input.add(chunk, 0, draft, Number.POSITIVE_INFINITY);
      draft.take(chunk, 0, end);
    }
    if (draft.digest !== intent.digest) {
      throw new SourceGapError(
        "The source no longer gives the records of the batch that was in flight. To give that batch up: scheduler seek NAME --to available",
      );
    }
    this.storing = draft;
    for (const { input } of this.targets.values()) await input.writer.seal()?.();
    await this.finish(draft);
  }

  /** Until the sources end, or `stop` is aborted and what has been read is stored. */
  async run(sources: () => AsyncIterable<Chunk>[], stop: AbortSignal): Promise<void> {
    await this.openStreams(false);
    const feed = new Feed(sources());
    const interrupt = () => feed.interrupt();
    stop.addEventListener("abort", interrupt);
    try {
      while (!feed.hasEnded && !stop.aborted) {
        await this.loadFrom(feed);
        if (!stop.aborted) await this.upkeep();
      }
    } finally {
      stop.removeEventListener("abort", interrupt);
    }
  }

  close(): void {
    for (const state of this.windows.values()) state.close();
  }

  private targetOf({ stream }: Chunk): Target {
    return this.targets.get(stream) as Target;
  }

  private async openStreams(isRepeat: boolean): Promise<void> {
    const { context, pipeline } = this;
    const schemas: StreamSchema[] = [];
    for (const source of pipeline.sources) {
      const plan = await StreamPlan.resolve(context.server, pipeline, source);
      const schema = await (isRepeat ? StreamSchema.recall(context, plan) : StreamSchema.open(context, plan));
      schemas.push(schema);
      if (!plan.window) continue;
      const state = new WindowState(
        schema.site,
        this.stateTableOf(plan, "window"),
        plan.stream,
        plan.window,
        () => context.ledger.progress,
        context.budget,
      );
      this.windows.set(plan.stream, state);
      await state.create();
    }
    for (const schema of schemas) await this.bind(schema, isRepeat);
    if (!isRepeat && schemas.length > 1) await this.followDrift();
  }

  private stateTableOf({ table, stream }: StreamPlan, purpose: "window" | "trial") {
    const { pipelineId, ledger } = this.context;
    return stateTable(table.database, pipelineId, ledger.progress.generation, stream, purpose);
  }

  private async bind(schema: StreamSchema, isRepeat: boolean): Promise<void> {
    const { ledger, beforeSend, isScreening } = this.context;
    const { plan } = schema;
    const context = {
      beforeSend,
      isScreening,
      current: () => this.storing as Draft,
      amendIntent: ({ intent }: Draft) => ledger.amendIntent(intent),
    };
    this.targets.set(
      plan.stream,
      await Target.open(context, schema, this.windows.get(plan.stream), this.stateTableOf(plan, "trial"), isRepeat),
    );
  }

  private loadFrom(feed: Feed): Promise<void> {
    const { max_rows, max_delay } = this.pipeline.destination.batch;
    // A table that Weir did not make can tell only one batch at a time from what it had before.
    const limits: BatchLimits = { rowsMax: max_rows, bytesMax: BATCH_BYTES_MAX, delayMsMax: max_delay, inFlightMax: 1 };
    let upkeepAtMs = Date.now() + UPKEEP_MS;
    return load(
      {
        chunks: feed.chunks(),
        encode: (unread) => this.encode(unread, feed, max_rows),
        isFull: () => Boolean(this.filling?.isFull),
      },
      [...this.targets.values()].map(({ input }) => input.writer),
      {
        open: (draft) => this.open(draft),
        commit: async (draft) => {
          await this.finish(draft);
          if (Date.now() < upkeepAtMs) return;
          upkeepAtMs = Date.now() + UPKEEP_MS;
          if (await this.isUpkeepDue()) feed.interrupt();
        },
      },
      limits,
    );
  }

  private *encode({ chunk, from: first }: Unread, feed: Feed, rowsMax: number): Iterable<Draft> {
    const { ledger } = this.context;
    const { input } = this.targetOf(chunk);
    let from = first;
    if (!this.filling) this.context.onRead();
    do {
      if (!this.filling || this.filling.isSealed) {
        this.filling = ledger.begin(this.version);
        // A refused row needs its record, and one source that must be spooled takes the others along.
        this.filling.keepsRecords = this.context.isScreening() || this.targets.size > 1;
      }
      const draft = this.filling;
      const to = input.add(chunk, from, draft, rowsMax);
      draft.take(chunk, from, to);
      // `latest` must not come to mean a later place after a crash.
      if (chunk.origin && !Object.hasOwn(ledger.progress.positions, chunk.origin.source) && chunk.count === 0)
        draft.isUrgent = true;
      from = to;
      if (input.need) {
        this.blocked = { chunk, from };
        feed.putBack(this.blocked);
        feed.interrupt();
      }
      yield draft;
    } while (from < chunk.count && !input.need);
  }

  private async open(draft: Draft): Promise<void> {
    draft.isSealed = true;
    this.storing = draft;
    const { read, dead_letters, filtered } = draft.counts;
    if (read === dead_letters + filtered) return;
    for (const target of this.targets.values()) await target.mark(draft);
    await this.context.ledger.writeIntent(draft);
  }

  private async finish(draft: Draft): Promise<void> {
    for (const target of this.targets.values()) await target.storeLoneTombstones(draft);
    await this.context.commit(draft);
    this.storing = undefined;
  }

  private async isUpkeepDue(): Promise<boolean> {
    if ([...this.windows.values()].some((state) => state.isExpiryDue(Date.now()))) return true;
    for (const { schema } of this.targets.values()) if (await schema.hasDrifted()) return true;
    return false;
  }

  /** Nothing is in flight now. */
  private async upkeep(): Promise<void> {
    const { ledger } = this.context;
    const { blocked } = this;
    this.blocked = undefined;
    const hasDrifted = await this.followDrift();
    // A table that has changed may have room for the record by now.
    if (blocked && hasDrifted) await this.bind(this.targetOf(blocked.chunk).schema, false);
    if (blocked && !hasDrifted) {
      const { schema, input } = this.targetOf(blocked.chunk);
      await schema.evolve(new Sample(blocked.chunk, blocked.from), input.need?.misfits ?? []);
      await this.bind(schema, false);
      // Other streams may share the table.
      await this.followDrift();
    }
    for (const [stream, state] of this.windows) {
      if (state.isExpiryDue(Date.now()))
        await state.expire(Date.now(), (expiry) =>
          ledger.save({ expiries: { ...ledger.progress.expiries, [stream]: expiry } }),
        );
    }
  }

  private async followDrift(): Promise<boolean> {
    let hasDrifted = false;
    for (const { schema } of [...this.targets.values()]) {
      if (!(await schema.hasDrifted())) continue;
      hasDrifted = true;
      await schema.follow();
      await this.bind(schema, false);
    }
    return hasDrifted;
  }
}
