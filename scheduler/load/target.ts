import { serverErrorType } from "../../connector/engine/clickhouse/errors.ts";
import { isViewError } from "../../connector/engine/clickhouse/insert.ts";
import { label, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import { RowBatch } from "../../connector/engine/records/row-batch.ts";
import type { Sink } from "../../connector/engine/table-writer.ts";
import { PauseError, StuckBatchError } from "../errors.ts";
import { dropCopies } from "../tables/copies.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import { isRowFault } from "../tables/trial.ts";
import type { Marks } from "../tables/witness.ts";
import type { Draft } from "./draft.ts";
import { openRowStore, type RowStore } from "./row-store.ts";
import { StreamWriter } from "./stream-writer.ts";
import type { WindowState } from "./window-state.ts";

/** The server refused a batch for what is in some row. The batch is to be made again, and screened. */
export class RowsRefusedError extends Error {}

export interface TargetContext {
  /** The batch that is being stored. */
  current(): Draft;
  amendIntent(draft: Draft): Promise<void>;
  keepsDeadLetters(): Promise<boolean>;
  /** Runs one action at a time for each table. */
  inTurn<Result>(table: TableName, action: () => Promise<Result>): Promise<Result>;
  /** Whether batches are tried in a scratch table first, because the server has lately refused a row. */
  isScreening(): boolean;
}

/** One stream's way into its table, under one version of its schema. */
export class Target implements Sink {
  readonly input: StreamWriter;
  private rowStore: RowStore | undefined;

  private constructor(
    private readonly context: TargetContext,
    readonly schema: StreamSchema,
    private readonly state: WindowState | undefined,
    private readonly isRepeat: boolean,
  ) {
    this.input = new StreamWriter(schema, this, !isRepeat);
  }

  static async open(
    context: TargetContext,
    schema: StreamSchema,
    state: WindowState | undefined,
    trialTable: TableName,
    isRepeat: boolean,
  ): Promise<Target> {
    const target = new Target(context, schema, state, isRepeat);
    target.rowStore =
      schema.found && (await openRowStore(schema, schema.found, trialTable, target.input.marksDefaults));
    return target;
  }

  private get stream(): string {
    return this.schema.plan.stream.id;
  }

  /** A refused row claims no key, so while rows may be refused the window waits for the screening. */
  prepare(batch: RowBatch): void {
    if (!this.isRepeat && !this.context.isScreening()) this.state?.window.tryInMemory(batch);
  }

  /** The load loop stores nothing for a stream that has no rows in a batch. */
  async storeLoneTombstones(draft: Draft): Promise<void> {
    const { hasRows, tombstones } = this.input.partOf(draft);
    if (tombstones && !hasRows) await this.store(new RowBatch([]));
  }

  async store(rows: RowBatch): Promise<void> {
    const { context, state, stream } = this;
    const draft = context.current();
    const { intent, counts } = draft;
    const { tombstones } = this.input.partOf(draft);
    const rowStore = this.rowStore as RowStore;
    const isScreened = context.isScreening();
    await this.dropRefused(rows, draft, isScreened);
    await state?.window.dropDuplicates(rows);
    counts.duplicates += rows.duplicates;
    counts.written += rows.rowCount + (tombstones?.rowCount ?? 0);
    counts.late += state?.observe(rows) ?? 0;
    // An insert drops from its batch the rows that have landed, but their keys are still to be stored.
    const claims = rows.takeClaims();
    const among = draft.formerRowsOf(stream);
    const { site, found } = this.schema;
    // A batch that is salvaged has new ids, so only their content tells which of its rows have landed.
    if (among && found?.isOwn)
      await dropCopies(rows, {
        server: site.server,
        found,
        trial: rowStore.trial,
        among,
        defaulted: this.input.defaulted,
      });
    const attempt = { token: draft.uuidOf(stream), isRepeat: draft.isRepeat };
    const marks = async (take: () => Promise<Marks>) => {
      if (Object.hasOwn(intent.marks, stream)) return intent.marks[stream];
      intent.marks[stream] = await take();
      await context.amendIntent(draft);
      return intent.marks[stream];
    };
    const isReplay = intent.replayedIds.length > 0;
    const hasDeadLetters = async () => draft.deadLetters.length > 0 || context.keepsDeadLetters();
    const isSure = await context
      .inTurn(this.schema.plan.table, () =>
        rowStore.store({ rows, tombstones, attempt, isReplay, hasDeadLetters, marks, defaulted: this.input.defaulted }),
      )
      .catch((error) => Promise.reject(this.explainRefusal(error, isScreened)));
    if (!isSure) counts.unverified_batches++;
    if (claims.length > 0) await state?.store(claims, intent.batch);
  }

  /** The server's own words quote the row. */
  private explainRefusal(error: unknown, isScreened: boolean): unknown {
    const table = label(this.schema.plan.table);
    if (isViewError(error)) {
      const type = serverErrorType(error) ?? serverErrorType((error as Error).cause);
      return new PauseError(
        "view",
        `A materialized view on ${table} failed with ${type}. The batch may be in the table and not in the view. Mend the view, fill it again from the table, and then: scheduler resume NAME`,
      );
    }
    if (!isRowFault(error)) return error;
    return isScreened
      ? new StuckBatchError(
          `${table} refuses a batch with ${serverErrorType(error)}, and no one row of it. Mend the table, or move past the batch with: scheduler seek NAME`,
        )
      : new RowsRefusedError();
  }

  /** Refusals go into the intent before any row is sent, so that recovery leaves out the same rows. */
  private async dropRefused(rows: RowBatch, draft: Draft, screens: boolean): Promise<void> {
    const { intent } = draft;
    const refused = new Map(Object.hasOwn(intent.refused, this.stream) ? intent.refused[this.stream] : []);
    if (screens && this.rowStore && rows.rowCount > 0) {
      const { trial } = this.rowStore;
      for (const [row, reason] of await this.schema.site.server.retrying(() => trial.refusals(rows)))
        refused.set(row, reason);
      intent.refused[this.stream] = [...refused];
      if (refused.size > 0) await this.context.amendIntent(draft);
    }
    if (refused.size === 0) return;
    const { ordinals } = this.input.partOf(draft);
    for (const [row, reason] of [...refused].sort(([a], [b]) => a - b)) draft.buryRow(ordinals[row], reason);
    rows.keep((row) => !refused.has(row));
  }
}
