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

/** JSON text, in ASCII, that is written as it is. */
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

/** The library reads decimals and JSON through doubles, so those are read as they are stored. So is top-level text, which is wanted as bytes. */
function withoutRounding(metadata: FileMetaData): FileMetaData {
  const top = new Set(parquetSchema(metadata).children.map(({ element }) => element));
  const isText = (element: SchemaElement) =>
    top.has(element) && (element.converted_type === "UTF8" || element.logical_type?.type === "STRING");
  const bare = (element: SchemaElement): SchemaElement => {
    if (isDecimal(element) || isText(element))
      return { ...element, converted_type: undefined, logical_type: undefined };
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

/** Old writers leave strings unmarked, so bytes that are text are taken for it. */
function writeBytes(bytes: Uint8Array, out: ByteWriter): void {
  const start = out.reserve(bytes.length + 2);
  const target = out.bytes;
  let isPlain = true;
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index];
    target[start + 1 + index] = byte;
    if (byte < Char.Space || byte >= 0x80 || byte === Char.Quote || byte === Char.Backslash) isPlain = false;
  }
  if (isPlain) {
    target[start] = target[start + 1 + bytes.length] = Char.Quote;
    out.length += bytes.length + 2;
  } else
    out.text(
      JSON.stringify(isUtf8(bytes) ? Buffer.from(bytes).toString() : `\\x${Buffer.from(bytes).toString("hex")}`),
    );
}

/** Short ASCII is quicker by hand than through a native call. */
function writeAscii(text: string, out: ByteWriter): void {
  const start = out.claim(text.length);
  const { bytes } = out;
  for (let index = 0; index < text.length; index++) bytes[start + index] = text.charCodeAt(index);
}

function writeValue(value: unknown, out: ByteWriter): void {
  if (value instanceof Uint8Array) writeBytes(value, out);
  else if (value instanceof Raw) writeAscii(value.json, out);
  else if (typeof value === "string") out.text(JSON.stringify(value));
  // A float this large must not pass for a whole number with all its digits.
  else if (typeof value === "number")
    writeAscii(
      Number.isFinite(value)
        ? Math.abs(value) > Number.MAX_SAFE_INTEGER
          ? value.toExponential()
          : `${value}`
        : `"${value}"`,
      out,
    );
  else if (typeof value !== "object" || value === null) writeAscii(`${value ?? null}`, out);
  else {
    const isList = Array.isArray(value);
    out.byte(isList ? Char.OpenBracket : Char.OpenBrace);
    for (const [index, [key, member]] of Object.entries(value).entries()) {
      if (index > 0) out.byte(Char.Comma);
      if (!isList) out.text(`${JSON.stringify(key)}:`);
      writeValue(member, out);
    }
    out.byte(isList ? Char.CloseBracket : Char.CloseBrace);
  }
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
    lead: new ByteWriter(0).text(`${index === 0 ? "{" : ","}${JSON.stringify(tree.element.name)}:`),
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
        for (let index = 0; index < columns.length; index++) {
          const { lead, restore } = columns[index];
          out.append(lead);
          writeValue(restore ? restore(cells[index][row - rowStart]) : cells[index][row - rowStart], out);
        }
        out.byte(Char.CloseBrace);
        addRecord(piece, start, out.length, row, row + 1);
      }
      yield { ...piece, bytes: out.written(), end: { offset: row, line: row } };
    }
  }
}
