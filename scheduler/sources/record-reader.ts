import { isUtf8 } from "node:buffer";
import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { JsonInput, JsonSyntaxError, Kind, Span } from "../../connector/engine/records/json-input.ts";
import { ObjectScanner } from "../../connector/engine/records/object-scanner.ts";
import { type Chunk, isMetaField } from "./source.ts";

/** Longer records are quicker to check natively. */
const SHORT_RECORD_BYTES = 512;
const FOUR_SPACES = 0x20202020;

function isText({ view, bytes }: JsonInput, start: number, end: number): boolean {
  if (end - start >= 8 && end - start <= SHORT_RECORD_BYTES) {
    let bits = view.getInt32(end - 8, true) | view.getInt32(end - 4, true);
    for (let at = start; at < end - 8; at += 8) bits |= view.getInt32(at, true) | view.getInt32(at + 4, true);
    if ((bits & 0x80808080) === 0) return true;
  }
  return isUtf8(new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start));
}

/** Writes one JSON value. */
export interface ValueWriter {
  write(out: ByteWriter): void;
}

/** Gives `span` the value of `first`, or where that is absent of `second`. */
export function fillFromEither(input: JsonInput, span: Span, first: Span, second: Span): void {
  const given = first.kind === Kind.Absent ? second : first;
  if (given.kind === Kind.Absent) span.kind = Kind.Absent;
  else input.scan(given.start, span, 0);
}

/** Scans records for the fields that a pipeline names. Ask for them before the first read. */
export class RecordReader {
  readonly scanner = new ObjectScanner();
  /** Where the last record's spans lie. */
  input = new JsonInput(Buffer.alloc(0));
  readonly record = new Span();
  /** The top-level fields that have been asked for, themselves or for what they hold. */
  readonly topFields = new Map<string, Span>();
  /** What `now()` gives in expressions. */
  nowMs = Date.now();
  /** Encoders read all of a row's spans from one input, so a record is copied if its meta or other values are to follow it. */
  isCopying = false;
  private readonly dotted: { name: string; span: Span; key: Span; path: Span }[] = [];
  private readonly metaScanner = new ObjectScanner();
  private readonly metaNames = new Set<string>();
  private readonly copy = new ByteWriter();
  private copyInput = new JsonInput(this.copy.bytes);

  /** The span that each read fills. A dotted name is tried as a key first, and then as a path, unless it `isLiteral`. */
  field(name: string, isLiteral = false): Span {
    const key = this.scanner.field([name]);
    this.topFields.set(name, key);
    const isMeta = isMetaField(name);
    if (!name.includes(".") || (isLiteral && !isMeta)) return key;
    const known = this.dotted.find((field) => field.name === name);
    if (known) return known.span;
    const span = new Span();
    this.dotted.push({ name, span, key, path: isMeta ? this.meta(name) : this.path(name.split(".")) });
    return span;
  }

  path(path: readonly string[]): Span {
    this.field(path[0], true);
    return this.scanner.field(path);
  }

  private meta(field: string): Span {
    const [, name, ...rest] = field.split(".");
    this.metaNames.add(name);
    this.isCopying = true;
    // Headers' names often have dots.
    return this.metaScanner.field(rest.length > 0 ? [name, rest.join(".")] : [name]);
  }

  /** Returns what is wrong with the record, if anything is. `standIn` is read in place of its bytes. */
  read(chunk: Chunk, index: number, standIn?: JsonInput): string | undefined {
    let input = standIn ?? chunk.inputs[index];
    let start = standIn ? 0 : chunk.starts[index];
    let end = standIn ? standIn.bytes.length : chunk.ends[index];
    const fault = chunk.faults?.get(index);
    if (fault !== undefined) return fault;
    if (!standIn && !chunk.isText && !isText(input, start, end)) return describeBinary(input, start);
    if (this.isCopying) {
      input = this.copyWithMeta(chunk, index, input, start, end);
      end -= start;
      start = 0;
    }
    if (this.input !== input) this.input = input;
    input.end = end;
    try {
      if (!this.scan(input, start)) return "it is not a JSON object";
    } catch (error) {
      if (!(error instanceof JsonSyntaxError)) throw error;
      return input.at(start) === 0 && end > start
        ? describeBinary(input, start)
        : `it is not valid JSON [at byte ${error.position - start + 1}: ${error.message}]`;
    }
    if (this.isCopying) input.end = this.copy.length;
    for (let at = 0; at < this.dotted.length; at++) {
      const { span, key, path } = this.dotted[at];
      fillFromEither(input, span, key, path);
    }
    return undefined;
  }

  /** Puts a value after the last record, and has `span` mark it. It needs `isCopying`. */
  append(value: ValueWriter, span: Span): void {
    const { copy } = this;
    const start = copy.length;
    value.write(copy);
    // They keep a number apart from the next, and let the scanner read eight bytes at a time.
    copy.int32(FOUR_SPACES);
    copy.int32(FOUR_SPACES);
    const input = this.inputOfCopy();
    if (this.input !== input) this.input = input;
    input.scan(start, span, 0);
  }

  private scan(input: JsonInput, from: number): boolean {
    const { scanner, record } = this;
    let start = from;
    if (input.at(start) !== Char.OpenBrace) {
      const hasBom = input.at(start) === 0xef && input.at(start + 1) === 0xbb && input.at(start + 2) === 0xbf;
      start = input.skipSpace(hasBom ? start + 3 : start);
      if (input.at(start) !== Char.OpenBrace) {
        input.finish(input.scan(start, record, 0));
        return false;
      }
    }
    scanner.clear();
    record.kind = Kind.Object;
    record.start = start;
    record.end = scanner.scan(input, start, 0);
    if (record.end < input.end) input.finish(record.end);
    return true;
  }

  private inputOfCopy(): JsonInput {
    const { copy } = this;
    if (this.copyInput.bytes !== copy.bytes) this.copyInput = new JsonInput(copy.bytes);
    this.copyInput.end = copy.length;
    return this.copyInput;
  }

  private copyWithMeta(chunk: Chunk, index: number, { view }: JsonInput, start: number, end: number): JsonInput {
    const { copy, metaNames, metaScanner } = this;
    copy.length = 0;
    copy.copy(view, start, end);
    if (metaNames.size > 0) chunk.writeMeta(index, copy, metaNames);
    const input = this.inputOfCopy();
    input.lastIrregular = -1;
    if (metaNames.size > 0) {
      metaScanner.clear();
      metaScanner.scan(input, end - start, 0);
    }
    return input;
  }
}

const describeBinary = ({ bytes }: JsonInput, start: number) =>
  bytes[start] === 0
    ? "it is not JSON, and looks like Avro or Protobuf for a schema registry: set `registry`, or `format` and `schema_file`"
    : "it is not UTF-8 text";
