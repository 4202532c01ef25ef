import { Char } from "../engine/records/chars.ts";
import { type JsonInput, Kind, Span } from "../engine/records/json-input.ts";
import { NameTable } from "../engine/records/name-table.ts";
import { ObjectScanner } from "../engine/records/object-scanner.ts";
import { hasChanges } from "./meta-writer.ts";
import { RecordFrame } from "./record-frame.ts";
import type { RecordWriter } from "./record-writer.ts";
import { streamLabel } from "./streams.ts";

/** A line that is JSON, but not a message that can be loaded. */
export class MessageError extends Error {}

export const enum MessageType {
  Record,
  State,
  Trace,
  Other,
}

const TYPES = new Map([
  ["RECORD", MessageType.Record],
  ["STATE", MessageType.State],
  ["TRACE", MessageType.Trace],
]);

/** The streams of one name. `last` is the guess for a record whose namespace comes after its data. */
interface Namesakes {
  last: RecordWriter;
  bare: RecordWriter | undefined;
  byNamespace: NameTable<RecordWriter>;
}

const FRAME_EVERY = 64;
const NO_CHANGES = new Span();
const EMITTED_AT_END_MS = Date.UTC(2300, 0, 1);

/** Reads a message in one pass. A record's data goes straight to its stream's scanner. */
export class Envelope {
  private readonly scanner = new ObjectScanner();
  private readonly type = this.scanner.field(["type"]);
  readonly state = this.scanner.field(["state"]);
  readonly trace = this.scanner.field(["trace"]);
  private readonly recordScanner = new ObjectScanner();
  private readonly record = this.scanner.delegate("record", this.recordScanner);
  private readonly name = this.recordScanner.field(["stream"]);
  private readonly namespace = this.recordScanner.field(["namespace"]);
  private readonly emittedAt = this.recordScanner.field(["emitted_at"]);
  private readonly changes = this.recordScanner.field(["meta", "changes"]);
  private readonly data = this.recordScanner.delegate("data", {
    scan: (input, start, depth) => this.scanData(input, start, depth),
    clear: () => {},
  });
  private readonly skipped = new Span();
  private readonly types = new NameTable(TYPES);
  private readonly streams: NameTable<Namesakes>;
  lastType = MessageType.Other;
  /** The stream of the last record. */
  previous: RecordWriter | undefined;
  private runLength = 0;
  private frame: RecordFrame | undefined;
  private scannedBy: RecordWriter | undefined;

  constructor(writers: readonly RecordWriter[]) {
    const namesakes = (last: RecordWriter): Namesakes => {
      const sameName = writers.filter(({ plan }) => plan.name === last.plan.name);
      const byNamespace = new Map(sameName.map((writer) => [writer.plan.namespace, writer]));
      return { last, bare: byNamespace.get(""), byNamespace: new NameTable(byNamespace) };
    };
    this.streams = new NameTable(new Map(writers.map((writer) => [writer.plan.name, namesakes(writer)])));
  }

  /** Reads a line, adds it to its stream if it is a record, and returns its end. */
  read(input: JsonInput, start: number): number {
    this.lastType = MessageType.Record;
    const end = this.loadLikeLast(input, start);
    return end >= 0 ? end : this.readAnew(input, start);
  }

  private readAnew(input: JsonInput, lineStart: number): number {
    this.lastType = MessageType.Other;
    const start = input.skipBomAndSpace(lineStart);
    if (input.isEnd(start)) return start;
    if (input.at(start) === Char.OpenBracket)
      throw new MessageError("it is an array, but each line must be one message");
    this.scanner.clear();
    const end = input.finish(this.scanner.scan(input, start, 0));
    this.lastType = this.messageType(input);
    if (this.lastType === MessageType.Record) this.loadRecord(input, start, end);
    return end;
  }

