import { createHash } from "node:crypto";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { JsonInput, Kind, Span } from "../../../connector/engine/records/json-input.ts";
import { ObjectScanner } from "../../../connector/engine/records/object-scanner.ts";
import type { Stream, WriterSchema } from "../stream.ts";
import { shapeOfConnectSchema } from "./json-schemas.ts";
import { type Shape, writeShaped } from "./json-shapes.ts";
import { logPosition, POSITION_FIELDS, POSITION_TYPE, type PositionFields } from "./log-position.ts";
import { isFramed, type ReadMessage } from "./message-readers.ts";
import type { Numbering } from "./numbering.ts";
import type { Placed, Snapshots } from "./snapshots.ts";
import { timestamp } from "./times.ts";
import { DecodeError } from "./wire.ts";

const [OP, POSITION, DELETED_AT] = ["_cdc_op", "_cdc_position", "_cdc_deleted_at"];
const MILLISECONDS = timestamp(3, true);
const SCHEMAS_KEPT_MAX = 100;

/** What Debezium puts for a large value that an update has left alone: as text, as bytes, as numbers and as a UUID. */
const UNAVAILABLE = "__debezium_unavailable_value";
const PLACEHOLDERS = new RegExp(
  [
    `"${UNAVAILABLE}\\\\?"`,
    Buffer.from(UNAVAILABLE).toString("base64"),
    Buffer.from(UNAVAILABLE).toString("hex"),
    [...Buffer.from(UNAVAILABLE)].join(", ?"),
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
  ].join("|"),
);

/** The tombstone that follows a delete has no position, and is not needed. */
export function debeziumStream(stream: Stream): Stream {
  const fields = { ...stream.fields, [OP]: "String", [POSITION]: POSITION_TYPE, [DELETED_AT]: MILLISECONDS.type };
  if (stream.mode !== "dedupe") return { ...stream, fields };
  return { ...stream, fields, version: stream.cursor ? stream.version : [POSITION], deletedField: DELETED_AT };
}

export const goesByPosition = (stream: Stream) => debeziumStream(stream).version.includes(POSITION);

/** The spans of an envelope that lies at `path`. */
function envelopeAt(scanner: ObjectScanner, ...path: string[]) {
  const span = (...rest: string[]) => scanner.field([...path, ...rest]);
  return {
    ...{ op: span("op"), before: span("before"), after: span("after") },
    times: [span("source", "ts_ms"), span("ts_ms")],
    source: POSITION_FIELDS.map((name) => ({ name, span: span("source", name) })),
  };
}

type Envelope = ReturnType<typeof envelopeAt>;

export type ReadPlaced = (...args: [...Parameters<ReadMessage>, Placed]) => ReturnType<ReadMessage>;

/** Turns change events into rows, each with its operation, its position and, for a delete, its time. */
export class Debezium {
  private readonly scanner = new ObjectScanner();
  private readonly schema = this.scanner.field(["schema"]);
  private readonly plain = envelopeAt(this.scanner);
  private readonly wrapped = envelopeAt(this.scanner, "payload");
  private readonly json = new ByteWriter();
  private jsonInput = new JsonInput(this.json.bytes);
  private readonly rowWriters = new WeakMap<WriterSchema, WriterSchema>();
  private readonly connectSchemas = new Map<string, WriterSchema & Shape>();
  private readonly needsPosition: boolean;

  /** Without `readEnvelope`, messages are JSON. */
  constructor(
    private readonly readEnvelope: ReadMessage | undefined,
    stream: Stream,
    private readonly isJoined: boolean,
    private readonly snapshots: Snapshots,
    private readonly numbering: Numbering,
  ) {
    this.needsPosition = !isJoined && goesByPosition(stream);
  }

  readonly read: ReadPlaced = (input, start, end, out, event) => {
    const { json, readEnvelope } = this;
    if (!readEnvelope) {
      if (isFramed(input, start, end)) throw new DecodeError("it begins with a schema id: set `registry`");
      return this.unwrap(input, start, end, out, event);
    }
    json.length = 0;
    const writer = readEnvelope(input, start, end, json);
    if (this.jsonInput.bytes !== json.bytes) this.jsonInput = new JsonInput(json.bytes);
    this.unwrap(this.jsonInput, 0, json.length, out, event);
    return writer && this.rowWriterOf(writer);
  };

