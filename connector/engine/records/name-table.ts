import type { JsonInput } from "./json-input.ts";

/** A name as the input spells it, quotes and escapes included, ready to be compared four bytes at a time. */
export class Spelling<Value> {
  readonly length: number;
  private readonly words: Int32Array;
  /** The spelling that followed this one last time: the guess for the next. */
  next: Spelling<Value> | undefined = undefined;

  constructor(
    bytes: Buffer,
    readonly value: Value,
  ) {
    this.length = bytes.length;
    const padded = Buffer.concat([bytes], (bytes.length & ~3) + 4);
    this.words = Int32Array.from({ length: padded.length / 4 }, (_, index) => padded.readInt32LE(index * 4));
  }

  isAt(input: JsonInput, start: number): boolean {
    const { words, length } = this;
    const { view, bytes } = input;
    if (start + length > input.end) return false;
    const whole = length >> 2;
    for (let index = 0; index < whole; index++) {
      if (view.getInt32(start + index * 4, true) !== words[index]) return false;
    }
    let rest = words[whole];
    for (let position = start + whole * 4; rest !== 0; rest >>>= 8) {
      if (bytes[position++] !== (rest & 0xff)) return false;
    }
    return true;
  }
}

// Objects keyed by ids would otherwise grow the table without end.
const UNKNOWN_SPELLINGS_MAX = 2048;
const SPELLING_BYTES_MAX = 1024;

/** Looks up JSON strings by their bytes. A string is decoded only the first time that it is seen. */
export class NameTable<Value> {
  private readonly spellings = new Map<number, Spelling<Value | undefined>>();
  private readonly stranger = new Spelling<Value | undefined>(Buffer.from("\n"), undefined);
  private last = this.stranger;

  constructor(private readonly values: ReadonlyMap<string, Value>) {}

  /** For the valid JSON string from `start` to `end`. */
  find(input: JsonInput, start: number, end: number): Spelling<Value | undefined> {
    const { bytes } = input;
    let hash = 0;
    for (let position = start; position < end; position++) hash = (Math.imul(hash, 31) + bytes[position]) & 0x3fff_ffff;
    const known = this.spellings.get(hash);
    if (known?.isAt(input, start)) return known;

    const value = this.values.get(JSON.parse(bytes.toString("utf8", start, end)));
    const hasRoom = this.spellings.size < this.values.size + UNKNOWN_SPELLINGS_MAX;
    if (value === undefined && (!hasRoom || end - start > SPELLING_BYTES_MAX)) return this.stranger;
    const spelling = new Spelling(bytes.subarray(start, end), value);
    if (this.spellings.size < 2 * (this.values.size + UNKNOWN_SPELLINGS_MAX)) this.spellings.set(hash, spelling);
    return spelling;
  }

  /** Like `find`, for a value that seldom changes from one record to the next. */
  get(input: JsonInput, start: number, end: number): Value | undefined {
    if (!this.last.isAt(input, start)) this.last = this.find(input, start, end);
    return this.last.value;
  }
}
