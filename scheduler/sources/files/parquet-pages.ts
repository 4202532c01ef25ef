import { crc32 } from "node:zlib";
import {
  type AsyncBuffer,
  type ColumnData,
  type ColumnMetaData,
  type Compressors,
  type DecodedArray,
  type FileMetaData,
  parquetRead,
  parquetSchema,
  type RowGroup,
} from "hyparquet";
import { parquetHeader, readPage } from "hyparquet/src/column.js";
import { convert, DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { compressors, decompressLz4, decompressLz4Raw } from "hyparquet-compressors";
import { unzstd } from "../zstd.ts";
import { isFlat, type Tree } from "./parquet-types.ts";
import { PARSERS } from "./parquet-values.ts";

/** The library's LZ4 fails on an empty page, which a column of nulls has. */
const unlessEmpty = (decompress: typeof decompressLz4) => (bytes: Uint8Array, length: number) =>
  length > 0 ? decompress(bytes, length) : new Uint8Array(0);

const COMPRESSORS: Compressors = {
  ...compressors,
  LZ4: unlessEmpty(decompressLz4),
  LZ4_RAW: unlessEmpty(decompressLz4Raw),
  ZSTD: unzstd,
};

const DECODING = { compressors: COMPRESSORS, parsers: { ...DEFAULT_PARSERS, ...PARSERS }, utf8: false };

/** `picks` are places in the last `dictionary`, or null. */
export interface Page {
  kind: "values" | "dictionary" | "picks";
  data: DecodedArray;
}

interface GroupOfFile {
  file: AsyncBuffer;
  metadata: FileMetaData;
  group: RowGroup;
  rowStart: number;
  rowEnd: number;
}

type Decoder = Parameters<typeof readPage>[2];

/** Each is decoded only when it is asked for, so that its values die young. */
function* decodePages(view: DataView, decoder: Decoder): Generator<Page> {
  const reader = { view, offset: 0 };
  const untyped = { ...decoder, element: { name: decoder.element.name } };
  while (reader.offset < view.byteLength - 1) {
    const header = parquetHeader(reader);
    const hasPicks = (header.data_page_header ?? header.data_page_header_v2)?.encoding.endsWith("_DICTIONARY");
    const { data = [] } = readPage(reader, header, hasPicks ? untyped : decoder, undefined, 0);
    if (header.type === "DICTIONARY_PAGE") yield { kind: "dictionary", data: convert(data, decoder) };
    else yield { kind: hasPicks ? "picks" : "values", data };
  }
}

/** A column's pages as they are stored. The library checks no sums, and may decode damage as other values. */
async function readChunk(file: AsyncBuffer, chunk: ColumnMetaData): Promise<DataView> {
  const start = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  const view = new DataView(await file.slice(start, start + Number(chunk.total_compressed_size)));
  for (const reader = { view, offset: 0 }; reader.offset < view.byteLength - 1; ) {
    const { crc, compressed_page_size: size } = parquetHeader(reader);
    // A writer sums all of its pages or none.
    if (crc === undefined) break;
    if (crc32(new Uint8Array(view.buffer, reader.offset, size)) !== crc >>> 0)
      throw new Error(`a page of the column ${chunk.path_in_schema.join(".")} fails its checksum`);
    reader.offset += size;
  }
  return view;
}

const chunksOf = ({ columns }: RowGroup, { element }: Tree) =>
  columns.flatMap(({ meta_data, file_path }) =>
    meta_data?.path_in_schema[0] === element.name && !file_path ? [meta_data] : [],
  );

async function readFlat({ file, group }: GroupOfFile, root: Tree, column: Tree): Promise<Iterator<Page>> {
  const { element, path } = column;
  const [chunk] = chunksOf(group, column);
  if (!chunk) throw new Error(`the column ${element.name} is not in the file`);
  const { type, codec } = chunk;
  const view = await readChunk(file, chunk);
  return decodePages(view, { ...DECODING, type, codec, element, pathInSchema: path, schemaPath: [root, column] });
}

/** Its leaves have to be put together, which the library does for a whole row group. */
async function readNested(
  { file, metadata, group, rowStart, rowEnd }: GroupOfFile,
  column: Tree,
): Promise<Iterator<Page>> {
  for (const leaf of chunksOf(group, column)) await readChunk(file, leaf);
  const chunks: ColumnData[] = [];
  await parquetRead({
    ...{ ...DECODING, file, metadata, rowStart, rowEnd, columns: [column.element.name], geoparquet: false },
    onChunk: (chunk) => chunks.push(chunk),
  });
  return chunks.map(({ columnData }): Page => ({ kind: "values", data: columnData })).values();
}

/** By column. */
export function readPages(place: GroupOfFile): Promise<Iterator<Page>[]> {
  const root = parquetSchema(place.metadata);
  return Promise.all(
    root.children.map((column) => (isFlat(column) ? readFlat(place, root, column) : readNested(place, column))),
  );
}
