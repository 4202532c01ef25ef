import { ByteWriter } from "../engine/records/byte-writer.ts";
import { Char } from "../engine/records/chars.ts";
import { Fit } from "../engine/records/encoders/encoder.ts";
import { type JsonInput, Kind, type Span } from "../engine/records/json-input.ts";
import { writeCompact } from "../engine/records/json-text.ts";
import type { FieldColumn, RowEncoder } from "../engine/records/row-encoder.ts";

const CHANGES: Record<number, { change: string; reason: string }> = {
  [Fit.Coarsened]: { change: "TRUNCATED", reason: "DESTINATION_FIELD_SIZE_LIMITATION" },
  [Fit.Altered]: { change: "TRUNCATED", reason: "DESTINATION_SERIALIZATION_ERROR" },
  [Fit.WrongKind]: { change: "NULLED", reason: "DESTINATION_SERIALIZATION_ERROR" },
  [Fit.OutOfRange]: { change: "NULLED", reason: "DESTINATION_FIELD_SIZE_LIMITATION" },
};

/** Whether a record's `meta.changes` is more than `[]`. */
export const hasChanges = (changes: Span) => changes.kind === Kind.Array && changes.end - changes.start > 2;

const encoded = (text: string) => new ByteWriter(0).text(text);
const scratch = new ByteWriter();

/** Writes `_airbyte_meta`: the changes that came with a record, then our own. */
export class MetaWriter {
  private readonly head: ByteWriter;
  private readonly unchanged: ByteWriter;
  /** By field and fit, made on first use. */
  private readonly entries: ByteWriter[][];

  constructor(
    syncId: number,
    private readonly fields: readonly FieldColumn[],
  ) {
    this.head = encoded(`{"sync_id":${syncId},"changes":`);
    this.unchanged = new ByteWriter(0).string(`{"sync_id":${syncId},"changes":[]}`);
    this.entries = fields.map(() => []);
  }

  write(input: JsonInput, incoming: Span, row: RowEncoder, out: ByteWriter): void {
    const hasIncoming = hasChanges(incoming);
    if (!hasIncoming && row.changeCount === 0) {
      out.append(this.unchanged);
      return;
    }
    scratch.length = 0;
    scratch.append(this.head);
    if (hasIncoming) {
      writeCompact(input, incoming, scratch);
      scratch.length--;
    } else scratch.byte(Char.OpenBracket);
    for (let index = 0; index < row.changeCount; index++) {
      if (scratch.length > this.head.length + 1) scratch.byte(Char.Comma);
      scratch.append(this.entry(row.changedFields[index], row.changedFits[index]));
    }
    scratch.byte(Char.CloseBracket);
    scratch.byte(Char.CloseBrace);
    out.varint(scratch.length);
    out.append(scratch);
  }

  private entry(field: number, fit: Fit): ByteWriter {
    this.entries[field][fit] ??= encoded(JSON.stringify({ field: this.fields[field].path.join("."), ...CHANGES[fit] }));
    return this.entries[field][fit];
  }
}
