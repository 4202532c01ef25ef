import type { FileConfig } from "../../../spec/sources.ts";
import { GUESSING_ROWS, type SampleRow } from "./csv-sample.ts";
import {
  type CellKind,
  cellAs,
  isNullCell,
  isOpenKind,
  type OpenKind,
  SPELLINGS,
  type ValueKind,
} from "./csv-values.ts";
import { FileError } from "./decoder.ts";

const OPEN_KINDS = ["number", "date"] as const;
/** A few cells of another kind are bad records. More make the column text. */
const SHARE_MIN = 0.9;

/** What a column's own cells tell. `doubt` is a row that the spellings of an open kind read differently. */
interface Reading {
  kind: CellKind;
  doubt?: SampleRow;
  isAllDoubtful?: boolean;
}

/** Files with semicolons come from where a point may well mark thousands. */
const usesPoints = (delimiter: string) => delimiter !== ";";

export function doubtError(kind: OpenKind, cell: string, name: string, line: number): FileError {
  const [question, cure] =
    kind === "date"
      ? ["the day or the month first", "date_order to dmy or mdy"]
      : ["a decimal mark or a thousands mark", 'decimal to "." or ","'];
  return new FileError(
    `on line ${line}, ${JSON.stringify(cell)} in the column ${name} could have ${question}, and the start of the file does not tell which. Set file.${cure}`,
  );
}

/** How to read a cell of a column whose spelling is open. Nothing if that would be a guess. */
export function spellingOf(kind: OpenKind, cell: string, delimiter: string): ValueKind | undefined {
  const [usual, other] = SPELLINGS[kind];
  const [usualValue, otherValue] = [cellAs(usual, cell), cellAs(other, cell)];
  if (!otherValue || usualValue === otherValue) return usual;
  // 1.234 is taken at face value in such a file, so a decimal comma puts the column in doubt.
  if (kind === "number" && usesPoints(delimiter)) return cell.includes(",") ? undefined : usual;
  return usualValue ? undefined : other;
}

/** The settings overrule what the file's start showed. */
export function statedKind(kind: CellKind, { decimal, date_order }: FileConfig): CellKind {
  const isA = (open: OpenKind) => kind === open || SPELLINGS[open].some((spelling) => spelling === kind);
  if (decimal && isA("number")) return decimal === "." ? "point" : "comma";
  return date_order && isA("date") ? date_order : kind;
}

function readColumn(rows: SampleRow[], column: number): Reading {
  const filled = rows.filter(({ cells }) => !isNullCell(cells[column] ?? ""));
  const cells = filled.map(({ cells }) => cells[column]);
  const needed = Math.max(1, cells.length * SHARE_MIN);
  // Postal codes and telephone numbers.
  if (cells.some((cell) => /^\s*(0\d+|\+\d{7,})\s*$/.test(cell))) return { kind: "text" };
  const first = cells.slice(0, GUESSING_ROWS);
  const mayBe = (kind: ValueKind) => first.some((cell) => cellAs(kind, cell));
  if (mayBe("bool") && cells.filter((cell) => cellAs("bool", cell)).length >= needed) return { kind: "bool" };
  for (const kind of OPEN_KINDS.filter((open) => SPELLINGS[open].some(mayBe))) {
    const [ones, others] = SPELLINGS[kind].map((spelling) => cells.map((cell) => cellAs(spelling, cell)));
    const [oneCount, otherCount] = [ones, others].map((values) => values.filter(Boolean).length);
    if (Math.max(oneCount, otherCount) < needed) continue;
    if (oneCount !== otherCount) return { kind: SPELLINGS[kind][oneCount > otherCount ? 0 : 1] };
    const doubts = filled.filter((_, index) => ones[index] !== others[index]);
    return { kind, doubt: doubts[0], isAllDoubtful: doubts.length >= oneCount };
  }
  return { kind: "text" };
}

export function settleKinds(
  rows: SampleRow[],
  names: string[],
  delimiter: string,
  config: FileConfig,
  textFields: readonly string[],
): CellKind[] {
  const readings = names.map(
    (name, column): Reading => (textFields.includes(name) ? { kind: "text" } : readColumn(rows, column)),
  );
  return readings.map(({ kind: found, doubt, isAllDoubtful }, column) => {
    const kind = statedKind(found, config);
    if (!isOpenKind(kind)) return kind;
    const shown = SPELLINGS[kind].filter((spelling) => readings.some((other) => other.kind === spelling));
    // A column in which every value is like 48.137 may be coordinates, whatever its neighbours have.
    if (shown.length === 1 && !(shown[0] === "comma" && isAllDoubtful)) return shown[0];
    if (!doubt) return kind;
    const cell = doubt.cells[column];
    if (kind === "number" && shown.length !== 1 && usesPoints(delimiter) && !cell.includes(",")) return "point";
    throw doubtError(kind, cell, names[column], doubt.line);
  });
}
