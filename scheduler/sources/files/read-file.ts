import { isUtf8 } from "node:buffer";
import type { FileConfig } from "../../../spec/sources.ts";
import { looseName } from "../../tables/mapping.ts";
import { type Dialect, findDialect } from "./csv-dialect.ts";
import { statedKind } from "./csv-kinds.ts";
import { csvSplitter } from "./csv-splitter.ts";
import { type Ending, FileError, isLineEnd, type Piece, type Place, type Splitter } from "./decoder.ts";
import { type JsonLayout, jsonLayoutOf, splitLines, valueSplitter } from "./json-splitters.ts";
import type { OpenFile } from "./open-file.ts";

const HEAD_BYTES = 2 ** 20;
const RECORD_BYTES_MAX = 64 * 2 ** 20;

export type Form = JsonLayout | "parquet" | Dialect;

/** Asked only of a file that ends inside a line, as the answer can take a while. */
export type AskEnding = () => Promise<Ending>;

export const isFinal: AskEnding = async () => "final";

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

/** A form with the settings that were given since. A header takes the spelling of one of `spellings` that only it is near. */
export function statedForm(form: Form, config: FileConfig, spellings: readonly string[]): Form {
  if (typeof form !== "object") return form;
  const names = form.names.map((name) => {
    const isNear = (other: string) => looseName(other) !== "" && looseName(other) === looseName(name);
    const spelling = spellings.includes(name) ? name : spellings.find(isNear);
    return spelling !== undefined && form.names.filter(isNear).length === 1 ? spelling : name;
  });
  return { ...form, names, kinds: form.kinds.map((kind) => statedKind(kind, config)) };
}

/** How a file is written, and where its records begin. Nothing if it has none yet. */
export async function findForm(
  file: OpenFile,
  config: FileConfig,
  textFields: readonly string[],
  askEnding: AskEnding,
  headBytes = HEAD_BYTES,
): Promise<{ form: Form; start: Place } | undefined> {
  const head = await file.textAt(0, headBytes + 1, config.encoding);
  const isWhole = head.length <= headBytes;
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
  const isJson = format === "jsonl" || format === "json";
  // A line that is still being written would tell wrong kinds.
  const hasLastLine = isWhole && (isJson || isLineEnd(head.at(-1)) || (await askEnding()) !== "growing");
  const lines = hasLastLine ? head : head.subarray(0, head.findLastIndex(isLineEnd) + 1);
  // In JSON, a stray byte spoils only its own record.
  if (isJson ? head.subarray(0, 4).includes(0) : lines.includes(0) || !isUtf8(lines))
    throw new FileError(
      'it is not UTF-8 text. Save it as UTF-8, or set file.encoding, such as to "windows-1252" or "utf-16"',
    );
  if (isJson) return { form: format === "json" ? jsonLayoutOf(head) : "lines", start };
  const found = findDialect(lines, hasLastLine, format === "tsv", config, textFields);
  if (found || isWhole) return found && { form: found.dialect, start: found.start };
  if (headBytes >= RECORD_BYTES_MAX)
    throw new FileError(`its first row of data does not end within ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
  return findForm(file, config, textFields, askEnding, headBytes * 8);
}

async function* split(
  reads: AsyncIterable<Buffer>,
  splitter: Splitter,
  from: Place,
  askEnding: AskEnding,
): AsyncGenerator<Piece> {
  let place = from;
  let waiting: Buffer[] = [];
  let waitingBytes = 0;
  let neededBytes = 0;
  function* take(ending: Ending): Generator<Piece> {
    const bytes = waiting.length === 1 ? waiting[0] : Buffer.concat(waiting);
    const piece = splitter(bytes, place, ending);
    const rest = bytes.subarray(piece.end.offset - place.offset);
    place = piece.end;
    waiting = rest.length > 0 ? [rest] : [];
    waitingBytes = rest.length;
    // A long record is not searched again for each read.
    neededBytes = Math.min(2 * rest.length, RECORD_BYTES_MAX + 1);
    yield { ...piece, isHeldBack: rest.length > 0 };
    if (piece.error) throw piece.error;
    if (rest.length > RECORD_BYTES_MAX)
      throw new FileError(`the record at line ${place.line + 1} is longer than ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
  }
  for await (const read of reads) {
    waiting.push(read);
    waitingBytes += read.length;
    if (waitingBytes >= neededBytes) yield* take("more");
  }
  if (waiting.length > 1) yield* take("more");
  yield* take(waitingBytes > 0 ? await askEnding() : "final");
}

export async function* readPieces(
  file: OpenFile,
  form: Form,
  from: Place,
  encoding: string | undefined,
  askEnding: AskEnding,
): AsyncGenerator<Piece> {
  if (form === "parquet") yield* (await import("./parquet.ts")).readParquet(file, from);
  else {
    const reads = file.text(from.offset, encoding);
    if (typeof form === "object") yield* split(reads, csvSplitter(form), from, askEnding);
    else if (form === "lines") yield* split(reads, splitLines, from, askEnding);
    else yield* split(reads, valueSplitter(form === "array"), from, isFinal);
  }
}
