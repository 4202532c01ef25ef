import type { FileConfig } from "../../../spec/sources.ts";
import { type Dialect, findDialect } from "./csv-dialect.ts";
import { csvSplitter } from "./csv-splitter.ts";
import { type Ending, FileError, type Piece, type Place, type Splitter } from "./decoder.ts";
import { type JsonLayout, jsonLayoutOf, splitLines, valueSplitter } from "./json-splitters.ts";
import type { OpenFile } from "./open-file.ts";

const HEAD_BYTES = 2 ** 20;
const RECORD_BYTES_MAX = 64 * 2 ** 20;

export type Form = JsonLayout | "parquet" | Dialect;

const FORMATS = new Map(
  Object.entries({
    jsonl: "jsonl",
    ndjson: "jsonl",
    json: "json",
    csv: "csv",
    tsv: "tsv",
    tab: "tsv",
    parquet: "parquet",
  } as const),
);

async function headOf(file: OpenFile, encoding: string | undefined): Promise<{ head: Buffer; isWhole: boolean }> {
  const reads: Buffer[] = [];
  let length = 0;
  for await (const read of file.text(0, encoding)) {
    reads.push(read);
    length += read.length;
    if (length > HEAD_BYTES) break;
  }
  return { head: Buffer.concat(reads), isWhole: length <= HEAD_BYTES };
}

/** How a file is written, and where its records begin. Nothing if it has none yet. */
export async function findForm(
  file: OpenFile,
  config: FileConfig,
  textFields: readonly string[],
): Promise<{ form: Form; start: Place } | undefined> {
  const { head, isWhole } = await headOf(file, config.encoding);
  const opening = head.toString("utf8", 0, 200);
  if (isWhole && head.toString().trim() === "") return undefined;
  if (opening.startsWith("PK\x03\x04"))
    throw new FileError("it is a zip archive or an Excel workbook. Unpack it, or save it as CSV");
  const extension = /\.(\w+)(\.gz)?$/.exec(file.path.toLowerCase())?.[1] ?? "";
  const format =
    config.format ??
    FORMATS.get(extension) ??
    (opening.startsWith("PAR1") ? "parquet" : /^\s*[[{]/.test(opening) ? "json" : "csv");
  const start = { offset: 0, line: 0 };
  if (format === "parquet") return { form: format, start };
  if (head.subarray(0, 4).includes(0) && format.startsWith("json"))
    throw new FileError('it is not UTF-8 text. Save it as UTF-8, or set file.encoding, such as to "utf-16"');
  if (format === "jsonl" || format === "json") return { form: format === "json" ? jsonLayoutOf(head) : "lines", start };
  const found = findDialect(head, isWhole, format === "tsv", config, textFields);
  if (!found && !isWhole) throw new FileError(`its first row of data does not end within ${HEAD_BYTES / 2 ** 20} MiB`);
  return found && { form: found.dialect, start: found.start };
}

async function* split(
  reads: AsyncIterable<Buffer>,
  splitter: Splitter,
  from: Place,
  ending: Ending,
): AsyncGenerator<Piece> {
  let place = from;
  let waiting: Buffer[] = [];
  let waitingBytes = 0;
  let neededBytes = 0;
  function take(more: Ending): Piece {
    const bytes = waiting.length === 1 ? waiting[0] : Buffer.concat(waiting);
    const piece = splitter(bytes, place, more);
    const rest = bytes.subarray(piece.end.offset - place.offset);
    place = piece.end;
    waiting = rest.length > 0 ? [rest] : [];
    waitingBytes = rest.length;
    // A long record is not searched again for each read.
    neededBytes = Math.min(2 * rest.length, RECORD_BYTES_MAX + 1);
    if (rest.length > RECORD_BYTES_MAX)
      throw new FileError(`the record at line ${place.line + 1} is longer than ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
    return piece;
  }
  for await (const read of reads) {
    waiting.push(read);
    waitingBytes += read.length;
    if (waitingBytes >= neededBytes) yield take("more");
  }
  const last = take(ending);
  yield { ...last, isHeldBack: waitingBytes > 0 };
}

export async function* readPieces(
  file: OpenFile,
  form: Form,
  from: Place,
  encoding: string | undefined,
  ending: Ending,
): AsyncGenerator<Piece> {
  if (form === "parquet") yield* (await import("./parquet.ts")).readParquet(file, from);
  else {
    const splitter =
      typeof form === "object" ? csvSplitter(form) : form === "lines" ? splitLines : valueSplitter(form === "array");
    yield* split(file.text(from.offset, encoding), splitter, from, ending);
  }
}
