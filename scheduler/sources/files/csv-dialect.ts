import { isUtf8 } from "node:buffer";
import type { FileConfig } from "../../../spec/sources.ts";
import { CsvRows, Row } from "./csv-rows.ts";
import { type CellKind, cellAs, isNullCell } from "./csv-values.ts";
import { bomLength, FileError, type Place } from "./decoder.ts";

/** How one file is written. It is worked out once, from the file's start, and kept with its position. */
export interface Dialect {
  delimiter: string;
  skipsSpaces: boolean;
  names: string[];
  kinds: CellKind[];
}

interface SampleRow {
  cells: string[];
  line: number;
  next: Place;
  isBeforeBlank?: boolean;
}

const DELIMITERS = [",", ";", "\t", "|"];
const GUESSING_ROWS = 100;
const SAMPLE_ROWS = 10_000;
/** A few cells of another kind are bad records. More make the column text. */
const SHARE_MIN = 0.9;

const filledIn = ({ cells }: SampleRow) => cells.filter((cell) => cell.trim() !== "").length;

/** The rows that are not blank, after the first `skipped`. */
function sampleRows(head: Buffer, isWhole: boolean, reader: CsvRows, skipped: number, limit: number): SampleRow[] {
  const rows: SampleRow[] = [];
  for (let at = bomLength(head), line = 0, count = 0; at < head.length && rows.length < limit; at = reader.next) {
    const outcome = reader.read(head, at, isWhole);
    if (outcome === Row.Unfinished) break;
    const row = {
      cells: Array.from({ length: reader.count }, (_, cell) => reader.text(head, cell)),
      line: line + 1,
      next: { offset: reader.next, line: line + reader.lines },
    };
    line += reader.lines;
    if (count++ < skipped || outcome === Row.Broken) continue;
    if (filledIn(row) > 0) rows.push(row);
    else if (rows.length > 0) rows[rows.length - 1].isBeforeBlank = true;
  }
  return rows;
}

/** The width that most rows have, and how many have it. */
function commonWidth(rows: SampleRow[]): { width: number; count: number } {
  const counts = new Map<number, number>();
  for (const { cells } of rows) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  const [[width, count] = [0, 0]] = [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0]);
  return { width, count };
}

/** The delimiter that gives the most rows one width. Decimal commas can pass for one, but then not in the header. */
function guessDelimiter(head: Buffer, isWhole: boolean, skipped: number, preferred: string): string {
  const scored = [...new Set([preferred, ...DELIMITERS])].map((delimiter) => {
    const rows = sampleRows(head, isWhole, new CsvRows(delimiter.charCodeAt(0)), skipped, GUESSING_ROWS);
    const { width, count } = commonWidth(rows);
    const first = rows.find(({ cells }) => cells.length === width);
    const hasNames = first?.cells.every((cell) => !/^\s*-?\d+\s*$/.test(cell));
    return { delimiter, width, count: width > 1 && (hasNames || first === rows[0]) ? count : 0 };
  });
  const [best] = scored.sort((a, b) => b.count - a.count || b.width - a.width);
  // A single column is cut least by a delimiter that it does not have.
  return best.count > 0 ? best.delimiter : scored.toSorted((a, b) => a.width - b.width)[0].delimiter;
}

/** A title fills few cells, or stands apart from what follows. */
function findHeader(rows: SampleRow[]): number {
  const { width } = commonWidth(rows);
  const mostFilled = Math.max(...rows.slice(0, GUESSING_ROWS).map(filledIn));
  const isFull = (row: SampleRow) =>
    (filledIn(row) * 2 > mostFilled || (row.cells[0] === "" && row.cells.length === width)) &&
    row.cells.length >= Math.min(width, mostFilled);
  const isNames = (row: SampleRow | undefined) => row?.cells.every((cell) => !/\d/.test(cell)) && isFull(row);
  const standsApart = (index: number) =>
    rows[index].isBeforeBlank && !rows[index + 1]?.isBeforeBlank && isNames(rows[index + 1]) && !isNames(rows[index]);
  return Math.max(
    0,
    rows.findIndex((row, index) => isFull(row) && !standsApart(index)),
  );
}

function uniqueNames(cells: string[]): string[] {
  const taken = new Set<string>();
  return cells.map((cell, index) => {
    const stem = cell.trim() || `column_${index + 1}`;
    let name = stem;
    for (let number = 2; taken.has(name); number++) name = `${stem}_${number}`;
    taken.add(name);
    return name;
  });
}

type Pair = readonly ["point", "comma"] | readonly ["dmy", "mdy"];
const PAIRS: Pair[] = [
  ["point", "comma"],
  ["dmy", "mdy"],
];

/** A column's kind, or the two that it may have. `doubt` is a row that those would read differently. */
type Reading = { kind: CellKind; isEvidence?: boolean } | { pair: Pair; doubt?: SampleRow };

