import type { DestinationConfig } from "../../spec/destination-config.ts";
import type { ClickHouse } from "../engine/clickhouse/client.ts";
import { serverErrorType } from "../engine/clickhouse/errors.ts";
import { mentions } from "../engine/clickhouse/sql.ts";
import type { ClaimBudget } from "../engine/dedup/budget.ts";
import { Claim } from "../engine/dedup/window-index.ts";
import type { JsonInput, Span } from "../engine/records/json-input.ts";
import type { RowBatch } from "../engine/records/row-batch.ts";
import { RowEncoder } from "../engine/records/row-encoder.ts";
import { TableSink } from "../engine/table-sink.ts";
import { TableWriter } from "../engine/table-writer.ts";
import { findColumn, isComputed } from "../engine/tables/definition.ts";
import { applyChange } from "../engine/tables/steps.ts";
import { MetaWriter } from "./meta-writer.ts";
import { EXTRACTED_AT, GENERATION_ID, META, RAW_ID } from "./metadata.ts";
import { info } from "./output.ts";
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
    if (opening.note) info(opening.note);
    return opening;
  });
}

/** One stream of a sync: turns its records into rows, and sees them into its table. */
export class StreamLoader {
  readonly encoder: RowEncoder;
  readonly writer: TableWriter;
  /** Records since the last state that covered this stream. */
  uncounted = 0;
  private timesRecreated = 0;
  private readonly meta: MetaWriter;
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
    this.encoder = new RowEncoder({ ...shape, fields });
    this.meta = new MetaWriter(stream.catalog.sync_id ?? 0, fields);
    const columns = [RAW_ID, ...fields, EXTRACTED_AT, GENERATION_ID, META, ...this.encoder.keyColumns];
    const { dedup } = stream.options;
    const timeColumn = fields.find(({ path }) => path.join(".") === dedup?.time_field)?.name;
    const isInTimeOrder = [EXTRACTED_AT.name, timeColumn].some((name) => name && mentions(definition.orderBy[0], name));
    const window = dedup && { windowMs: dedup.window, budget: sync.budget, isInTimeOrder };
    // An early lane spares the server a copy of each body, a fifth of its work, and no other worker is waiting to take over.
    // Through a Distributed table, a shard has been seen to die of it.
    this.sink = new TableSink({ site, spec, definition, window, takesLaneEarly: !site.sharded });
    this.writer = new TableWriter(columns, {
      prepare: (batch) => this.sink.prepare(batch),
      store: (batch, earlier) => this.store(batch, earlier),
    });
  }

  static async open(sync: Sync, stream: Stream): Promise<StreamLoader> {
    const loader = new StreamLoader(sync, stream, await openTable(sync, stream));
    await loader.sink.recover();
    return loader;
  }

  get isStaged(): boolean {
    return isStaged(this.stream, this.opening);
  }

  /** Adds the record that `encoder.scanner` has just read. `changes` are those that came with it. */
  add(input: JsonInput, emittedAtMs: number, changes: Span): void {
    const { encoder, writer } = this;
    const rowStart = writer.byteCount;
    const out = writer.beginRow();
    encoder.writeFields(input, out);
    out.int64(emittedAtMs);
    out.int32(this.stream.generation);
    this.meta.write(input, changes, encoder, out);
    encoder.writeIdentity(input, out, rowStart);
    const { claims } = writer;
    if (encoder.writeClaim(input, claims, emittedAtMs))
      out.copyWords(claims.view, claims.length - Claim.Bytes, Claim.Bytes);
    writer.endRow();
    this.uncounted++;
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
