import { Char } from "../../../connector/engine/records/chars.ts";
import { needsEscape, skipPlain } from "../../../connector/engine/records/plain-text.ts";

/** A quote that is open for longer is taken for a stray one. */
const QUOTED_BYTES_MAX = 16 * 2 ** 20;

export const enum Row {
  Whole,
  /** The bytes end inside it, or before it is known to be whole. */
  Unfinished,
  /** A quote opens and never closes. Only its first line is taken. */
  Broken,
}

/** Walks the rows of delimited text, as RFC 4180 and spreadsheets write it, and notes where each cell lies. */
export class CsvRows {
  count = 0;
  readonly starts: number[] = [];
  readonly ends: number[] = [];
  /** Whether a cell's bytes can go into a JSON string as they are. */
  readonly plains: boolean[] = [];
  /** In a quoted cell, two quotes stand for one. */
  readonly quoteds: boolean[] = [];
  /** Where the row's text ends, and where the next row begins. */
  end = 0;
  next = 0;
  /** How many line ends lie before the next row. */
  lines = 0;
  /** 1 for the bytes that end a bare cell, and 2 for those that JSON must escape. */
  private readonly classes: Uint8Array;
  private bytes: Buffer = Buffer.alloc(0);
  /** Of the bytes that were last read. */
  view: DataView = new DataView(new ArrayBuffer(0));

  constructor(
    private readonly delimiter: number,
    private readonly skipsSpaces = false,
  ) {
    const classOf = (byte: number) =>
      byte === delimiter || byte === Char.Newline || byte === Char.Return ? 1 : needsEscape(byte) ? 2 : 0;
    this.classes = Uint8Array.from({ length: 256 }, (_, byte) => classOf(byte));
  }

  /** With `isLast`, no bytes follow these. */
  read(bytes: Buffer, start: number, isLast: boolean): Row {
    const { classes, delimiter } = this;
    const { length } = bytes;
    if (this.bytes !== bytes) {
      this.bytes = bytes;
      this.view = new DataView(bytes.buffer, bytes.byteOffset, length);
    }
    this.count = this.lines = 0;
    for (let at = start; ; at++) {
      if (this.skipsSpaces) while (at < length && bytes[at] === Char.Space) at++;
      const close = at < length && bytes[at] === Char.Quote ? this.findClose(bytes, at, isLast) : at;
      if (close < 0)
        return isLast || length - at > QUOTED_BYTES_MAX || close === -2
          ? this.breakOff(bytes, start, isLast)
          : Row.Unfinished;
      if (close > at) at = close + 1;
      else {
        const first = at;
        let seen = 0;
        for (; at < length; at++) {
          const kind = classes[bytes[at]];
          if (kind === 1) break;
          seen |= kind;
        }
        this.addCell(first, at, seen === 0, false);
      }
      if (at === length || bytes[at] !== delimiter) return this.endRow(bytes, at, isLast);
    }
  }

  private addCell(start: number, end: number, isPlain: boolean, isQuoted: boolean): void {
    const cell = this.count++;
    this.starts[cell] = start;
    this.ends[cell] = end;
    this.plains[cell] = isPlain;
    this.quoteds[cell] = isQuoted;
  }

  /** Adds a quoted cell and returns its closing quote. Or `open` if the quotes are only part of the text, -1 if the bytes end first, and -2 if it is broken. */
  private findClose(bytes: Buffer, open: number, isLast: boolean): number {
    const { classes, view } = this;
    const { length } = bytes;
    let isPlain = true;
    let lines = 0;
    for (let at = skipPlain(view, open + 1, length); at < length; at = skipPlain(view, at + 1, length)) {
      const byte = bytes[at];
      if (byte === Char.Quote) {
        if (at + 1 === length && !isLast) return -1;
        if (at + 1 === length || classes[bytes[at + 1]] === 1) {
          this.addCell(open + 1, at, isPlain, true);
          this.lines += lines;
          return at;
        }
        if (bytes[++at] !== Char.Quote) return lines === 0 ? open : -2;
      }
      if (byte === Char.Newline || (byte === Char.Return && bytes[at + 1] !== Char.Newline)) lines++;
      isPlain = false;
    }
    return -1;
  }

  private endRow(bytes: Buffer, end: number, isLast: boolean): Row {
    const isReturn = end < bytes.length && bytes[end] === Char.Return;
    if (!isLast && (end === bytes.length || (isReturn && end + 1 === bytes.length))) return Row.Unfinished;
    this.end = end;
    this.next = Math.min(bytes.length, end + (isReturn && bytes[end + 1] === Char.Newline ? 2 : 1));
    if (end < bytes.length) this.lines++;
    return Row.Whole;
  }

  private breakOff(bytes: Buffer, start: number, isLast: boolean): Row {
    let end = start;
    while (end < bytes.length && bytes[end] !== Char.Newline && bytes[end] !== Char.Return) end++;
    this.lines = 0;
    return this.endRow(bytes, end, isLast) === Row.Whole ? Row.Broken : Row.Unfinished;
  }

  text(bytes: Buffer, cell: number): string {
    const text = bytes.toString("utf8", this.starts[cell], this.ends[cell]);
    return this.quoteds[cell] ? text.replaceAll('""', '"') : text;
  }
}