  private messageType(input: JsonInput): MessageType {
    const { type } = this;
    if (type.kind !== Kind.String) throw new MessageError('it has no "type"');
    const known = this.types.get(input, type.start, type.end);
    if (known !== undefined) return known;
    if (this.record.kind > Kind.Null || this.state.kind > Kind.Null)
      throw new MessageError('its "type" must be RECORD or STATE');
    return MessageType.Other;
  }

  private namesakes(input: JsonInput): Namesakes | undefined {
    const { name } = this;
    return name.kind === Kind.String ? this.streams.get(input, name.start, name.end) : undefined;
  }

  private inNamespace(input: JsonInput, namesakes: Namesakes): RecordWriter | undefined {
    const { namespace } = this;
    if (namespace.kind > Kind.Null && namespace.kind !== Kind.String)
      throw new MessageError("record.namespace must be text");
    return namespace.kind === Kind.String
      ? namesakes.byNamespace.get(input, namespace.start, namespace.end)
      : namesakes.bare;
  }

  /** Guesses the stream from the keys so far. `loadRecord` checks the guess. */
  private scanData(input: JsonInput, start: number, depth: number): number {
    const namesakes = this.namesakes(input);
    const guess = namesakes === undefined ? this.previous : (this.inNamespace(input, namesakes) ?? namesakes.last);
    return this.scanAs(guess, input, start, depth);
  }

  private scanAs(writer: RecordWriter | undefined, input: JsonInput, start: number, depth: number): number {
    this.scannedBy = writer;
    if (writer === undefined) return input.scan(start, this.skipped, depth);
    writer.encoder.scanner.clear();
    return writer.encoder.scanner.scan(input, start, depth);
  }

  /** Adds the record at `start` to the last one's stream, if it has the same frame. Returns the line's end, or -1. */
  private loadLikeLast(input: JsonInput, start: number): number {
    const { frame, previous } = this;
    const end = frame === undefined ? -1 : frame.scan(input, start);
    if (end < 0 || previous === undefined) return -1;
    previous.add(input, this.emittedAtMs(input), NO_CHANGES);
    return end;
  }

  /** Adds the record that was just scanned, from `start` to `end`, to its stream. */
  private loadRecord(input: JsonInput, start: number, end: number): void {
    const { data, changes } = this;
    const namesakes = this.namesakes(input);
    const writer = namesakes && this.inNamespace(input, namesakes);
    if (namesakes === undefined || writer === undefined) throw this.unknownStream(input);
    if (data.kind !== Kind.Object) throw new MessageError("record.data must be an object");
    if (writer !== this.scannedBy) this.scanAs(writer, input, data.start, 2);
    writer.add(input, this.emittedAtMs(input), changes);

    // Learning costs more than a line does, so it waits for a run of one stream's records.
    this.runLength = writer === this.previous ? this.runLength + 1 : 0;
    this.previous = namesakes.last = writer;
    const learns = this.runLength % FRAME_EVERY === FRAME_EVERY - 1 && !hasChanges(changes);
    if (learns) this.frame = new RecordFrame(input, start, end, data, this.emittedAt, writer.encoder.scanner);
    else if (this.runLength === 0) this.frame = undefined;
  }

  private emittedAtMs(input: JsonInput): number {
    const timeMs = Math.floor(input.number(this.emittedAt)?.toNumber() ?? -1);
    if (timeMs >= 0 && timeMs < EMITTED_AT_END_MS) return timeMs;
    throw new MessageError("record.emitted_at must be milliseconds since 1970");
  }

  private unknownStream(input: JsonInput): MessageError {
    if (this.name.kind !== Kind.String) return new MessageError("record.stream is missing");
    const namespace = this.namespace.kind === Kind.String ? input.text(this.namespace) : undefined;
    const label = streamLabel({ name: input.text(this.name), namespace }).slice(0, 500);
    return new MessageError(
      `its stream "${label}" is not in the catalog${this.namesakes(input) ? " under that namespace" : ""}`,
    );
  }
}
