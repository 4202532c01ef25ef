import { label, qualified, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import type { ClaimBudget } from "../../connector/engine/dedup/budget.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import type { Peers } from "../replicas/peers.ts";
import type { Stream } from "../sources/stream.ts";
import { countDeadLetters, deleteDeadLetters, keepsDeadLetters } from "../store/dead-letters.ts";
import type { Sample } from "../tables/sample.ts";
import { beginStaging, swapStaging } from "../tables/staging.ts";
import { StreamPlan } from "../tables/stream-plan.ts";
import { type SchemaContext, StreamSchema } from "../tables/stream-schema.ts";
import type { Draft } from "./draft.ts";
import type { StoreLedger } from "./ledger.ts";
import { ownGeneration, type StatePurpose, stateTable } from "./state-tables.ts";
import { Target } from "./target.ts";
import { WindowState } from "./window-state.ts";

export interface TargetsContext extends SchemaContext {
  budget: ClaimBudget;
  ledger: StoreLedger;
  isScreening(): boolean;
  /** Whether a source knows that none of its records still to come has a time before now. */
  isAtPresent(source: string): Promise<boolean>;
  askPeers(source: string): Promise<Peers | undefined>;
}

/** A batch is made again, or dead letters are added to their tables, or the sources are read. */
export type Purpose = "repeat" | "replay" | "read";

/** The open tables of a pipeline's streams. Open and change them only while no batch is pending. */
export class Targets {
  /** The batch that is being stored. */
  storing: Draft | undefined;
  private readonly byStream = new Map<string, Target>();
  private readonly windows = new Map<string, WindowState>();
  private readonly lastWrites = new Map<string, Promise<unknown>>();

  constructor(
    private readonly context: TargetsContext,
    private readonly pipeline: Pipeline,
    private readonly purpose: Purpose,
  ) {}

  get all(): Target[] {
    return [...this.byStream.values()];
  }

  get windowKeys(): number {
    return [...this.windows.values()].reduce((sum, { window }) => sum + window.held, 0);
  }

  get(stream: string): Target | undefined {
    return this.byStream.get(stream);
  }

  private stateTableOf({ id }: Stream, purpose: StatePurpose): TableName {
    const { pipelineId, ledger } = this.context;
    // Replicas share a window's table, so that no key has to move when their number changes.
    const generation = purpose === "window" ? ledger.progress.generation : ownGeneration(ledger.progress);
    return stateTable(this.pipeline.destination.database, pipelineId, generation, id, purpose);
  }

  async open(stream: Stream, isHeld = false): Promise<void> {
    const { context, purpose } = this;
    const { server, pipelineId, ledger, budget } = context;
    const staging =
      purpose === "read" && stream.mode === "overwrite" ? this.stateTableOf(stream, "staging") : undefined;
    const plan = await StreamPlan.resolve(server, this.pipeline, stream, staging);
    const { share } = ledger.progress;
    // A replica that has died may have left a change running.
    if (share && purpose === "read") await server.retrying(() => server.awaitLanes(plan.table, share.count));
    if (staging) {
      await beginStaging(server, plan.live, staging);
      // Their records are about to be read again.
      await context.fenced((transaction) =>
        deleteDeadLetters(transaction, { pipeline: pipelineId, stream: stream.id }),
      );
    }
    const schema = await (purpose === "repeat"
      ? StreamSchema.recall(context, plan, Boolean(this.storing?.intent.formerUuids))
      : StreamSchema.open(context, plan, isHeld));
    if (plan.window) {
      const state = new WindowState(
        schema.site,
        this.stateTableOf(stream, "window"),
        stream.id,
        plan.window,
        () => ledger.progress,
        budget,
      );
      this.windows.set(stream.id, state);
      await state.create(staging !== undefined);
    }
    await this.bind(schema);
  }

  private async bind(schema: StreamSchema): Promise<void> {
    const { db, pipelineId, ledger, isScreening } = this.context;
    const { stream } = schema.plan;
    const context = {
      ...{ isScreening, current: () => this.storing as Draft },
      keepsDeadLetters: () => keepsDeadLetters(db, pipelineId),
      amendIntent: ({ intent }: Draft) => ledger.amendIntent(intent),
      inTurn: <Result>({ name }: TableName, action: () => Promise<Result>) => {
        // After a failure the batch is left to recovery, so the rest need not be tried.
        const turn = (this.lastWrites.get(name) ?? Promise.resolve()).then(action);
        this.lastWrites.set(name, turn);
        return turn;
      },
    };
    this.byStream.set(
      stream.id,
      await Target.open(
        context,
        schema,
        this.windows.get(stream.id),
        this.stateTableOf(stream, "trial"),
        this.purpose === "repeat",
      ),
    );
  }

  /** Changes a stream's table for the first record of `sample`. */
  async evolve(target: Target, sample: Sample): Promise<void> {
    const { schema, input } = target;
    // A table that someone else has changed may have room for the record by now.
    if ((await this.drifted([target])).length > 0) await schema.follow();
    else await schema.evolve(sample, input.need?.misfits ?? []);
    await this.bind(schema);
    const others = this.all.filter(
      (one) => one.schema !== schema && one.schema.plan.table.name === schema.plan.table.name,
    );
    await this.follow(await this.drifted(others));
  }

  async follow(drifted: Target[]): Promise<void> {
    for (const { schema } of drifted) {
      await schema.follow();
      await this.bind(schema);
    }
  }

  get isExpiryDue(): boolean {
    return [...this.windows.values()].some((state) => state.isExpiryDue(Date.now()));
  }

  /** Those whose tables are no longer as they were last seen. */
  async drifted(targets = this.all): Promise<Target[]> {
    if (targets.length === 0) return [];
    const names = targets.map(({ schema }) => schema.plan.table.name);
    const { site } = targets[0].schema;
    const listings = await site.server.retrying(() => site.findAll(site.database, names));
    const statements = new Map(listings.map(({ name, statement }) => [name, statement]));
    return targets.filter(({ schema }) => statements.get(schema.plan.table.name) !== schema.found?.statement);
  }

  async expireKeys(): Promise<void> {
    const { ledger, isAtPresent, askPeers } = this.context;
    for (const { schema } of this.all) {
      const { id, source } = schema.plan.stream;
      const state = this.windows.get(id);
      if (state?.isExpiryDue(Date.now()))
        await state.expire(
          Date.now(),
          () => isAtPresent(source),
          () => askPeers(source),
          (expiry) => ledger.save({ expiries: { ...ledger.progress.expiries, [id]: expiry } }),
        );
    }
  }

  /** Makes each overwrite its table's content, unless all that it has read is bad. */
  async swap(): Promise<void> {
    const { server, db, pipelineId } = this.context;
    const spoilt: string[] = [];
    for (const { plan, found } of this.all.map(({ schema }) => schema)) {
      const { live, table, stream } = plan;
      if (table === live) continue;
      const { count } = await countDeadLetters(db, { pipeline: pipelineId, stream: stream.id });
      const hasRows = async () =>
        found && (await server.retrying(() => server.rows(`SELECT 1 FROM ${qualified(table)} LIMIT 1`))).length > 0;
      if (count > 0 && !(await hasRows())) spoilt.push(label(live));
      else await swapStaging(server, live, table);
    }
    if (spoilt.length > 0)
      throw new Error(
        `The records for ${spoilt.join(", ")} gave only dead letters, so the earlier rows stay. See: scheduler dead-letters NAME`,
      );
  }

  close(): void {
    for (const state of this.windows.values()) state.close();
  }
}