  private rowWriterOf(envelope: WriterSchema): WriterSchema {
    const row = this.rowWriters.get(envelope) ?? { id: envelope.id, fields: envelope.fields?.get("after")?.fields };
    this.rowWriters.set(envelope, row);
    return row;
  }

  /** The row's part of the schema that the JSON converter sends with each message. */
  private connectSchemaOf(text: string): WriterSchema & Shape {
    let row = this.connectSchemas.get(text);
    if (!row) {
      const id = `connect@${createHash("sha256").update(text).digest("hex").slice(0, 8)}`;
      row = { ...shapeOfConnectSchema(JSON.parse(text)).fields?.get("after"), id };
      if (this.connectSchemas.size >= SCHEMAS_KEPT_MAX) this.connectSchemas.clear();
      this.connectSchemas.set(text, row);
    }
    return row;
  }

  private scan(input: JsonInput, start: number, end: number): Envelope {
    const { scanner, plain, wrapped } = this;
    input.end = end;
    const first = input.skipSpace(start);
    scanner.clear();
    input.finish(input.at(first) === Char.OpenBrace ? scanner.scan(input, first, 0) : input.scan(first, new Span(), 0));
    const envelope = plain.op.kind === Kind.String ? plain : wrapped;
    if (envelope.op.kind !== Kind.String) throw new DecodeError("it is not a Debezium change event, as it has no op");
    return envelope;
  }

  private rowOf(input: JsonInput, op: string, { before, after }: Envelope): Span {
    if (op === "t")
      throw new DecodeError(
        "its table was truncated at the source, and the rows from before that are still stored here",
      );
    if (!["c", "r", "u", "d"].includes(op)) throw new DecodeError("it is a Debezium event that changes no row");
    if (op === "d" && this.isJoined) throw new DecodeError("it is a delete, and a join passes on no deletes");
    const row = op === "d" ? before : after;
    if (row.kind !== Kind.Object) throw new DecodeError(`it has no row in ${op === "d" ? "before" : "after"}`);
    if (op !== "d" && PLACEHOLDERS.test(input.source(row)))
      throw new DecodeError(
        "it lacks a large value that did not change (TOAST): set REPLICA IDENTITY FULL on the table, and snapshot the row again",
      );
    return row;
  }

  private positionOf(input: JsonInput, op: string, { source }: Envelope, event: Placed): bigint | undefined {
    const fields: PositionFields = {};
    for (const { name, span } of source) if (span.kind > Kind.Null) fields[name] = input.text(span);
    const position = logPosition(fields, op === "r", this.snapshots, event);
    if (position === undefined && this.needsPosition)
      throw new DecodeError(
        "it has no log position that Weir knows: give the destination a `cursor`, such as _kafka.offset",
      );
    if (position === undefined) return undefined;
    if (this.needsPosition) this.numbering.watch(position, fields, op === "r", event);
    return this.numbering.rank(position, fields);
  }

  private unwrap(
    input: JsonInput,
    start: number,
    end: number,
    out: ByteWriter,
    event: Placed,
  ): WriterSchema | undefined {
    const envelope = this.scan(input, start, end);
    const op = input.text(envelope.op);
    const row = this.rowOf(input, op, envelope);
    const position = this.positionOf(input, op, envelope, event);
    const hasSchema = envelope === this.wrapped && this.schema.kind === Kind.Object;
    const schema = hasSchema ? this.connectSchemaOf(input.source(this.schema)) : undefined;
    const isEmpty = input.skipSpace(row.start + 1) === row.end - 1;
    writeShaped(schema, input, row, out);
    // The row's closing brace makes way for more members.
    out.length--;
    out.text(`${isEmpty ? "" : ","}"${OP}":"${op}","${POSITION}":${position ?? null}`);
    if (op === "d") {
      const timesMs = envelope.times.map((span) => (span.kind === Kind.Number ? Number(input.source(span)) : 0));
      MILLISECONDS.write(
        timesMs.find((timeMs) => Number.isSafeInteger(timeMs) && timeMs > 0) ?? 0,
        out.text(`,"${DELETED_AT}":`),
      );
    }
    out.byte(Char.CloseBrace);
    return schema;
  }
}
