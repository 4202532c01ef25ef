import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import zstd from "@bokuweb/zstd-wasm";
import {
  type AsyncBuffer,
  type ColumnData,
  type Compressors,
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
import { PARSERS, Raw, writeValue } from "./parquet-values.ts";

const PIECE_BYTES = 2 ** 19;

const COMPRESSORS: Compressors = {
  ...compressors,
  ZSTD: (bytes, length) => zstd.decompress(bytes, { defaultHeapSize: length }),
};
await zstd.init();

/** One column of a row group, in the pages that the library gives. */
class Cells {
  readonly pages: ColumnData[] = [];
  private page = 0;

  /** Rows are asked for in order. */
  at(row: number): unknown {
    while (row >= this.pages[this.page].rowEnd) this.page++;
    const { columnData, rowStart } = this.pages[this.page];
    return columnData[row - rowStart];
  }
}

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
    const values = new Map(columns.map(({ name }) => [name, new Cells()]));
    await parquetRead({
      ...{
        file,
        metadata,
        compressors: COMPRESSORS,
        parsers: PARSERS,
        rowStart,
        rowEnd,
        utf8: false,
        geoparquet: false,
      },
      onChunk: (page) => values.get(page.columnName)?.pages.push(page),
    }).catch(unreadable);
    const cells = [...values.values()];
    for (const { pages } of cells) {
      pages.sort((a, b) => a.rowStart - b.rowStart);
      if (pages.at(-1)?.rowEnd !== rowEnd) await unreadable(new Error("a column has too few values"));
    }
    for (let row = Math.max(rowStart, from.offset); row < rowEnd; ) {
      const out = new ByteWriter(2 * PIECE_BYTES);
      const piece = newPiece(out.bytes, from);
      for (; row < rowEnd && out.length < PIECE_BYTES; row++) {
        const start = out.length;
        for (let index = 0; index < columns.length; index++) {
          const { lead, restore } = columns[index];
          out.append(lead);
          const value = cells[index].at(row);
          writeValue(restore ? restore(value) : value, out);
        }
        out.byte(Char.CloseBrace);
        addRecord(piece, start, out.length, row, row + 1);
      }
      yield { ...piece, bytes: out.written(), end: { offset: row, line: row } };
    }
  }
}
