import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import {
  type AsyncBuffer,
  type FileMetaData,
  parquetMetadataAsync,
  parquetRead,
  parquetSchema,
  type SchemaElement,
} from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { messageOf } from "../../../connector/engine/clickhouse/errors.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { addRecord, FileError, newPiece, type Piece, type Place } from "./decoder.ts";
import type { OpenFile } from "./open-file.ts";

const PIECE_BYTES = 2 ** 19;
const DAY_MS = 86_400_000;

/** JSON text that is written as it is. */
class Raw {
  constructor(readonly json: string) {}
}

let lastDay = { number: Number.NaN, text: "" };

function dayText(number: number): string {
  if (number !== lastDay.number) {
    const date = new Date(number * DAY_MS);
    lastDay = { number, text: Number.isNaN(date.getTime()) ? `day ${number}` : date.toISOString().split("T")[0] };
  }
  return lastDay.text;
}

const TWO_DIGITS = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, "0"));

/** A Date would drop all below milliseconds. */
const timestampParser = (digits: number) => {
  const perDay = 86_400n * 10n ** BigInt(digits);
  const perSecond = 10 ** digits;
  return (ticks: bigint) => {
    const day = ticks / perDay - (ticks % perDay < 0n ? 1n : 0n);
    const inDay = Number(ticks - day * perDay);
    const seconds = Math.floor(inDay / perSecond);
    const clock = `${TWO_DIGITS[Math.floor(seconds / 3600)]}:${TWO_DIGITS[Math.floor(seconds / 60) % 60]}:${TWO_DIGITS[seconds % 60]}`;
    return `${dayText(Number(day))}T${clock}.${String(perSecond + (inDay % perSecond)).slice(1)}Z`;
  };
};

const PARSERS = {
  timestampFromMilliseconds: timestampParser(3),
  timestampFromMicroseconds: timestampParser(6),
  timestampFromNanoseconds: timestampParser(9),
  dateFromDays: dayText,
};

const isDecimal = ({ converted_type, logical_type }: SchemaElement) =>
  converted_type === "DECIMAL" || logical_type?.type === "DECIMAL";

/** The library reads decimals and JSON through doubles, so those columns are read as what they are stored as. */
function withoutRounding(metadata: FileMetaData): FileMetaData {
  const bare = (element: SchemaElement): SchemaElement => {
    if (isDecimal(element)) return { ...element, converted_type: undefined, logical_type: undefined };
    return element.converted_type === "JSON" || element.logical_type?.type === "JSON"
      ? { ...element, converted_type: "UTF8", logical_type: undefined }
      : element;
  };
  return { ...metadata, schema: metadata.schema.map(bare) };
}

