import type { DestinationConfig } from "../../spec/destination-config.ts";
import type { ClickHouse } from "../engine/clickhouse/client.ts";
import { serverErrorType } from "../engine/clickhouse/errors.ts";
import { mentions } from "../engine/clickhouse/sql.ts";
import type { ClaimBudget } from "../engine/dedup/budget.ts";
import type { RowBatch } from "../engine/records/row-batch.ts";
import { TableSink } from "../engine/table-sink.ts";
import { type Sink, TableWriter } from "../engine/table-writer.ts";
import { findColumn, isComputed } from "../engine/tables/definition.ts";
import { applyChange } from "../engine/tables/steps.ts";
import { EXTRACTED_AT } from "./metadata.ts";
import { RecordWriter } from "./record-writer.ts";
import { isStaged, type Opening, planOpening, planSwap } from "./refresh.ts";
import type { Stream } from "./streams.ts";

/** What the streams of one sync share. */
export interface Sync {
  server: ClickHouse;
  config: DestinationConfig;
  budget: ClaimBudget;
}

async function openTable({ server, config }: Sync, stream: Stream): Promise<Opening> {
  return applyChange(server, stream.table, async () => {
    const opening = await planOpening(server, config, stream);
    for (const warning of opening.warnings) server.warn(warning);
    return opening;
  });
}

/** One stream of a sync: opens its table, and sees its rows into it. */
export class StreamLoader {
  readonly records: RecordWriter<TableWriter>;
  private timesRecreated = 0;
  private readonly sink: TableSink;

  private constructor(
    private readonly sync: Sync,
    readonly stream: Stream,
    private readonly opening: Opening,
  ) {
    const { shape, spec, definition, site } = opening;
    // The table may keep a type of its own, and a column that the user made computed is not written.
    const fields = shape.fields.flatMap((field) => {
      const column = findColumn(definition, field.name);
      return column && (field.path.length > 1 || !isComputed(column)) ? [{ ...field, type: column.type }] : [];
    });
    const { dedup } = stream.options;
    const timeColumn = fields.find(({ path }) => path.join(".") === dedup?.time_field)?.name;
    const isInTimeOrder = [EXTRACTED_AT.name, timeColumn].some((name) => name && mentions(definition.orderBy[0], name));
    const window = dedup && { windowMs: dedup.window, budget: sync.budget, isInTimeOrder };
    this.sink = new TableSink({ site, spec, definition, window });
    const { name, namespace, generation, catalog } = stream;
    const plan = { name, namespace, generation, syncId: catalog.sync_id ?? 0, shape: { ...shape, fields } };
    const sink: Sink = {
      prepare: (batch) => this.sink.prepare(batch),
      store: (batch, earlier) => this.store(batch, earlier),
    };
    this.records = new RecordWriter(plan, (columns) => new TableWriter(columns, sink));
  }

  static async open(sync: Sync, stream: Stream): Promise<StreamLoader> {
    const loader = new StreamLoader(sync, stream, await openTable(sync, stream));
    await loader.sink.recover();
    return loader;
  }

  get isStaged(): boolean {
    return isStaged(this.stream, this.opening);
  }

  private async store(batch: RowBatch, earlier: Promise<void>): Promise<void> {
    const { timesRecreated } = this;
    try {
      await this.sink.store(batch, earlier);
    } catch (error) {
      // A refresh that went on without the rows so far would pass for a whole one.
      const isGone = ["UNKNOWN_TABLE", "UNKNOWN_DATABASE", "TABLE_IS_DROPPED"].includes(serverErrorType(error) ?? "");
      if (!isGone || this.stream.mode !== "keep") throw error;
      await earlier;
      if (await this.sink.recreate()) {
        this.timesRecreated++;
        this.sync.server.warn(
          `The table of stream ${this.stream.label} was dropped during the sync, and is made again. Refresh the stream to load its history.`,
        );
      }
      if (this.timesRecreated === timesRecreated) throw error;
      await this.sink.store(batch, earlier);
    }
  }

  /** Makes the staged rows the table's content. */
  async swap(): Promise<void> {
    await applyChange(this.sync.server, this.stream.table, () => planSwap(this.stream, this.opening));
  }
}
