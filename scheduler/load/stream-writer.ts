import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { type Sink, TableWriter } from "../../connector/engine/table-writer.ts";
import { KeptChunk } from "../sources/kept-chunk.ts";
import type { Chunk } from "../sources/source.ts";
import { FILTERED } from "../stages/staged-reader.ts";
import { DELETED_AT, ROW_ID } from "../tables/mapping.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import type { Draft } from "./draft.ts";
import { type Need, type Outcome, RowMaker } from "./row-maker.ts";
import { TombstoneMaker } from "./tombstone-maker.ts";

/** What a stream adds to a batch besides its rows. */
export interface StreamPart {
  hasRows: boolean;
  /** For each row, the number of its record in the batch, if the batch keeps its records. */
  ordinals: number[];
  tombstones: RowBatch | undefined;
}

/** Adds one stream's records to the open batch: as rows, as deletes, or as dead letters. */
export class StreamWriter {
  readonly writer: TableWriter;
  readonly marksDefaults: boolean;
  /** Set when a record cannot be added until the schema has changed. */
  need: Need | undefined;
  private readonly rows: RowMaker;
  private readonly tombstones: TombstoneMaker | undefined;
  private readonly hasIds: boolean;
  private readonly parts = new WeakMap<Draft, StreamPart>();

  constructor(
    private readonly schema: StreamSchema,
    sink: Sink,
    mayEvolve: boolean,
  ) {
    const { plan, found } = schema;
    this.rows = new RowMaker(schema, schema.columns, mayEvolve);
    this.marksDefaults = this.rows.encoder.marksDefaults;
    this.hasIds = Boolean(found?.isOwn);
    const isDedupe = this.hasIds && plan.key.length > 0 && plan.stream.hasTombstones;
    this.tombstones = isDedupe ? new TombstoneMaker(schema) : undefined;
    this.writer = new TableWriter(this.withOwnColumns(this.rows.columns), sink);
  }

  private withOwnColumns(columns: readonly { name: string; type: string }[]) {
    return [...(this.hasIds ? [ROW_ID] : []), ...columns];
  }

  /** The columns that some row has left to their defaults. */
  get defaulted(): string[] {
    return this.rows.columns.filter((_, index) => this.rows.encoder.defaulted[index]).map(({ name }) => name);
  }

  partOf(draft: Draft): StreamPart {
    let part = this.parts.get(draft);
    if (!part) {
      part = { hasRows: false, ordinals: [], tombstones: undefined };
      this.parts.set(draft, part);
    }
    return part;
  }

  /** Adds the records from `from` on, until the batch is full or one has a need. Returns the first that it did not add. */
  add(chunk: Chunk, from: number, draft: Draft, rowsMax: number): number {
    const { writer, rows, hasIds, marksDefaults } = this;
    const { counts } = draft;
    if (!this.parts.has(draft)) writer.ids.startBatch(draft.uuidOf(chunk.stream));
    const part = this.partOf(draft);
    const { out, claims } = writer;
    const keylessBefore = rows.encoder.keyless;
    rows.reader.source.nowMs = draft.intent.timeMs;
    let index = from;
    for (; index < chunk.count && writer.rowCount < rowsMax; index++) {
      const rowStart = out.length;
      let outcome: Outcome;
      if (chunk.ends[index] < 0) outcome = this.addTombstone(chunk, index, draft, part);
      else {
        if (hasIds && marksDefaults) out.byte(0);
        if (hasIds) this.writeId(chunk, index, draft, out);
        outcome = rows.write(chunk, index, out);
        if (outcome === undefined) {
          rows.encoder.writeClaim(rows.reader.input, claims, chunk.timesMs[index]);
          writer.endRow();
          if (draft.keepsRecords) part.ordinals.push(counts.read);
          counts.ignored_values += rows.ignoredValues;
        } else out.length = rowStart;
      }
      if (typeof outcome === "object") {
        this.need = outcome;
        break;
      }
      if (outcome === FILTERED) counts.filtered++;
      else if (outcome !== undefined) draft.bury(chunk, index, counts.read, outcome);
      counts.read++;
    }
    part.hasRows ||= writer.rowCount > 0;
    counts.keyless += rows.encoder.keyless - keylessBefore;
    return index;
  }

  /** A dead letter that is replayed keeps its first arrival, so that it does not beat the versions that came after it. */
  private writeId(chunk: Chunk, index: number, draft: Draft, out: ByteWriter): void {
    if (chunk instanceof KeptChunk)
      this.writer.ids.writeAt(chunk.records[index].readMs, chunk.records[index].ordinal, out);
    else this.writer.ids.writeAt(draft.intent.timeMs, draft.counts.read, out);
  }

  private addTombstone(chunk: Chunk, index: number, draft: Draft, part: StreamPart): Outcome {
    const { tombstones, schema } = this;
    draft.counts.tombstones++;
    // The record before it was the delete.
    if (schema.plan.stream.deletedField) return FILTERED;
    if (schema.plan.key.length > 0 && schema.found && !tombstones)
      return "it is a tombstone, and Weir deletes only from tables that it made";
    if (!tombstones) return FILTERED;
    const batch = part.tombstones ?? new RowBatch([...this.withOwnColumns(tombstones.rows.columns), DELETED_AT]);
    const { out } = batch;
    const rowStart = out.length;
    this.writeId(chunk, index, draft, out);
    const outcome = tombstones.write(chunk, index, out);
    if (outcome !== undefined) {
      out.length = rowStart;
      return outcome;
    }
    out.byte(0);
    out.int64(chunk.timesMs[index]);
    batch.endRow();
    part.tombstones = batch;
    return undefined;
  }
}
