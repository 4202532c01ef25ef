import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { skipPlain } from "../../../connector/engine/records/plain-text.ts";
import type { Block } from "../block-chunk.ts";
import { RowFrame } from "../row-frame.ts";

/** How a column's text becomes JSON. */
export const enum Spelled {
  Text,
  Number,
  Bool,
  /** With "+00" at its end, if it has a zone. */
  Timestamp,
  /** It is JSON already. */
  Json,
}

/** Of the \N that stands for null. */
const UPPER_N = 0x4e;
const [TRUE, FALSE] = ["true", "false"].map((text) => new ByteWriter(8).text(text));
const UNESCAPED = new Map(
  Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 }).map(([letter, byte]) => [letter.charCodeAt(0), byte]),
);
const endsCell = (byte: number) => byte === Char.Tab || byte === Char.Newline;

export interface CopiedBlock extends Block {
  /** The oid of a row's table or partition, and its place there. */
  placeOf(index: number): [string, string];
}

export class CopyError extends Error {
  constructor() {
    super("Postgres has sent a row that is cut short, or has other columns than were asked for.");
  }
}

function writeUnescaped(bytes: Buffer, start: number, end: number, isString: boolean, out: ByteWriter): void {
  for (let at = start; at < end; at++) {
    const byte = bytes[at] === Char.Backslash ? (UNESCAPED.get(bytes[++at]) ?? bytes[at]) : bytes[at];
    if (isString) out.jsonByte(byte);
    else out.byte(byte);
  }
}

/** Makes JSON of whole rows in COPY's text format. Postgres's own `row_to_json` takes four times as long. */
function convert(bytes: Buffer, frame: RowFrame, spellings: Spelled[]): CopiedBlock {
  const { length } = bytes;
  // Only a line feed stops the search for a cell's end.
  if (length > 0 && bytes[length - 1] !== Char.Newline) throw new CopyError();
  const view = new DataView(bytes.buffer, bytes.byteOffset, length);
  const out = new ByteWriter(length * 2);
  const [starts, ends, rowsAt]: number[][] = [[], [], []];
  for (let at = 0; at < length; ) {
    rowsAt.push(at);
    starts.push(out.length);
    for (let tabs = 0; tabs < 2 && bytes[at] !== Char.Newline; at++) if (bytes[at] === Char.Tab) tabs++;
    frame.begin();
    for (let column = 0; column < spellings.length; column++, at++) {
      if (bytes[at - 1] !== Char.Tab) throw new CopyError();
      if (bytes[at] === Char.Backslash && bytes[at + 1] === UPPER_N) {
        at += 2;
        continue;
      }
      const start = at;
      at = skipPlain(view, at, length);
      const isPlain = endsCell(bytes[at]);
      let hasEscapes = false;
      for (; !endsCell(bytes[at]); at = skipPlain(view, at + 1, length)) hasEscapes ||= bytes[at] === Char.Backslash;
      const spelled = spellings[column];
      frame.leadTo(column, out);
      if (spelled === Spelled.Bool) out.append(bytes[start] === Char.LowerT ? TRUE : FALSE);
      // NaN and Infinity end in a letter.
      else if (spelled === Spelled.Number && bytes[at - 1] <= Char.Nine) out.copy(view, start, at);
      else if (spelled === Spelled.Json && !hasEscapes) out.copy(view, start, at);
      else if (spelled === Spelled.Json) writeUnescaped(bytes, start, at, false, out);
      else {
        out.byte(Char.Quote);
        if (!isPlain) writeUnescaped(bytes, start, at, true, out);
        else out.copy(view, start, spelled === Spelled.Timestamp && bytes[at - 3] === Char.Plus ? at - 3 : at);
        out.byte(Char.Quote);
      }
    }
    if (bytes[at - 1] !== Char.Newline) throw new CopyError();
    frame.end(out);
    ends.push(out.length);
  }
  const placeOf = (index: number) =>
    bytes.toString("latin1", rowsAt[index], rowsAt[index] + 40).split("\t", 2) as [string, string];
  return { bytes: out.written(), starts, ends, placeOf };
}

/** The rows of a pass, from blocks of whole ones. Each of which begins with its oid and its place. */
export async function* copyBlocks(
  blocks: AsyncIterable<Buffer>,
  columns: readonly { name: string; spelled: Spelled }[],
): AsyncGenerator<CopiedBlock> {
  const frame = new RowFrame(columns.map(({ name }) => name));
  const spellings = columns.map(({ spelled }) => spelled);
  for await (const block of blocks) yield convert(block, frame, spellings);
}
