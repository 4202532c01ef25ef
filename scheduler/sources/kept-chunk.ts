import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { JsonInput } from "../../connector/engine/records/json-input.ts";
import type { Chunk } from "./source.ts";

/** When a record was first read: its batch's time, and its number in the batch. */
export interface Arrival {
  readMs: number;
  ordinal: number;
}

/** A record apart from its source: a dead letter, or one in the spool. */
export interface KeptRecord extends Arrival {
  stream: string;
  position: string;
  /** Null for a tombstone. */
  bytes: Buffer | null;
  meta: Buffer;
  timeMs: number;
  /** Only in the spool: why it could not be decoded. A batch that is made again must not fare better. */
  fault?: string;
}

/** The records of one stream. */
export class KeptChunk implements Chunk {
  readonly stream: string;
  readonly count: number;
  readonly inputs: JsonInput[];
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly timesMs: Float64Array;
  readonly faults: ReadonlyMap<number, string>;

  /** `ids` are those of dead letters, which leave the store as their batch commits. */
  constructor(
    readonly records: KeptRecord[],
    readonly ids: number[] = [],
  ) {
    this.stream = records[0].stream;
    this.count = records.length;
    this.inputs = records.map(({ bytes }) => new JsonInput(bytes ?? Buffer.alloc(0)));
    this.starts = new Int32Array(this.count);
    this.ends = Int32Array.from(records, ({ bytes }) => bytes?.length ?? -1);
    this.timesMs = Float64Array.from(records, ({ timeMs }) => timeMs);
    this.faults = new Map(records.flatMap(({ fault }, index) => (fault ? [[index, fault]] : [])));
  }

  placeOf(index: number): string {
    return this.records[index].position;
  }

  writeMeta(index: number, out: ByteWriter): void {
    out.copyBytes(this.records[index].meta);
  }
}

/** Splits where the stream changes. */
export function runsOfOneStream<Record extends KeptRecord>(records: Record[]): Record[][] {
  const runs: Record[][] = [];
  for (const record of records) {
    const last = runs.at(-1);
    if (last?.[0].stream === record.stream) last.push(record);
    else runs.push([record]);
  }
  return runs;
}

const metaBytes = new ByteWriter();

export const bytesAt = ({ inputs, starts, ends }: NonNullable<Chunk["originals"]>, index: number) =>
  ends[index] < 0 ? null : inputs[index].bytes.subarray(starts[index], ends[index]);

/** Its bytes are still those of the chunk. A record that was kept before keeps its first arrival. */
export function keepRecord(chunk: Chunk, index: number, arrival: Arrival): KeptRecord {
  if (chunk instanceof KeptChunk) return chunk.records[index];
  metaBytes.length = 0;
  chunk.writeMeta(index, metaBytes);
  return {
    stream: chunk.stream,
    position: chunk.placeOf(index),
    bytes: bytesAt(chunk.originals ?? chunk, index),
    meta: Buffer.from(metaBytes.written()),
    timeMs: chunk.timesMs[index],
    readMs: arrival.readMs,
    ordinal: arrival.ordinal,
  };
}
