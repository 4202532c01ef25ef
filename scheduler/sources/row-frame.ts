import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";

const NULL = "null";

/** Writes the JSON object of a table's row, but for its values. A cell that is passed over is null, and a run of those is one copy. */
export class RowFrame {
  /** A row of nulls. */
  private readonly blank = new ByteWriter();
  /** By column, where its null ends. */
  private readonly ends: number[];
  /** How much of the blank row the open one has covered. */
  private at = 0;

  constructor(names: readonly string[]) {
    this.blank.text("{");
    this.ends = names.map(
      (name, column) => this.blank.text(`${column === 0 ? "" : ","}${JSON.stringify(name)}:${NULL}`).length,
    );
    this.blank.text("}");
  }

  begin(): void {
    this.at = 0;
  }

  /** The column's value has to be written next. */
  leadTo(column: number, out: ByteWriter): void {
    const end = this.ends[column];
    out.copy(this.blank.view, this.at, end - NULL.length);
    this.at = end;
  }

  end(out: ByteWriter): void {
    out.copy(this.blank.view, this.at, this.blank.length);
  }
}