function readColumn(rows: SampleRow[], column: number): Reading {
  const filled = rows.filter(({ cells }) => !isNullCell(cells[column] ?? ""));
  const cells = filled.map(({ cells }) => cells[column]);
  const needed = Math.max(1, cells.length * SHARE_MIN);
  // Postal codes and telephone numbers.
  if (cells.some((cell) => /^\s*(0\d+|\+\d{7,})\s*$/.test(cell))) return { kind: "text" };
  const first = cells.slice(0, GUESSING_ROWS);
  const mayBe = (kind: Exclude<CellKind, "text">) => first.some((cell) => cellAs(kind, cell));
  if (mayBe("bool") && cells.filter((cell) => cellAs("bool", cell)).length >= needed) return { kind: "bool" };
  for (const pair of PAIRS.filter((kinds) => kinds.some(mayBe))) {
    const [ones, others] = pair.map((kind) => cells.map((cell) => cellAs(kind, cell)));
    const [oneCount, otherCount] = [ones, others].map((values) => values.filter(Boolean).length);
    if (Math.max(oneCount, otherCount) < needed) continue;
    if (oneCount !== otherCount) return { kind: oneCount > otherCount ? pair[0] : pair[1], isEvidence: true };
    return { pair, doubt: filled.find((_, index) => ones[index] !== others[index]) };
  }
  return { kind: "text" };
}

function settleKinds(
  rows: SampleRow[],
  names: string[],
  delimiter: string,
  config: FileConfig,
  textFields: readonly string[],
): CellKind[] {
  const readings = names.map(
    (name, column): Reading => (textFields.includes(name) ? { kind: "text" } : readColumn(rows, column)),
  );
  const stated = (pair: Pair): CellKind | undefined =>
    pair[0] === "dmy" ? config.date_order : config.decimal && (config.decimal === "." ? "point" : "comma");
  return readings.map((reading, column) => {
    if ("kind" in reading) {
      const pair = PAIRS.find((kinds) => kinds.some((kind) => kind === reading.kind));
      return (pair && stated(pair)) ?? reading.kind;
    }
    const { pair, doubt } = reading;
    const shown = pair.filter((kind) =>
      readings.some((other) => "kind" in other && other.isEvidence && other.kind === kind),
    );
    const cell = doubt?.cells[column] ?? "";
    const isUsualPoint = pair[0] === "point" && delimiter !== ";" && !cell.includes(",");
    const kind = stated(pair) ?? (shown.length === 1 ? shown[0] : !doubt || isUsualPoint ? pair[0] : undefined);
    if (kind) return kind;
    const [question, cure] =
      pair[0] === "dmy"
        ? ["the day or the month first", "date_order to dmy or mdy"]
        : ["a decimal mark or a thousands mark", 'decimal to "." or ","'];
    throw new FileError(
      `on line ${doubt?.line}, ${JSON.stringify(cell)} in the column ${names[column]} could have ${question}, and no other value tells which. Set file.${cure}`,
    );
  });
}

/** From the first bytes of a file, or all of them if `isWhole`. Nothing if it has no row after its header yet. */
export function findDialect(
  head: Buffer,
  isWhole: boolean,
  isTsv: boolean,
  config: FileConfig,
  textFields: readonly string[],
): { dialect: Dialect; start: Place } | undefined {
  if (head.includes(0) || !isUtf8(head.subarray(0, isWhole ? undefined : head.lastIndexOf("\n") + 1)))
    throw new FileError(
      'it is not UTF-8 text. Save it as UTF-8, or set file.encoding, such as to "windows-1252" or "utf-16"',
    );
  const [hasHint, hinted] = /^sep=(.)\r?\n/.exec(head.toString("latin1", bomLength(head), 20)) ?? [];
  const skipped = config.skip_rows ?? Number(Boolean(hasHint));
  const delimiter = config.delimiter ?? hinted ?? guessDelimiter(head, isWhole, skipped, isTsv ? "\t" : ",");
  const rowsWith = (skipsSpaces: boolean, limit: number) =>
    sampleRows(head, isWhole, new CsvRows(delimiter.charCodeAt(0), skipsSpaces), skipped, limit);
  const first = rowsWith(false, GUESSING_ROWS);
  if (first.length === 0) return undefined;
  const headerAt = config.skip_rows === undefined && !config.header ? findHeader(first) : 0;
  const [, ...later] = first[headerAt].cells;
  const skipsSpaces = later.length > 0 && later.every((cell) => cell.startsWith(" "));
  const rows = rowsWith(skipsSpaces, SAMPLE_ROWS);
  const header = config.header ? undefined : rows[headerAt];
  const names = uniqueNames(config.header ?? header?.cells ?? []);
  const data = rows.slice(header ? headerAt + 1 : 0);
  if (data.length === 0) return undefined;
  const kinds = settleKinds(
    data.filter(({ cells }) => cells.length >= names.length),
    names,
    delimiter,
    config,
    textFields,
  );
  const typed = kinds.flatMap((kind, column) => (kind === "text" ? [] : [cellAs(kind, header?.cells[column] ?? "")]));
  if (config.skip_rows === undefined && typed.length > 0 && typed.every(Boolean))
    throw new FileError(
      `line ${header?.line} looks like data, not like a header. Give the columns' names in file.header, or set file.skip_rows to the number of rows above the header`,
    );
  return {
    dialect: { delimiter, skipsSpaces, names, kinds },
    start: header?.next ?? placeAfter(head, delimiter, skipped),
  };
}

function placeAfter(head: Buffer, delimiter: string, rowCount: number): Place {
  const reader = new CsvRows(delimiter.charCodeAt(0));
  const place = { offset: bomLength(head), line: 0 };
  for (let row = 0; row < rowCount; row++) {
    reader.read(head, place.offset, true);
    place.offset = reader.next;
    place.line += reader.lines;
  }
  return place;
}
