import { Claim } from "../engine/dedup/window-index.ts";
import type { JsonInput, Span } from "../engine/records/json-input.ts";
import { RowEncoder, type RowShape } from "../engine/records/row-encoder.ts";
import type { TableWriter } from "../engine/table-writer.ts";
import { MetaWriter } from "./meta-writer.ts";
import { EXTRACTED_AT, GENERATION_ID, META, RAW_ID } from "./metadata.ts";
import { copyShared, type Encoded } from "./threads/job.ts";

/** All that decides a stream's rows. It can be sent to a thread. */
export interface RecordPlan {
  name: string;
  /** Empty if it has none. */
  namespace: string;
  shape: RowShape;
  syncId: number;
  generation: number;
}

export type Rows = Pick<TableWriter, "rowCount" | "out" | "claims" | "beginRow" | "endRow">;

/** Turns one stream's records into rows. */
export class RecordWriter<Into extends Rows = Rows> {
  readonly encoder: RowEncoder;
  readonly rows: Into;
  /** Records since the last state that covered this stream. */
  uncounted = 0;
  private readonly meta: MetaWriter;

  constructor(
    readonly plan: RecordPlan,
    openRows: (columns: { name: string; type: string }[]) => Into,
  ) {
    const { shape, syncId } = plan;
    this.encoder = new RowEncoder(shape);
    this.meta = new MetaWriter(syncId, shape.fields);
    this.rows = openRows([RAW_ID, ...shape.fields, EXTRACTED_AT, GENERATION_ID, META, ...this.encoder.keyColumns]);
  }

  /** Adds the record that `encoder.scanner` has just read. `changes` are those that came with it. */
  add(input: JsonInput, emittedAtMs: number, changes: Span): void {
    const { encoder, rows } = this;
    const rowStart = rows.out.length;
    const out = rows.beginRow();
    encoder.writeFields(input, out);
    out.int64(emittedAtMs);
    out.int32(this.plan.generation);
    this.meta.write(input, changes, encoder, out);
    encoder.writeIdentity(input, out, rowStart);
    const { claims } = rows;
    if (encoder.writeClaim(input, claims, emittedAtMs))
      out.copyWords(claims.view, claims.length - Claim.Bytes, Claim.Bytes);
    rows.endRow();
    this.uncounted++;
  }

  /** Adds rows that a thread has made by the same plan, and gives them the table's own ids. */
  adopt({ rows: made, bounds }: Encoded, first: number, end: number): void {
    const { rows } = this;
    const { out, claims } = rows;
    const hasClaims = this.plan.shape.window !== undefined;
    const at = out.reserve(bounds[end] - bounds[first]);
    const shift = at - bounds[first];
    copyShared(made.subarray(bounds[first], bounds[end]), out.bytes, at);
    for (let row = first; row < end; row++) {
      out.length = bounds[row] + shift;
      rows.beginRow();
      out.length = bounds[row + 1] + shift;
      if (hasClaims) claims.copyWords(out.view, out.length - Claim.Bytes, Claim.Bytes);
      rows.endRow();
    }
    this.uncounted += end - first;
  }
}
