import type { Knex } from "knex";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import type { TableName } from "../../connector/engine/clickhouse/sql.ts";
import type { ClaimBudget } from "../../connector/engine/dedup/budget.ts";
import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import type { JsonInput, Span } from "../../connector/engine/records/json-input.ts";
import type { Counts } from "../counts.ts";
import type { StatePurpose } from "../load/state-tables.ts";
import type { Log } from "../log.ts";
import type { Share } from "../replicas/share.ts";
import type { StrayError } from "../replicas/split.ts";
import type { DeadLetter } from "../store/dead-letters.ts";
import type { Inbox } from "../store/inbox.ts";
import type { KeptChunk } from "./kept-chunk.ts";
import type { Arrivals } from "./push/arrivals.ts";
import type { Stream, WriterSchema } from "./stream.ts";

/** The names under which fields and columns refer to what a source says of a record. */
export const isMetaField = (field: string) => /^_(kafka|file|airbyte|push)\./.test(field);

/** Records of one stream, as JSON bytes. Record i lies in `inputs[i]`, from `starts[i]` to `ends[i]`. */
export interface Chunk {
  readonly stream: string;
  readonly count: number;
  readonly inputs: readonly JsonInput[];
  readonly starts: Int32Array;
  /** Negative for a tombstone. */
  readonly ends: Int32Array;
  /** When each record came to the source. */
  readonly timesMs: Float64Array;
  /** Whether all of them are known to be UTF-8. */
  readonly isText?: boolean;
  /** Whether they lie in order in one input, with one time and no meta. */
  readonly isBare?: boolean;
  /** By index, why some could not be made JSON. Their bytes are as they were read. */
  readonly faults?: ReadonlyMap<number, string>;
  /** The messages as they came, if the records were decoded from them. Dead letters and the spool keep these. */
  readonly originals?: Pick<Chunk, "inputs" | "starts" | "ends">;
  readonly writers?: readonly (WriterSchema | undefined)[];
  /** Where a record came from, for people. */
  placeOf(index: number): string;
  /** Writes what the source says of a record, as a JSON object: all of it, or the members named. */
  writeMeta(index: number, out: ByteWriter, names?: ReadonlySet<string>): void;
  /** In a topic that replicas split, each record has to pass this before it is loaded. `key` is as its window reads it. */
  readonly findStray?: (index: number, input: JsonInput, key: readonly Span[]) => StrayError | undefined;
  /** Absent for records that no source is moved by. */
  readonly origin?: Origin;
  /** Whether a join has made its records, of others that a tally counts as read. */
  readonly isJoined?: boolean;
  /** Whether its source has fallen quiet after a large burst, with nothing left to read. It has no records. */
  readonly isLull?: boolean;
  /** Only on a chunk with no records. */
  readonly tally?: Tally;
}

/** What became of the records that a join has read. It is committed with the batch that takes it. */
export interface Tally {
  counts: Counts;
  deadLetters: DeadLetter[];
  replayedIds: number[];
  /** Makes it and the chunks that follow it durable, for a batch that ends in them. The tallies before it need no call. */
  store?(): Promise<void> | undefined;
}

export interface Origin {
  readonly source: string;
  /** The source's position once the records before `index` are stored. */
  positionAt(index: number): unknown;
  /** Whether it does no harm to load these records twice, so that a crash need not keep them. */
  readonly isVolatile?: boolean;
  /** What `replay` needs to give these records again. Absent if it cannot, and they must be spooled. */
  rangeOf?(from: number, to: number): unknown;
}

/** Keeps one secret of a source's between runs. */
export interface Vault {
  read(): Promise<string | undefined>;
  write(secret: string): Promise<void>;
}

export interface Remark {
  level: "ok" | "warning" | "error";
  message: string;
}

/** Where a source keeps state in ClickHouse. */
export interface StateHome {
  server: ClickHouse;
  generation: string;
  tableFor(purpose: StatePurpose): TableName;
  /** Higher than any that the pipeline has had, in any process. */
  nextAttempt(): number;
  budget: ClaimBudget;
}

/** Where the events that are pushed to a saved pipeline wait. */
export interface QueueAccess {
  db: Knex;
  pipeline: string;
  arrivals: Arrivals;
}

export interface SourceOptions {
  log: Log;
  /** How long to keep trying a source that does not answer. */
  graceMs: number;
  /** Absent where nothing is loaded. */
  inbox?: Inbox;
  queues?: QueueAccess;
  home?(): Promise<StateHome>;
  vault?: Vault;
  share?: Share;
  /** What all replicas have committed of a topic. */
  commonOffsets?(source: string): Promise<number[] | undefined>;
  onRetry?(): void;
  /** The source is at work, though it has nothing to give yet. */
  onAlive?(): void;
}

export interface Reading {
  /** Stop at the source's present end. */
  isBounded: boolean;
  /** Or else at these offsets, by source. */
  until?: ReadonlyMap<string, number[]>;
  /** The ids of the streams to read. */
  streams: ReadonlySet<string>;
  /** It is one side of a join. */
  isJoined?: boolean;
}

/** `available` skips only what the source has lost. */
export type SeekTarget =
  | { to: "earliest" | "latest" | "available" }
  | { to: "time"; timeMs: number }
  | { to: "offsets"; offsets: Record<number, number> };

/** Positions and ranges are JSON, in a form that only their source knows. */
export interface Source {
  /** Call it before `read` or `check`. */
  discover(): Promise<Stream[]>;
  /** A chunk may be empty, and only move the position. */
  read(from: unknown, reading: Reading): AsyncIterable<Chunk>;
  /** The same records in the same order, or a `SourceGapError`. */
  replay?(ranges: unknown[], from: unknown): AsyncIterable<Chunk>;
  /** Those of them that it still has. `to` is the position after them. */
  salvage?(ranges: unknown[], from: unknown, to: unknown): AsyncIterable<Chunk>;
  /** Makes JSON, in place, of messages that were kept as they came. */
  decode?(chunk: KeptChunk, position: unknown): Promise<void>;
  /** For a join: takes in dead letters of its sides. */
  rejoin?(from: unknown, letters: AsyncIterable<KeptChunk>): AsyncIterable<Chunk>;
  /** Hears of each committed position. */
  acknowledge?(position: unknown): Promise<void>;
  /** How many records lie past `position`, as of the last read. */
  knownLag?(position: unknown): number | undefined;
  /** The same, asked afresh. */
  lag?(position: unknown): Promise<number>;
  /** Whether no record past `position` can have a time before now. Only a source that sets the times itself can tell. */
  isAtPresent?(position: unknown): Promise<boolean>;
  /** How many keys a join's windows hold in memory. */
  readonly windowKeys?: number;
  /** A join moves only `side`, if one is named. */
  seek(from: unknown, target: SeekTarget, side?: string): Promise<unknown>;
  /** Tries the connection, and says what it found. */
  check(position: unknown): Promise<Remark[]>;
  close?(): Promise<void>;
}
