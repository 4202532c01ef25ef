import { Bit, Char } from "./chars.ts";

export const enum Kind {
  Absent,
  Null,
  False,
  True,
  Number,
  String,
  Object,
  Array,
}

/** Where a value lies in the input. A string's span includes its quotes. Spans are reused from record to record. */
export class Span {
  kind = Kind.Absent;
  start = 0;
  end = 0;
  /** Whether the bytes can be copied as they are: no escapes, and no spaces between tokens. */
  plain = true;
}

/** Says where and what was expected, never what was found: records stay out of logs. */
export class JsonSyntaxError extends Error {
  constructor(
    message: string,
    readonly position: number,
  ) {
    super(message);
  }
}

export const DEPTH_MAX = 1000;

const enum Word {
  True = 0x65757274,
  Null = 0x6c6c756e,
  Alse = 0x65736c61,
}

const memberOf = (members: string) =>
  Uint8Array.from({ length: 256 }, (_, byte) => Number(members.includes(String.fromCharCode(byte))));
const IS_SHORT_ESCAPE = memberOf('"\\/bfnrt');
const IS_HEX_DIGIT = memberOf("0123456789abcdefABCDEF");

/** Validates and skips JSON in place. Each method takes a position and returns the one after what it read. */
export class JsonInput {
  bytes: Buffer;
  view: DataView;
  /** Where the present document ends. */
  end: number;
  /** Counts escapes and gaps, so that a caller can tell whether a value had any. */
  irregularities = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.end = bytes.length;
  }

  fail(expected: string, position: number): never {
    const message = position < this.end ? `expected ${expected}` : `it ends early, before ${expected}`;
    throw new JsonSyntaxError(message, Math.min(position, this.end));
  }

  skipSpace(position: number): number {
    return this.bytes[position] > Char.Space ? position : this.skipGap(position);
  }

  private skipGap(start: number): number {
    const { bytes, end } = this;
    let position = start;
    for (; position < end; position++) {
      const byte = bytes[position];
      if (byte !== Char.Space && byte !== Char.Newline && byte !== Char.Return && byte !== Char.Tab) break;
    }
    this.irregularities = (this.irregularities + 1) & 0x3fff_ffff;
    return position;
  }

  /** Checks that only white space follows the document's value. */
  finish(position: number): void {
    const last = position < this.end ? this.skipGap(position) : position;
    if (last > this.end) this.fail("the rest of the value", last);
    if (last < this.end) this.fail("nothing more after the value", last);
  }

  /** Reads the value at `start` into `span`. */
  scan(start: number, span: Span, depth: number): number {
    const before = this.irregularities;
    const first = this.bytes[start];
    let end: number;
    if (first === Char.Quote) {
      span.kind = Kind.String;
      end = this.skipString(start);
    } else if (first <= Char.Nine) {
      span.kind = Kind.Number;
      end = this.skipNumber(start);
    } else if (first === Char.OpenBrace || first === Char.OpenBracket) {
      span.kind = first === Char.OpenBrace ? Kind.Object : Kind.Array;
      end = this.skipContainer(start, depth);
    } else {
      span.kind = first === Char.LowerN ? Kind.Null : first === Char.LowerT ? Kind.True : Kind.False;
      end = this.skipLiteral(start);
    }
    span.start = start;
    span.end = end;
    span.plain = before === this.irregularities;
    return end;
  }

  skipString(start: number): number {
    const { bytes, view, end } = this;
    let position = start + 1;
    for (;;) {
      // Four bytes at a time: a byte's top bit is set if it is a quote, a backslash or a control character.
      while (position + 4 <= end) {
        const word = view.getInt32(position, true);
        const stops = (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & 0x80808080;
        if (stops !== 0) {
          position += (31 - Math.clz32(stops & -stops)) >> 3;
          break;
        }
        position += 4;
      }
      if (position >= end) this.fail("a closing quote", position);
      const byte = bytes[position];
      if (byte === Char.Quote) return position + 1;
      if (byte < Char.Space) this.fail("a closing quote, or an escape in place of a control character", position);
      position = byte === Char.Backslash ? this.skipEscape(position) : position + 1;
    }
  }

  private skipEscape(start: number): number {
    this.irregularities = (this.irregularities + 1) & 0x3fff_ffff;
    const letter = this.bytes[start + 1];
    if (letter !== Char.LowerU) {
      if (!IS_SHORT_ESCAPE[letter]) this.fail("a valid escape", start + 1);
      return start + 2;
    }
    for (let position = start + 2; position < start + 6; position++) {
      if (!IS_HEX_DIGIT[this.bytes[position]]) this.fail("four hex digits", position);
    }
    return start + 6;
  }

  private skipNumber(start: number): number {
    const { bytes, end } = this;
    let position = bytes[start] === Char.Minus ? start + 1 : start;
    position = bytes[position] === Char.Zero ? position + 1 : this.skipDigits(position, "a value");
    if (position < end && bytes[position] === Char.Dot) position = this.skipDigits(position + 1, "a digit");
    if (position < end && (bytes[position] | Bit.LowerCase) === Char.LowerE) {
      const sign = bytes[position + 1];
      position = this.skipDigits(position + (sign === Char.Plus || sign === Char.Minus ? 2 : 1), "a digit");
    }
    return position;
  }

  private skipDigits(start: number, expected: string): number {
    const { bytes, end } = this;
    let position = start;
    while (position < end && (bytes[position] ^ Char.Zero) <= 9) position++;
    if (position === start) this.fail(expected, start);
    return position;
  }

  private skipLiteral(start: number): number {
    const end = start + (this.bytes[start] === Char.LowerF ? 5 : 4);
    const word = end <= this.end ? this.view.getInt32(end - 4, true) : 0;
    const valid = end - start === 5 ? word === Word.Alse : word === Word.True || word === Word.Null;
    if (!valid) this.fail("a value", start);
    return end;
  }

  private skipContainer(start: number, depth: number): number {
    if (depth >= DEPTH_MAX) this.fail(`at most ${DEPTH_MAX} levels of nesting`, start);
    const { bytes } = this;
    const isObject = bytes[start] === Char.OpenBrace;
    const closer = isObject ? Char.CloseBrace : Char.CloseBracket;
    let position = this.skipSpace(start + 1);
    while (bytes[position] !== closer) {
      if (isObject) position = this.skipSpace(this.skipColon(this.skipKey(position)));
      const first = bytes[position];
      if (first === Char.Quote) position = this.skipString(position);
      else if (first <= Char.Nine) position = this.skipNumber(position);
      else if (first === Char.OpenBrace || first === Char.OpenBracket)
        position = this.skipContainer(position, depth + 1);
      else position = this.skipLiteral(position);
      position = this.skipSeparator(position, closer);
    }
    return position + 1;
  }

  skipKey(start: number): number {
    if (this.bytes[start] !== Char.Quote) this.fail("a key in double quotes", start);
    return this.skipString(start);
  }

  skipColon(start: number): number {
    const position = this.skipSpace(start);
    if (this.bytes[position] !== Char.Colon) this.fail("a colon", position);
    return position + 1;
  }

  /** From the end of a member to the start of the next, or to the closing bracket. */
  skipSeparator(start: number, closer: Char): number {
    const position = this.skipSpace(start);
    const byte = this.bytes[position];
    if (byte === closer) return position;
    if (byte !== Char.Comma) this.fail("a comma or a closing bracket", position);
    const next = this.skipSpace(position + 1);
    if (this.bytes[next] === closer) this.fail("another member after the comma", next);
    return next;
  }

  /** The value's JSON text, as written. */
  source(span: Span): string {
    return this.bytes.toString("utf8", span.start, span.end);
  }

  /** A string's content, or any other value's JSON text. */
  text(span: Span): string {
    if (span.kind !== Kind.String) return this.source(span);
    return span.plain ? this.bytes.toString("utf8", span.start + 1, span.end - 1) : JSON.parse(this.source(span));
  }
}

/** Walks the members of an object or array that has been scanned. An array leaves `key` untouched. */
export class Members {
  readonly key = new Span();
  readonly value = new Span();
  private position = 0;
  private closer = Char.CloseBrace;

  open(input: JsonInput, container: Span): this {
    this.closer = container.kind === Kind.Object ? Char.CloseBrace : Char.CloseBracket;
    this.position = input.skipSpace(container.start + 1);
    return this;
  }

  next(input: JsonInput): boolean {
    let { position } = this;
    if (input.bytes[position] === this.closer) return false;
    if (this.closer === Char.CloseBrace) position = input.skipSpace(input.skipColon(input.scan(position, this.key, 0)));
    this.position = input.skipSeparator(input.scan(position, this.value, 0), this.closer);
    return true;
  }
}

/** Validates a whole document and returns its value's span. */
export function scanDocument(input: JsonInput): Span {
  const span = new Span();
  input.finish(input.scan(input.skipSpace(0), span, 0));
  return span;
}
