import { isUtf8 } from "node:buffer";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { JsonInput, JsonSyntaxError } from "../../../connector/engine/records/json-input.ts";
import type { FormatConfig, SchemaFormat } from "../../../spec/formats.ts";
import type { Chunk, Remark, SourceOptions } from "../source.ts";
import type { Stream, WriterSchema } from "../stream.ts";
import { Debezium, debeziumStream, goesByPosition, type ReadPlaced } from "./debezium.ts";
import { fileReader, isFramed, type ReadMessage, RegistryReader, SchemaWanted } from "./message-readers.ts";
import { Numbering } from "./numbering.ts";
import { Registry } from "./registry.ts";
import { loadSchemaFile, type SchemaTexts } from "./schema-file.ts";
import { Snapshots } from "./snapshots.ts";
import { DecodeError } from "./wire.ts";

function faultOf(error: unknown): string {
  if (error instanceof DecodeError) return error.message;
  if (error instanceof JsonSyntaxError) return `it is not valid JSON [${error.message}]`;
  throw error;
}

/** A chunk's messages as JSON, as far as they have been read. */
class Decoding {
  private readonly starts: Int32Array;
  private readonly ends: Int32Array;
  private readonly writers: (WriterSchema | undefined)[] = [];
  private readonly faults: Map<number, string>;
  private next = 0;

  constructor(
    private readonly chunk: Chunk,
    readonly out: ByteWriter,
  ) {
    this.starts = new Int32Array(chunk.count);
    this.ends = new Int32Array(chunk.count);
    this.faults = new Map(chunk.faults);
  }

  place(): string {
    return this.chunk.placeOf(this.next);
  }

  /** To the chunk's end, or to a message whose schema is not at hand. */
  advance(read: ReadPlaced): SchemaWanted | undefined {
    const { chunk, out, starts, ends, writers, faults } = this;
    for (let index = this.next; index < chunk.count; index++) {
      this.next = index;
      const start = out.length;
      const isTombstone = chunk.ends[index] < 0;
      let writer: WriterSchema | undefined;
      try {
        if (!isTombstone && !chunk.faults?.has(index))
          writer = read(chunk.inputs[index], chunk.starts[index], chunk.ends[index], out, this);
      } catch (error) {
        out.length = start;
        if (error instanceof SchemaWanted) return error;
        faults.set(index, faultOf(error));
      }
      writers.push(writer);
      starts[index] = start;
      ends[index] = isTombstone ? -1 : out.length;
    }
    return undefined;
  }

  result(): Partial<Chunk> {
    const { chunk, starts, ends, writers, faults } = this;
    const bytes = this.out.written();
    return {
      ...{ starts, ends, writers, faults: faults.size > 0 ? faults : undefined, isText: isUtf8(bytes) },
      inputs: Array(chunk.count).fill(new JsonInput(bytes)),
      originals: { inputs: chunk.inputs, starts: chunk.starts, ends: chunk.ends },
    };
  }
}

/** Makes JSON of a topic's messages, where they are anything else or come in an envelope. */
export class Decoder {
  readonly snapshots = new Snapshots();
  readonly numbering: Numbering;
  /** Whether rows win by their positions in a database's log. */
  readonly watchesLog: boolean;
  private readonly registry: Registry | undefined;
  private readonly values: RegistryReader | undefined;
  private readonly keys: RegistryReader | undefined;
  private opening: Promise<ReadPlaced> | undefined;
  private bytesPerMessage = 256;

  constructor(
    private readonly config: FormatConfig & { log_restarts?: number[] },
    private readonly stream: Stream,
    private readonly isJoined: boolean,
    options: SourceOptions,
    private readonly keptSchema?: SchemaTexts,
  ) {
    this.numbering = new Numbering(config.log_restarts);
    this.watchesLog = Boolean(config.unwrap) && !isJoined && goesByPosition(stream);
    this.registry = config.registry && new Registry(config.registry, options);
    this.values = this.registry && new RegistryReader(this.registry, config.format);
    const deletesByKey = stream.mode === "dedupe" && !config.unwrap;
    this.keys = this.registry && deletesByKey ? new RegistryReader(this.registry) : undefined;
  }

  private async open(): Promise<ReadPlaced> {
    const { config } = this;
    const { schema_file, format, message, unwrap } = config;
    const read = schema_file
      ? fileReader((await loadSchemaFile(schema_file, format as SchemaFormat, message, this.keptSchema)).schema, config)
      : this.values?.read;
    return unwrap
      ? new Debezium(read, this.stream, this.isJoined, this.snapshots, this.numbering).read
      : (read as ReadMessage);
  }

  private get reader(): Promise<ReadPlaced> {
    this.opening ??= this.open();
    return this.opening;
  }

  async discover(): Promise<Stream> {
    await this.reader;
    return this.config.unwrap ? debeziumStream(this.stream) : { ...this.stream, hasTombstones: true };
  }

  /** Puts JSON in place of the chunk's messages. Returns the ids that the registry lacked, which `lackedIds` can repeat. */
  async decode(chunk: Chunk, lackedIds?: readonly number[]): Promise<number[]> {
    const { values } = this;
    const read = await this.reader;
    const decoding = new Decoding(chunk, new ByteWriter(Math.ceil(chunk.count * this.bytesPerMessage * 1.1) + 1024));
    values?.begin(lackedIds);
    for (let wanted = decoding.advance(read); wanted; wanted = decoding.advance(read)) await values?.fetch(wanted.id);
    if (chunk.count > 0) this.bytesPerMessage = Math.min(4096, decoding.out.length / chunk.count);
    Object.assign(chunk, decoding.result());
    return [...(values?.lackedIds ?? [])];
  }

  get readsKeys(): boolean {
    return this.keys !== undefined;
  }

  /** A tombstone's key as JSON, if it has a schema id. The ids that the registry lacks are as for `decode`. */
  async decodeKey(
    bytes: Buffer,
    lackedIds?: readonly number[],
  ): Promise<{ json?: Buffer; fault?: string; lacked?: number[] }> {
    const { keys } = this;
    const input = new JsonInput(bytes);
    if (!keys || !isFramed(input, 0, bytes.length)) return {};
    for (keys.begin(lackedIds); ; ) {
      const out = new ByteWriter(64);
      try {
        keys.read(input, 0, bytes.length, out);
        return { json: out.written() };
      } catch (error) {
        if (!(error instanceof SchemaWanted))
          return { fault: `it is a tombstone, and as for its key, ${faultOf(error)}`, lacked: [...keys.lackedIds] };
        await keys.fetch(error.id);
      }
    }
  }

  async check(topic: string): Promise<Remark[]> {
    return this.registry ? [await this.registry.check(topic)] : [];
  }

  close(): void {
    this.registry?.close();
  }
}
