import { ByteWriter } from "../records/byte-writer.ts";
import { type JsonInput, Kind, type Span } from "../records/json-input.ts";
import { writeCompact, writeText } from "../records/json-text.ts";
import { MomentReader } from "../records/moment-reader.ts";

const enum Mix {
  C1 = 0x239b961b,
  C2 = 0xab0e9789 | 0,
  C3 = 0x38b34ae5,
  C4 = 0xa1e38b93 | 0,
}
const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits));

function avalanche(word: number): number {
  const first = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}

/**
 * Appends MurmurHash3 (x86, 128 bits) of `key` to `out`. It is written out because a call into a hashing library costs
 * more than the window may. Tables store these values: the function must never change.
 */
export function murmur128(key: ByteWriter, seed: number, out: ByteWriter): void {
  const { length } = key;
  key.reserve(16);
  const { view } = key;
  view.setFloat64(length, 0);
  view.setFloat64(length + 8, 0);
  let h1 = seed;
  let h2 = seed;
  let h3 = seed;
  let h4 = seed;
  for (let at = 0; at < length; at += 16) {
    const isWhole = at + 16 <= length;
    h1 ^= Math.imul(rotate(Math.imul(view.getInt32(at, true), Mix.C1), 15), Mix.C2);
    if (isWhole) h1 = (Math.imul(rotate(h1, 19) + h2, 5) + 0x561ccd1b) | 0;
    h2 ^= Math.imul(rotate(Math.imul(view.getInt32(at + 4, true), Mix.C2), 16), Mix.C3);
    if (isWhole) h2 = (Math.imul(rotate(h2, 17) + h3, 5) + 0x0bcaa747) | 0;
    h3 ^= Math.imul(rotate(Math.imul(view.getInt32(at + 8, true), Mix.C3), 17), Mix.C4);
    if (isWhole) h3 = (Math.imul(rotate(h3, 15) + h4, 5) + 0x96cd1c35) | 0;
    h4 ^= Math.imul(rotate(Math.imul(view.getInt32(at + 12, true), Mix.C4), 18), Mix.C1);
    if (isWhole) h4 = (Math.imul(rotate(h4, 13) + h1, 5) + 0x32ac3b17) | 0;
  }
  h1 = ((h1 ^ length) + (h2 ^ length) + (h3 ^ length) + (h4 ^ length)) | 0;
  h2 = avalanche(((h2 ^ length) + h1) | 0);
  h3 = avalanche(((h3 ^ length) + h1) | 0);
  h4 = avalanche(((h4 ^ length) + h1) | 0);
  h1 = (avalanche(h1) + h2 + h3 + h4) | 0;
  const at = out.claim(16);
  const target = out.view;
  target.setInt32(at, h1, true);
  target.setInt32(at + 4, h2 + h1, true);
  target.setInt32(at + 8, h3 + h1, true);
  target.setInt32(at + 12, h4 + h1, true);
}

/** Which values are one key: those that their column would store alike. */
export const enum Sameness {
  /** No column tells: numbers by value, and strings by content, so 1 and "1" are the same. */
  Loose,
  /** The same, but 1 and "1" differ. */
  Json,
  Text,
  Number,
  Instant,
  WallClock,
}

export interface KeyPart {
  path: readonly string[];
  span: Span;
  sameness: Sameness;
}

const moment = new MomentReader();
const scratch = new ByteWriter();

const enum Tag {
  Value,
  Missing,
  String,
  /** Half a surrogate pair has no UTF-8 form, so such a string is compared by its escapes. */
  BrokenString,
}

function writePart(record: JsonInput, span: Span, sameness: Sameness): Tag {
  if (span.kind <= Kind.Null) return Tag.Missing;
  const input = record.of(span);
  const isNumeric = sameness === Sameness.Number || (span.kind === Kind.Number && sameness !== Sameness.Text);
  const number = isNumeric ? input.number(span) : undefined;
  if (number !== undefined) number.writeCanonical(scratch);
  else if (sameness >= Sameness.Instant && moment.read(input, span)) {
    scratch.int64(moment.wallSeconds - (sameness === Sameness.Instant ? moment.offsetSeconds : 0));
    scratch.int32(moment.nanos);
  } else if (!writeText(input, span, scratch)) {
    writeCompact(input, span, scratch);
    return Tag.BrokenString;
  }
  return sameness === Sameness.Json && span.kind === Kind.String ? Tag.String : Tag.Value;
}

/** The bytes by which one part of a key is compared. They last until the next key is read. */
export function textOfPart(record: JsonInput, span: Span, sameness: Sameness): ByteWriter {
  scratch.length = 0;
  writePart(record, span, sameness);
  return scratch;
}

/** Turns a record's key into 16 bytes, by value: escapes are resolved, and numbers compared by their exact digits. */
export class KeyFingerprint {
  /** Made from the fields' names, so that stored fingerprints match nothing once another key is chosen. */
  private readonly seed: number;

  private readonly parts: KeyPart[];

  /** The order in which the parts are given does not matter. */
  constructor(parts: readonly KeyPart[]) {
    this.parts = parts.toSorted((a, b) => (JSON.stringify(a.path) < JSON.stringify(b.path) ? -1 : 1));
    const hash = new ByteWriter(16);
    murmur128(new ByteWriter().text(JSON.stringify(this.parts.map(({ path }) => path))), 0, hash);
    this.seed = hash.view.getInt32(0, true);
  }

  /** How many parts are null or absent in the record that was scanned last. */
  missingParts(): number {
    let count = 0;
    for (let index = 0; index < this.parts.length; index++) if (this.parts[index].span.kind <= Kind.Null) count++;
    return count;
  }

  write(input: JsonInput, out: ByteWriter): void {
    scratch.length = 0;
    for (let index = 0; index < this.parts.length; index++) {
      const start = scratch.length;
      const tag = writePart(input, this.parts[index].span, this.parts[index].sameness);
      scratch.int32((scratch.length - start) * 4 + tag);
    }
    murmur128(scratch, this.seed, out);
  }
}
