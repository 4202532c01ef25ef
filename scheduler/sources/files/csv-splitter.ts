import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { bomLength, Char } from "../../../connector/engine/records/chars.ts";
import { RowFrame } from "../row-frame.ts";
import type { Dialect } from "./csv-dialect.ts";
import { doubtError, spellingOf } from "./csv-kinds.ts";
import { CsvRows, Row } from "./csv-rows.ts";
import { type CellKind, cellAs, isNullCell, isOpenKind } from "./csv-values.ts";
import { addRecord, FileError, newPiece, type Splitter } from "./decoder.ts";

/** A cell this short fits in a number. */
const KEY_BYTES_MAX = 6;
const KEPT_CELLS_MAX = 16;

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

function keyOf(bytes: Buffer, start: number, end: number): number | undefined {
  if (end - start > KEY_BYTES_MAX) return undefined;
  let key = 1;
  for (let at = start; at < end; at++) key = key * 256 + bytes[at];
  return key;
}

const isIsoDate = (bytes: Buffer, start: number, end: number) =>
  end - start >= 10 && bytes[start + 4] === Char.Minus && bytes[start + 7] === Char.Minus;

/** Which cells of a column go into JSON as they stand. */
const enum Usual {
  Text,
  Whole,
  Fraction,
  IsoDate,
  None,
}

const USUAL: Record<CellKind, Usual> = {
  text: Usual.Text,
  number: Usual.Whole,
  comma: Usual.Whole,
  point: Usual.Fraction,
  date: Usual.IsoDate,
  dmy: Usual.IsoDate,
  mdy: Usual.IsoDate,
  bool: Usual.None,
};

/** Makes a JSON object of each row. */
class RowConverter {
  readonly rows: CsvRows;
  private readonly frame: RowFrame;
  private readonly usuals: Usual[];
  private readonly header: Buffer | undefined;
  /** By column, the JSON of a few short cells. Those such as TRUE and NA come often, and respelling is slow. */
  private readonly kept: Map<number | undefined, ByteWriter>[];

  constructor(private readonly dialect: Dialect) {
    const { delimiter, skipsSpaces, names, header } = dialect;
    this.rows = new CsvRows(delimiter.charCodeAt(0), skipsSpaces);
    this.frame = new RowFrame(names);
    this.usuals = dialect.kinds.map((kind) => USUAL[kind]);
    this.kept = names.map(() => new Map());
    this.header = header === undefined ? undefined : Buffer.from(header);
  }

  /** Whether the row at `start` is the header again, which may bring its own byte order mark. */
  isHeader(bytes: Buffer, start: number): boolean {
    const { header, rows } = this;
    const first = start + bomLength(bytes, start);
    return rows.end - first === header?.length && header.compare(bytes, first, rows.end) === 0;
  }

  /** How many cells the row has, up to the last that is not blank. */
  filledWidth(bytes: Buffer): number {
    const { rows } = this;
    for (let cell = rows.count - 1; cell >= 0; cell--) {
      for (let at = rows.starts[cell]; at < rows.ends[cell]; at++) if (bytes[at] > Char.Space) return cell + 1;
    }
    return 0;
  }

  write(bytes: Buffer, line: number, out: ByteWriter): void {
    const { rows, frame, usuals } = this;
    frame.begin();
    for (let cell = 0; cell < usuals.length; cell++) {
      const start = rows.starts[cell];
      const end = rows.ends[cell];
      if (start === end) continue;
      const usual = usuals[cell];
      frame.leadTo(cell, out);
      if (usual === Usual.Text || (usual === Usual.IsoDate && isIsoDate(bytes, start, end)))
        this.writeText(bytes, cell, out);
      else if (usual <= Usual.Fraction && isPlainNumber(bytes, start, end, usual === Usual.Fraction))
        out.copy(rows.view, start, end);
      else {
        const json = this.kept[cell].get(keyOf(bytes, start, end));
        if (json) out.append(json);
        else this.writeRespelled(bytes, cell, line, out);
      }
    }
    frame.end(out);
  }

  /** A cell that is not of its column's kind stays text, for the table to take or refuse. */
  private writeRespelled(bytes: Buffer, cell: number, line: number, out: ByteWriter): void {
    const { rows, kept } = this;
    const kind = this.dialect.kinds[cell] as Exclude<CellKind, "text">;
    const json = this.respell(rows.text(bytes, cell), cell, kind, line);
    if (json) out.text(json);
    else this.writeText(bytes, cell, out);
    const key = keyOf(bytes, rows.starts[cell], rows.ends[cell]);
    if (json && key && kept[cell].size < KEPT_CELLS_MAX) kept[cell].set(key, new ByteWriter(0).text(json));
  }

  private respell(text: string, cell: number, kind: Exclude<CellKind, "text">, line: number): string | undefined {
    if (isNullCell(text)) return "null";
    if (!isOpenKind(kind)) return cellAs(kind, text);
    const spelling = spellingOf(kind, text, this.dialect.delimiter);
    if (!spelling) throw doubtError(kind, text, this.dialect.names[cell], line);
    return cellAs(spelling, text);
  }

  /** Byte by byte, so that a cell that is not UTF-8 is found to be so. */
  private writeText(bytes: Buffer, cell: number, out: ByteWriter): void {
    const { view, starts, ends, plains, quoteds } = this.rows;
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
    const out = new ByteWriter(bytes.length * 2);
    const faults = new Map<number, string>();
    const piece = newPiece(bytes, from);
    let { line } = from;
    let at = 0;
    try {
      for (; at < bytes.length; at = rows.next) {
        let outcome = rows.read(bytes, at, false);
        if (outcome === Row.Unfinished) {
          if (ending === "more" || ending === "growing") break;
          outcome = rows.read(bytes, at, true);
          // Its writer may only have paused.
          if (
            ending === "resting" &&
            (outcome === Row.Broken || rows.count < width) &&
            /\S/.test(bytes.toString("latin1", at))
          )
            break;
        }
        const filled = outcome === Row.Broken ? 1 : converter.filledWidth(bytes);
        const fault =
          outcome === Row.Broken
            ? "it has a quote that never closes"
            : rows.count < width || filled > width
              ? `it does not have the header's ${width} cells [it has ${rows.count}]`
              : undefined;
        if (filled > 0 && !converter.isHeader(bytes, at)) {
          const start = out.length;
          if (fault === undefined) converter.write(bytes, line + 1, out);
          else {
            faults.set(piece.starts.length, fault);
            out.copyBytes(bytes.subarray(at, rows.end));
          }
          addRecord(piece, start, out.length, from.offset + at, line + 1);
        }
        line += rows.lines;
      }
    } catch (error) {
      // A batch that is made again may end just before this row, and must not fail on it.
      if (!(error instanceof FileError)) throw error;
      piece.error = error;
    }
    return {
      ...piece,
      bytes: out.written(),
      faults: faults.size > 0 ? faults : undefined,
      end: { offset: from.offset + at, line },
    };
  };
}
