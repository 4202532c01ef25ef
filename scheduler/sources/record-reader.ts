import { isUtf8 } from "node:buffer";
import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { JsonInput, JsonSyntaxError, Kind, Span } from "../../connector/engine/records/json-input.ts";
import { ObjectScanner } from "../../connector/engine/records/object-scanner.ts";
import { type Chunk, isMetaField } from "./source.ts";

/** Longer records are quicker to check natively. */
const SHORT_RECORD_BYTES = 512;

function isText({ view, bytes }: JsonInput, start: number, end: number): boolean {
  if (end - start >= 8 && end - start <= SHORT_RECORD_BYTES) {
    let bits = view.getInt32(end - 8, true) | view.getInt32(end - 4, true);
    for (let at = start; at < end - 8; at += 8) bits |= view.getInt32(at, true) | view.getInt32(at + 4, true);
    if ((bits & 0x80808080) === 0) return true;
  }
  return isUtf8(new Uint8Array(bytes.buffer, bytes.byteOffset + start, end - start));
}

/** Scans records for the fields that a pipeline names. */
export class RecordReader {
  readonly scanner = new ObjectScanner();
  /** Where the last record's spans lie. */
  input = new JsonInput(Buffer.alloc(0));
  readonly record = new Span();
  /** The top-level fields that have been asked for, themselves or for what they hold. */
  readonly topFields = new Map<string, Span>();
  /** Where `span` is absent, `other` stands in. */
  private readonly fallbacks: { span: Span; other: Span }[] = [];
  private readonly metaScanner = new ObjectScanner();
  private readonly metaNames = new Set<string>();
  private readonly copy = new ByteWriter();
  private copyInput = new JsonInput(this.copy.bytes);

  /** The span that each read fills. A dotted name is tried as a key first, and then as a path, unless it `isLiteral`. */
  field(name: string, isLiteral = false): Span {
    const known = this.topFields.get(name);
    if (known) return known;
    const span = this.scanner.field([name]);
    this.topFields.set(name, span);
    const [first, ...rest] = name.split(".");
    if (isMetaField(name)) {
      this.metaNames.add(rest[0]);
      // Headers' names often have dots.
      this.fallbacks.push({
        span,
        other: this.metaScanner.field(rest.length > 1 ? [rest[0], rest.slice(1).join(".")] : rest),
      });
    } else if (rest.length > 0 && !isLiteral) {
      this.field(first);
      this.fallbacks.push({ span, other: this.scanner.field([first, ...rest]) });
    }
    return span;
  }

  alias(name: string, otherName: string): void {
    this.fallbacks.push({ span: this.field(name), other: this.field(otherName) });
  }

  /** Whether a span's value came by a path or an alias, and not under its own key. */
  isBorrowed(filled: Span): boolean {
    return this.fallbacks.some(
      ({ span, other }) => span === filled && other.kind !== Kind.Absent && other.start === span.start,
    );
  }

  /** Returns what is wrong with the record, if anything is. `standIn` is read in place of its bytes. */
  read(chunk: Chunk, index: number, standIn?: JsonInput): string | undefined {
    let input = standIn ?? chunk.inputs[index];
    let start = standIn ? 0 : chunk.starts[index];
    let end = standIn ? standIn.bytes.length : chunk.ends[index];
    const fault = chunk.faults?.get(index);
    if (fault !== undefined) return fault;
    if (!standIn && !chunk.isText && !isText(input, start, end)) return describeBinary(input, start);
    if (this.metaNames.size > 0) {
      input = this.copyWithMeta(chunk, index, input.bytes.subarray(start, end));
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
    if (this.metaNames.size > 0) input.end = this.copy.length;
    for (let at = 0; at < this.fallbacks.length; at++) {
      const { span, other } = this.fallbacks[at];
      if (span.kind === Kind.Absent && other.kind !== Kind.Absent) input.scan(other.start, span, 0);
    }
    return undefined;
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

  /** Encoders read all of a row's spans from one input, so the record and its meta are put side by side. */
  private copyWithMeta(chunk: Chunk, index: number, bytes: Buffer): JsonInput {
    const { copy } = this;
    copy.length = 0;
    copy.copyBytes(bytes);
    chunk.writeMeta(index, copy, this.metaNames);
    if (this.copyInput.bytes !== copy.bytes) this.copyInput = new JsonInput(copy.bytes);
    const input = this.copyInput;
    input.end = copy.length;
    input.lastIrregular = -1;
    this.metaScanner.clear();
    this.metaScanner.scan(input, bytes.length, 0);
    return input;
  }
}

const describeBinary = ({ bytes }: JsonInput, start: number) =>
  bytes[start] === 0 ? "it is not JSON, and looks like Avro or Protobuf for a schema registry" : "it is not UTF-8 text";
