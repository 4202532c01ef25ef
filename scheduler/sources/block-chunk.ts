import { isUtf8 } from "node:buffer";
import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { JsonInput } from "../../connector/engine/records/json-input.ts";
import type { Chunk, Origin } from "./source.ts";

/** Records that lie in one buffer. */
export interface Block {
  bytes: Buffer;
  starts: number[];
  ends: number[];
  faults?: ReadonlyMap<number, string>;
}

export const NO_RECORDS: Block = { bytes: Buffer.alloc(0), starts: [], ends: [] };

export interface BlockFacts {
  stream: string;
  /** For all of the records, or for each. */
  timeMs: number | number[];
  origin: Origin;
  placeOf(index: number): string;
  /** It may leave out members that `names` lacks. */
  metaOf?(index: number, names?: ReadonlySet<string>): object;
}

export class BlockChunk implements Chunk {
  readonly stream: string;
  readonly count: number;
  readonly inputs: JsonInput[];
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly timesMs: Float64Array;
  readonly faults: Block["faults"];
  readonly isText: boolean;
  readonly isBare: boolean;
  readonly origin: Origin;

  constructor(
    { bytes, starts, ends, faults }: Omit<Block, "starts" | "ends"> & Record<"starts" | "ends", number[] | Int32Array>,
    private readonly facts: BlockFacts,
  ) {
    const { timeMs } = facts;
    this.stream = facts.stream;
    this.count = starts.length;
    this.inputs = Array(this.count).fill(new JsonInput(bytes));
    this.starts = new Int32Array(starts);
    this.ends = new Int32Array(ends);
    this.timesMs = typeof timeMs === "number" ? new Float64Array(this.count).fill(timeMs) : new Float64Array(timeMs);
    this.faults = faults;
    this.isText = isUtf8(bytes.subarray(0, ends.at(-1) ?? 0));
    this.isBare = typeof timeMs === "number" && !facts.metaOf && !faults;
    this.origin = facts.origin;
  }

  placeOf(index: number): string {
    return this.facts.placeOf(index);
  }

  writeMeta(index: number, out: ByteWriter, names?: ReadonlySet<string>): void {
    out.text(JSON.stringify(this.facts.metaOf?.(index, names) ?? {}));
  }
}

/** A chunk with no records, which only moves its source's position. */
export const positionChunk = (source: string, positionAt: () => unknown) =>
  new BlockChunk(NO_RECORDS, {
    stream: "",
    timeMs: 0,
    origin: { source, positionAt, isVolatile: true },
    placeOf: () => "",
  });
