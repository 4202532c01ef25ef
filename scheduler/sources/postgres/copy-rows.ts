import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import type { Block } from "../block-chunk.ts";

const BLOCK_BYTES = 2 ** 18;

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
const [NULL, TRUE, FALSE] = ["null", "true", "false"].map((text) => new ByteWriter(8).text(text));
const UNESCAPED = new Map(
  Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 }).map(([letter, byte]) => [letter.charCodeAt(0), byte]),
);
/** 1 for the bytes that end a cell, and 2 for those that cannot go into a JSON string as they are. */
const CLASSES = Uint8Array.from({ length: 256 }, (_, byte) =>
  byte === Char.Tab || byte === Char.Newline
    ? 1
    : byte < Char.Space || byte === Char.Quote || byte === Char.Backslash
      ? 2
      : 0,
);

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
function convert(bytes: Buffer, leads: ByteWriter[], spellings: Spelled[]): CopiedBlock {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const out = new ByteWriter(bytes.length * 2);
  const [starts, ends, rowsAt]: number[][] = [[], [], []];
  for (let at = 0; at < bytes.length; ) {
    rowsAt.push(at);
    starts.push(out.length);
    for (let tabs = 0; tabs < 2 && bytes[at] !== Char.Newline; at++) if (bytes[at] === Char.Tab) tabs++;
    for (let column = 0; column < leads.length; column++, at++) {
      if (bytes[at - 1] !== Char.Tab) throw new CopyError();
      const start = at;
      let seen = 0;
      for (let kind = CLASSES[bytes[at]]; kind !== 1; kind = CLASSES[bytes[++at]]) seen |= kind;
      const spelled = spellings[column];
      out.append(leads[column]);
      if (seen !== 0 && bytes[start] === Char.Backslash && bytes[start + 1] === UPPER_N) out.append(NULL);
      else if (spelled === Spelled.Bool) out.append(bytes[start] === Char.LowerT ? TRUE : FALSE);
      // NaN and Infinity end in a letter.
      else if (spelled === Spelled.Number && bytes[at - 1] <= Char.Nine) out.copy(view, start, at);
      else if (spelled === Spelled.Json) writeUnescaped(bytes, start, at, false, out);
      else {
        out.byte(Char.Quote);
        if (seen !== 0) writeUnescaped(bytes, start, at, true, out);
        else out.copy(view, start, spelled === Spelled.Timestamp && bytes[at - 3] === Char.Plus ? at - 3 : at);
        out.byte(Char.Quote);
      }
    }
    if (bytes[at - 1] !== Char.Newline) throw new CopyError();
    out.byte(Char.CloseBrace);
    ends.push(out.length);
  }
  const placeOf = (index: number) =>
    bytes.toString("latin1", rowsAt[index], rowsAt[index] + 40).split("\t", 2) as [string, string];
  return { bytes: out.written(), starts, ends, placeOf };
}

/** The rows of a pass, each of which begins with its oid and its place. */
export async function* copyBlocks(
  reads: AsyncIterable<Buffer>,
  columns: readonly { name: string; spelled: Spelled }[],
): AsyncGenerator<CopiedBlock> {
  const leads = columns.map(({ name }, index) =>
    new ByteWriter(0).text(`${index === 0 ? "{" : ","}${JSON.stringify(name)}:`),
  );
  const spellings = columns.map(({ spelled }) => spelled);
  let waiting: Buffer[] = [];
  let waitingBytes = 0;
  for await (const read of reads) {
    waitingBytes += read.length;
    const end = waitingBytes >= BLOCK_BYTES ? read.lastIndexOf(Char.Newline) + 1 : 0;
    if (end === 0) waiting.push(read);
    else {
      yield convert(Buffer.concat([...waiting, read.subarray(0, end)]), leads, spellings);
      waiting = [read.subarray(end)];
      waitingBytes = waiting[0].length;
    }
  }
  const rest = Buffer.concat(waiting);
  // Only a line feed stops the search for a cell's end.
  if (rest.length > 0 && rest.at(-1) !== Char.Newline) throw new CopyError();
  yield convert(rest, leads, spellings);
}
