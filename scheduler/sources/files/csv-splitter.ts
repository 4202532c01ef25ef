import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import type { Dialect } from "./csv-dialect.ts";
import { CsvRows, Row } from "./csv-rows.ts";
import { type CellKind, cellAs, isNullCell } from "./csv-values.ts";
import { addRecord, newPiece, type Splitter } from "./decoder.ts";

const NULL = new ByteWriter(4).text("null");
const BOOLS = [new ByteWriter(8).text("true"), new ByteWriter(8).text("false")];

/** Whether the bytes are a JSON number as they stand. */
function isPlainNumber(bytes: Buffer, start: number, end: number, mayHavePoint: boolean): boolean {
  const first = bytes[start] === Char.Minus ? start + 1 : start;
  let dot = -1;
  for (let at = first; at < end; at++) {
    if ((bytes[at] ^ Char.Zero) <= 9) continue;
    if (bytes[at] !== Char.Dot || dot >= 0 || !mayHavePoint) return false;
    dot = at;
  }
  return (
    first < end &&
    dot !== first &&
    dot !== end - 1 &&
    (bytes[first] !== Char.Zero || first + 1 === end || dot === first + 1)
  );
}

/** Makes a JSON object of each row. */
class RowConverter {
  readonly rows: CsvRows;
  private readonly leads: ByteWriter[];
  private readonly kinds: CellKind[];

  constructor({ delimiter, skipsSpaces, names, kinds }: Dialect) {
    this.rows = new CsvRows(delimiter.charCodeAt(0), skipsSpaces);
    this.leads = names.map((name, index) =>
      new ByteWriter(0).text(`${index === 0 ? "{" : ","}${JSON.stringify(name)}:`),
    );
    this.kinds = kinds;
  }

  /** How many cells the row has, up to the last that is not blank. */
  filledWidth(bytes: Buffer): number {
    const { rows } = this;
    for (let cell = rows.count - 1; cell >= 0; cell--) {
      for (let at = rows.starts[cell]; at < rows.ends[cell]; at++) if (bytes[at] > Char.Space) return cell + 1;
    }
    return 0;
  }

  write(bytes: Buffer, view: DataView, out: ByteWriter): void {
    const { rows, leads, kinds } = this;
    for (let cell = 0; cell < leads.length; cell++) {
      const start = rows.starts[cell];
      const end = rows.ends[cell];
      const kind = kinds[cell];
      out.append(leads[cell]);
      if (start === end) out.append(NULL);
      else if (kind === "text") this.writeText(bytes, view, cell, out);
      else if ((kind === "point" || kind === "comma") && isPlainNumber(bytes, start, end, kind === "point"))
        out.copy(view, start, end);
      else if (
        kind === "bool" &&
        end - start >= 4 &&
        end - start <= 5 &&
        BOOLS[end - start - 4].view.getInt32(0) === view.getInt32(start) &&
        bytes[end - 1] === Char.LowerE
      )
        out.copy(view, start, end);
      else if (
        (kind === "dmy" || kind === "mdy") &&
        end - start >= 10 &&
        bytes[start + 4] === Char.Minus &&
        bytes[start + 7] === Char.Minus
      )
        this.writeText(bytes, view, cell, out);
      else this.writeRespelled(bytes, view, cell, kind, out);
    }
    out.byte(Char.CloseBrace);
  }

  /** A cell that is not of its column's kind stays text, for the table to take or refuse. */
  private writeRespelled(
    bytes: Buffer,
    view: DataView,
    cell: number,
    kind: Exclude<CellKind, "text">,
    out: ByteWriter,
  ): void {
    const text = this.rows.text(bytes, cell);
    const json = isNullCell(text) ? "null" : cellAs(kind, text);
    if (json) out.text(json);
    else this.writeText(bytes, view, cell, out);
  }

  /** Byte by byte, so that a cell that is not UTF-8 is found to be so. */
  private writeText(bytes: Buffer, view: DataView, cell: number, out: ByteWriter): void {
    const { starts, ends, plains, quoteds } = this.rows;
    out.byte(Char.Quote);
    if (plains[cell]) out.copy(view, starts[cell], ends[cell]);
    else {
      for (let at = starts[cell]; at < ends[cell]; at++) {
        if (bytes[at] === Char.Quote && quoteds[cell]) at++;
        out.jsonByte(bytes[at]);
      }
    }
    out.byte(Char.Quote);
  }
}

export function csvSplitter(dialect: Dialect): Splitter {
  const converter = new RowConverter(dialect);
  const { rows } = converter;
  const width = dialect.names.length;
  return (bytes, from, ending) => {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const out = new ByteWriter(bytes.length * 2);
    const faults = new Map<number, string>();
    const piece = newPiece(bytes, from);
    let { line } = from;
    let at = 0;
    for (; at < bytes.length; at = rows.next) {
      const outcome = rows.read(bytes, at, ending !== "more");
      if (outcome === Row.Unfinished) break;
      const filled = outcome === Row.Broken ? 1 : converter.filledWidth(bytes);
      const fault =
        outcome === Row.Broken
          ? "it has a quote that never closes"
          : rows.count < width || filled > width
            ? `it does not have the header's ${width} cells [it has ${rows.count}]`
            : undefined;
      // Its writer may be in the middle of it.
      if (
        ending === "growing" &&
        filled > 0 &&
        rows.end === bytes.length &&
        (outcome === Row.Broken || rows.count < width)
      )
        break;
      if (filled > 0) {
        const start = out.length;
        if (fault === undefined) converter.write(bytes, view, out);
        else {
          faults.set(piece.starts.length, fault);
          out.copyBytes(bytes.subarray(at, rows.end));
        }
        addRecord(piece, start, out.length, from.offset + at, line + 1);
      }
      line += rows.lines;
    }
    return {
      ...piece,
      bytes: out.written(),
      faults: faults.size > 0 ? faults : undefined,
      end: { offset: from.offset + at, line },
    };
  };
}
