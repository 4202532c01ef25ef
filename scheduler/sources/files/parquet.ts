import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { type AsyncBuffer, parquetMetadataAsync, parquetSchema } from "hyparquet";
import { messageOf } from "../../../connector/engine/clickhouse/errors.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { RowFrame } from "../row-frame.ts";
import { addRecord, FileError, newPiece, type Piece, type Place } from "./decoder.ts";
import type { OpenFile } from "./open-file.ts";
import { Cells, type Column } from "./parquet-cells.ts";
import { readPages } from "./parquet-pages.ts";
import { valueWriterFor, withoutRounding } from "./parquet-types.ts";

const PIECE_BYTES = 2 ** 19;

async function bytesOf(file: OpenFile): Promise<AsyncBuffer> {
  const whole = file.isGzipped ? await buffer(file.raw(0).pipe(createGunzip())) : undefined;
  const byteLength = whole?.length ?? file.size;
  return {
    byteLength,
    slice: async (start, end = byteLength) =>
      new Uint8Array(whole?.subarray(start, end) ?? (await file.read(start, end))).buffer,
  };
}

function addRow(cells: Cells[], frame: RowFrame, row: number, piece: Piece, out: ByteWriter): void {
  const start = out.length;
  frame.begin();
  for (let index = 0; index < cells.length; index++) cells[index].writeNext(frame, out);
  frame.end(out);
  addRecord(piece, start, out.length, row, row + 1);
}

/** The next rows of a row group, from `first` and before `end`. */
function takePiece(cells: Cells[], frame: RowFrame, first: number, end: number): Piece {
  const out = new ByteWriter(PIECE_BYTES + 2 ** 14);
  const piece = newPiece(out.bytes, { offset: first, line: first });
  let row = first;
  try {
    for (; row < end && out.length < PIECE_BYTES; row++) addRow(cells, frame, row, piece, out);
  } catch (error) {
    // A batch that is made again may end just before this row, and must not fail on it.
    piece.error = new FileError(messageOf(error));
  }
  return { ...piece, bytes: out.written(), end: { offset: row, line: row } };
}

async function* readRowGroups(file: AsyncBuffer, firstRow: number): AsyncGenerator<Piece> {
  const stored = await parquetMetadataAsync(file);
  const metadata = withoutRounding(stored);
  const trees = parquetSchema(stored).children;
  const columns = trees.map((tree, index): Column => ({ index, write: valueWriterFor(tree) }));
  const frame = new RowFrame(trees.map(({ element }) => element.name));
  let rowEnd = 0;
  for (const group of metadata.row_groups) {
    const rowStart = rowEnd;
    rowEnd += Number(group.num_rows);
    if (rowEnd <= firstRow) continue;
    const pages = await readPages({ file, metadata, group, rowStart, rowEnd });
    const cells = columns.map((column, index) => new Cells(column, pages[index]));
    let row = Math.max(rowStart, firstRow);
    for (const column of cells) column.skip(row - rowStart);
    while (row < rowEnd) {
      const piece = takePiece(cells, frame, row, rowEnd);
      row = piece.end.offset;
      yield piece;
      if (piece.error) throw piece.error;
    }
    for (const column of cells) column.finish();
  }
}

/** One row group at a time. A place's offset counts rows. */
export async function* readParquet(opened: OpenFile, from: Place): AsyncGenerator<Piece> {
  const file = await bytesOf(opened);
  try {
    yield* readRowGroups(file, from.offset);
  } catch (error) {
    throw new FileError(`it is not valid Parquet: ${messageOf(error)}`);
  }
}
