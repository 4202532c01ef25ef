import { isUtf8 } from "node:buffer";
import type { z } from "zod";
import { stateSchema, traceSchema } from "../../spec/airbyte.ts";
import type { Source } from "../engine/load.ts";
import { Char } from "../engine/records/chars.ts";
import { JsonInput, JsonSyntaxError, Kind, type Span } from "../engine/records/json-input.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { Envelope, MessageError, MessageType } from "./envelope.ts";
import { LINE_BYTES_MAX } from "./lines.ts";
import type { RecordWriter } from "./record-writer.ts";
import { streamId } from "./streams.ts";
import type { Run } from "./threads/encoders.ts";
import { type Encoded, NO_STREAM } from "./threads/job.ts";

function parsePart<Schema extends z.ZodType>(
  schema: Schema,
  input: JsonInput,
  span: Span,
  key: string,
): z.output<Schema> {
  const result = schema.safeParse(span.kind === Kind.Object ? JSON.parse(input.source(span)) : undefined);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  throw new MessageError(`${[key, ...path].join(".")}: ${message}`);
}

/** Airbyte's messages, as a source for the load loop. Its position is the number of states read. */
export class MessageSource implements Source<Run[], number> {
  /** The last status of each stream that has had one, by `streamId`. */
  readonly statuses = new Map<string, string>();
  hasSourceFailed = false;
  private readonly envelope: Envelope;
  private lineNumber = 0;

  constructor(
    readonly chunks: AsyncIterable<Run[]>,
    private readonly writers: readonly RecordWriter[],
    private readonly checkpoints: Checkpoints,
    private readonly rowsMax: number,
  ) {
    this.envelope = new Envelope(writers);
  }

  *encode(runs: Run[]): Iterable<number> {
    for (const { lines, encoded } of runs) {
      const input = new JsonInput(lines, true);
      let position = 0;
      if (encoded) {
        for (const [place, count] of encoded.keyless.entries()) this.writers[place].encoder.keyless += count;
        for (let line = 0; line < encoded.streams.length; ) {
          try {
            line = this.adoptLines(input, encoded, line);
          } finally {
            yield this.checkpoints.readCount;
          }
        }
        position = encoded.starts[encoded.streams.length];
      }
      const isText = isUtf8(lines.subarray(position));
      while (position < lines.length) {
        try {
          position = this.readLines(input, position, isText);
        } finally {
          yield this.checkpoints.readCount;
        }
      }
    }
  }

  /** Takes over a thread's lines up to their end, or until a table is full. Returns the first that it did not take. */
  private adoptLines(input: JsonInput, encoded: Encoded, first: number): number {
    const { streams, starts } = encoded;
    let line = first;
    while (line < streams.length) {
      const place = streams[line];
      if (place === NO_STREAM) {
        this.readLine(input, starts[line++], true);
        continue;
      }
      const writer = this.writers[place];
      const from = line;
      const end = Math.min(streams.length, from + this.rowsMax - writer.rows.rowCount);
      do line++;
      while (line < end && streams[line] === place);
      writer.adopt(encoded, from, line);
      this.lineNumber += line - from;
      if (writer.rows.rowCount >= this.rowsMax) break;
    }
    return line;
  }

  /** Reads up to the end of the input, or until a table is full. Returns where it stopped. */
  private readLines(input: JsonInput, from: number, isText: boolean): number {
    let start = from;
    do start = this.readLine(input, start, isText) + 1;
    while (start < input.end && (this.envelope.previous?.rows.rowCount ?? 0) < this.rowsMax);
    return start;
  }

  /** Returns the line's end. */
  private readLine(input: JsonInput, start: number, isText: boolean): number {
    const { envelope } = this;
    const { bytes } = input;
    this.lineNumber++;
    try {
      // Only a line that spans reads can be too long, and such a line comes in a run of its own.
      if (input.end > LINE_BYTES_MAX + 1) throw new MessageError(`it is longer than ${LINE_BYTES_MAX / 2 ** 20} MiB`);
      if (!isText && !isUtf8(bytes.subarray(start, bytes.indexOf(Char.Newline, start))))
        throw new MessageError("it is not UTF-8 text");
      const end = envelope.read(input, start);
      if (envelope.lastType === MessageType.State) this.readState(input);
      else if (envelope.lastType === MessageType.Trace) this.readTrace(input);
      return end;
    } catch (error) {
      throw this.placed(error, start);
    }
  }

  private placed(error: unknown, lineStart: number): unknown {
    const line = `Line ${this.lineNumber} of the input`;
    if (error instanceof JsonSyntaxError)
      return new Error(`${line} is not valid JSON at byte ${error.position - lineStart + 1}: ${error.message}.`);
    return error instanceof MessageError ? new Error(`${line} cannot be loaded: ${error.message}.`) : error;
  }

  private readState(input: JsonInput): void {
    const { type, stream } = parsePart(stateSchema, input, this.envelope.state, "state");
    if (type === "STREAM" && !stream) throw new MessageError("state.stream is missing");
    this.checkpoints.add(input, this.envelope.state, type === "STREAM" ? stream?.stream_descriptor : undefined);
  }

  private readTrace(input: JsonInput): void {
    const { type, stream_status } = parsePart(traceSchema, input, this.envelope.trace, "trace");
    if (type === "ERROR" || stream_status?.status === "INCOMPLETE") this.hasSourceFailed = true;
    if (stream_status) this.statuses.set(streamId(stream_status.stream_descriptor), stream_status.status);
  }
}