function decimalText(stored: number | bigint | Uint8Array, scale: number): string {
  const unscaled =
    stored instanceof Uint8Array
      ? BigInt.asIntN(stored.length * 8, BigInt(`0x0${Buffer.from(stored).toString("hex")}`))
      : BigInt(stored);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}`;
}

type Tree = ReturnType<typeof parquetSchema>;
type Restore = (value: unknown) => unknown;

/** Makes exact numbers of the decimals in a column's values, wherever they lie. Nothing, if it has none. */
function decimalRestorer({ element, children }: Tree): Restore | undefined {
  const unlessNull =
    (restore: Restore): Restore =>
    (value) =>
      value === null || value === undefined
        ? null
        : Array.isArray(value) && element.repetition_type === "REPEATED"
          ? value.map(restore)
          : restore(value);
  if (isDecimal(element)) {
    const scale = element.logical_type?.type === "DECIMAL" ? element.logical_type.scale : (element.scale ?? 0);
    return unlessNull((value) => new Raw(decimalText(value as bigint, scale)));
  }
  const isList = element.converted_type === "LIST";
  if (isList || element.converted_type === "MAP") {
    const item = decimalRestorer(children[0].children.at(-1) ?? children[0]);
    return (
      item &&
      unlessNull((value) =>
        isList
          ? (value as unknown[]).map(item)
          : Object.fromEntries(Object.entries(value as object).map(([key, member]) => [key, item(member)])),
      )
    );
  }
  const members = new Map(children.map((child) => [child.element.name, decimalRestorer(child)]));
  if (![...members.values()].some(Boolean)) return undefined;
  return unlessNull((value) =>
    Object.fromEntries(
      Object.entries(value as object).map(([key, member]) => [key, members.get(key)?.(member) ?? member]),
    ),
  );
}

const ESCAPED = /["\\\p{Cc}]/u;

function jsonOf(value: unknown): string {
  if (typeof value === "string") return ESCAPED.test(value) ? JSON.stringify(value) : `"${value}"`;
  if (typeof value === "number")
    return Number.isFinite(value)
      ? Math.abs(value) > Number.MAX_SAFE_INTEGER
        ? value.toExponential()
        : String(value)
      : `"${value}"`;
  if (typeof value === "bigint" || typeof value === "boolean") return String(value);
  if (value === null || value === undefined) return "null";
  if (value instanceof Raw) return value.json;
  // Old writers leave strings unmarked.
  if (value instanceof Uint8Array)
    return JSON.stringify(isUtf8(value) ? Buffer.from(value).toString() : `\\x${Buffer.from(value).toString("hex")}`);
  if (Array.isArray(value)) return `[${value.map(jsonOf).join()}]`;
  return `{${Object.entries(value)
    .map(([key, member]) => `${JSON.stringify(key)}:${jsonOf(member)}`)
    .join()}}`;
}

async function bytesOf(file: OpenFile): Promise<AsyncBuffer> {
  const whole = file.isGzipped ? await buffer(file.raw(0).pipe(createGunzip())) : undefined;
  const byteLength = whole?.length ?? file.size;
  return {
    byteLength,
    slice: async (start, end = byteLength) =>
      new Uint8Array(whole?.subarray(start, end) ?? (await file.read(start, end))).buffer,
  };
}

/** One row group at a time. A place's offset counts rows. */
export async function* readParquet(opened: OpenFile, from: Place): AsyncGenerator<Piece> {
  const unreadable = (error: unknown) => Promise.reject(new FileError(`it is not valid Parquet: ${messageOf(error)}`));
  const file = await bytesOf(opened);
  const stored = await parquetMetadataAsync(file).catch(unreadable);
  const metadata = withoutRounding(stored);
  const columns = parquetSchema(stored).children.map((tree, index) => ({
    name: tree.element.name,
    lead: `${index === 0 ? "{" : ","}${JSON.stringify(tree.element.name)}:`,
    restore: decimalRestorer(tree),
  }));
  let rowEnd = 0;
  for (const group of metadata.row_groups) {
    const rowStart = rowEnd;
    rowEnd += Number(group.num_rows);
    if (rowEnd <= from.offset) continue;
    const values = new Map(columns.map(({ name }) => [name, Array<unknown>(rowEnd - rowStart)]));
    await parquetRead({
      ...{ file, metadata, compressors, parsers: PARSERS, rowStart, rowEnd, utf8: false, geoparquet: false },
      onChunk({ columnName, columnData, rowStart: first }) {
        const column = values.get(columnName) ?? [];
        for (let index = 0; index < columnData.length; index++) column[first - rowStart + index] = columnData[index];
      },
    }).catch(unreadable);
    const cells = [...values.values()];
    for (let row = Math.max(rowStart, from.offset); row < rowEnd; ) {
      const out = new ByteWriter(2 * PIECE_BYTES);
      const piece = newPiece(out.bytes, from);
      for (; row < rowEnd && out.length < PIECE_BYTES; row++) {
        const start = out.length;
        let json = "";
        for (const [index, { lead, restore }] of columns.entries())
          json += lead + jsonOf(restore ? restore(cells[index][row - rowStart]) : cells[index][row - rowStart]);
        out.text(json).byte(Char.CloseBrace);
        addRecord(piece, start, out.length, row, row + 1);
      }
      yield { ...piece, bytes: out.written(), end: { offset: row, line: row } };
    }
  }
}
