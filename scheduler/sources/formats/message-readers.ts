import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { JsonInput } from "../../../connector/engine/records/json-input.ts";
import type { FormatConfig } from "../../../spec/formats.ts";
import type { WriterSchema } from "../stream.ts";
import { SchemaError } from "./codec.ts";
import type { Registry } from "./registry.ts";
import { compileSchema, type Schema, type Writer } from "./schema.ts";
import { DecodeError, Wire } from "./wire.ts";

/** Writes a message as JSON, and returns its schema if it has one. */
export type ReadMessage = (input: JsonInput, start: number, end: number, out: ByteWriter) => WriterSchema | undefined;

/** Confluent's framing is a zero, and then the schema's id in four bytes. */
const HEADER_BYTES = 5;
/** A schema that is missing may be on its way from another registry. */
const ABSENCE_MS = 10_000;

export const isFramed = ({ view }: JsonInput, start: number, end: number) =>
  end - start >= HEADER_BYTES && view.getUint8(start) === 0;

export const schemaIdAt = ({ view }: JsonInput, start: number) => view.getInt32(start + 1);

const wire = new Wire();

function transcode(schema: Schema, hasFrame: boolean, input: JsonInput, start: number, end: number, out: ByteWriter) {
  wire.open(input, hasFrame ? start + HEADER_BYTES : start, end, out);
  const writer = hasFrame ? schema.framed(wire) : schema.bare(wire);
  writer.transcode(wire, out);
  return writer;
}

const NO_FRAME = "it does not begin with a schema id";

export function fileReader(schema: Schema, { format, framing }: FormatConfig): ReadMessage {
  /** Only Avro can begin with a zero of its own, so it is tried both ways. */
  function readEitherWay(input: JsonInput, start: number, end: number, out: ByteWriter): Writer {
    const outStart = out.length;
    const fits = (hasFrame: boolean) => {
      try {
        return Boolean(transcode(schema, hasFrame, input, start, end, out));
      } catch (error) {
        if (error instanceof DecodeError) return false;
        throw error;
      } finally {
        out.length = outStart;
      }
    };
    const isBare = fits(false);
    if (isBare && fits(true))
      throw new DecodeError("it can be read with and without a schema id: set `framing` to confluent or none");
    return transcode(schema, !isBare, input, start, end, out);
  }
  return (input, start, end, out) => {
    const hasFrame = framing !== "none" && isFramed(input, start, end);
    if (framing === "confluent" && !hasFrame) throw new DecodeError(NO_FRAME);
    if (hasFrame && !framing && format === "avro") return readEitherWay(input, start, end, out);
    return transcode(schema, hasFrame, input, start, end, out);
  };
}

/** Reading stops for the schema to be fetched. */
export class SchemaWanted {
  constructor(readonly id: number) {}
}

/** Reads framed messages by the schemas that it has fetched. */
export class RegistryReader {
  /** The ids that the registry lacked, of the messages read since this was cleared. */
  readonly lackedIds = new Set<number>();
  /** For a batch that is made again: the ids that the registry lacked the first time, which stay so. */
  pinnedIds: readonly number[] | undefined;
  /** A schema that cannot be used is kept as the reason. */
  private readonly schemas = new Map<number, Schema | string>();
  private readonly absentIds = new Set<number>();
  private absentSinceMs = 0;

  /** With a `format`, a schema of another is refused. */
  constructor(
    private readonly registry: Registry,
    private readonly format?: FormatConfig["format"],
  ) {}

  readonly read: ReadMessage = (input, start, end, out) => {
    if (!isFramed(input, start, end)) throw new DecodeError(NO_FRAME);
    const id = schemaIdAt(input, start);
    const schema = this.pinnedIds?.includes(id) ? undefined : this.schemas.get(id);
    if (typeof schema === "object") return transcode(schema, true, input, start, end, out);
    if (schema) throw new DecodeError(schema);
    if (!this.absentIds.has(id) && !this.pinnedIds?.includes(id)) throw new SchemaWanted(id);
    this.lackedIds.add(id);
    throw new DecodeError(`the registry does not have its schema [id ${id}]`);
  };

  /** Call it before each chunk. */
  begin(pinnedIds?: readonly number[]): void {
    this.pinnedIds = pinnedIds;
    this.lackedIds.clear();
    if (Date.now() - this.absentSinceMs < ABSENCE_MS) return;
    this.absentIds.clear();
    this.absentSinceMs = Date.now();
  }

  async fetch(id: number): Promise<void> {
    const text = id > 0 ? await this.registry.schemaOf(id) : undefined;
    if (!text) this.absentIds.add(id);
    else if (text.format !== (this.format ?? text.format))
      this.schemas.set(id, `its schema is ${text.format}, but \`format\` is ${this.format} [id ${id}]`);
    else {
      const schema = await compileSchema(String(id), text).catch((error) => {
        if (error instanceof SchemaError) return `its schema cannot be read [id ${id}: ${error.message}]`;
        throw error;
      });
      this.schemas.set(id, schema);
    }
  }
}
