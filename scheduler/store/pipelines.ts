import { randomUUID } from "node:crypto";
import type { Knex } from "knex";
import { ConfigError } from "../../spec/parse.ts";
import type { Schedule } from "../../spec/schedule.ts";
import type { Counts } from "../counts.ts";
import { ConflictError, type PauseCause } from "../errors.ts";
import type { Share } from "../replicas/share.ts";
import type { Stream } from "../sources/stream.ts";

/** Which of a window's stored keys have expired. */
export interface Expiry {
  /** Keys from before this time are gone, if a batch before `beforeBatch` stored them. */
  floorMs: number;
  beforeBatch: number;
  /** The last look at the watermark. Keys go only once two looks agree. `ends` are a split topic's offsets. */
  look: { atMs: number; watermarkMs: number; batch: number; ends?: number[] };
}

/** All that the committed batches have decided. */
export interface Progress {
  /** Names the pipeline's window tables. A reset renews it. */
  generation: string;
  /** With that, names the tables that a replica has to itself. It is new each time that the records are dealt anew. */
  dealing?: string;
  /** Absent while one replica has all the records. */
  share?: Share;
  /** The id of the data directory whose embedded ClickHouse has its rows. */
  home?: string;
  batch: number;
  /** Later row ids have later times, whatever the clock of the worker that makes them. */
  idMs: number;
  /** The last version of the pipeline that all of its tables were brought in step with. */
  version?: number;
  /** By source. */
  positions: Record<string, unknown>;
  /** By stream. */
  expiries: Record<string, Expiry>;
}

export const positionIn = ({ positions }: Pick<Progress, "positions">, source: string) =>
  Object.hasOwn(positions, source) ? positions[source] : undefined;

/** All that decides the rows of the batch in flight. */
export interface Intent {
  batch: number;
  version: number;
  uuid: string;
  /** Present once `seek` has tried to salvage it. Rows may have landed under any of these. */
  formerUuids?: string[];
  timeMs: number;
  /** The streams that have records in it. With none, its sources will give those again, and it is given up after a crash. */
  streams: Stream[];
  /** In the order in which they were read. Empty if the records are in the spool. */
  ranges: { source: string; range: unknown }[];
  digest: number;
  positions: Progress["positions"];
  replayedIds: number[];
  /** By stream: how far a table that Weir did not make had come before the batch. */
  marks: Record<string, Record<string, number>>;
  /** By stream: the rows that the server refuses, each with the reason. */
  refused: Record<string, [number, string][]>;
}

export interface Owner {
  id: string;
  host: string;
  pid: number;
  /** A worker that is stopping takes no more work. */
  isLeaving?: boolean;
  /** A worker's data directory, once a pipeline has loaded into its ClickHouse. */
  home?: string;
}

export interface Activity {
  atMs: number;
  recordsPerSecond: number;
  windowKeys?: number;
}

export interface Pause {
  by: PauseCause;
  reason: string;
}

export interface PipelineRow {
  id: string;
  name: string;
  version: number;
  is_served: boolean;
  schedule: Schedule | null;
  /** The next time that its schedule calls for. It moves on only when a run for it has ended. */
  due_at: Date | null;
  retry_at: Date | null;
  is_sync_asked: boolean;
  /** How many runs in a row have failed. */
  failures: number;
  /** The store's clock, which all workers share. */
  now: Date;
  pause: Pause | null;
  tolerates_failures: boolean;
  owner: Owner | null;
  is_leased: boolean;
  progress: Progress;
  pending: Intent | null;
  counts: Partial<Counts>;
  activity: Activity | null;
  lag: number | null;
  /** Since when it has had work, and got none of it done. */
  waiting_since: Date | null;
  letters_kept: number;
  last_error: { message: string; at: string } | null;
}

export class NotFoundError extends ConfigError {
  constructor(name: string) {
    super(`There is no pipeline named "${name}". See \`scheduler list\`.`);
  }
}

export const LIGHT_COLUMNS =
  "id name version is_served schedule due_at retry_at is_sync_asked failures pause tolerates_failures owner counts activity lag waiting_since letters_kept last_error".split(
    " ",
  );
/** SQL for the column `is_leased` of a row of `table`. */
export const isLeased = (table: string) => `coalesce(${table}.lease_until > now(), false) as is_leased`;

export const findPipeline = (db: Knex, name: string): Promise<PipelineRow | undefined> =>
  db("weir_pipelines as p")
    .where({ name })
    .first(...LIGHT_COLUMNS, "progress", "pending", db.raw(`${isLeased("p")}, now()`));

export async function getPipeline(db: Knex, name: string): Promise<PipelineRow> {
  const found = await findPipeline(db, name);
  if (!found) throw new NotFoundError(name);
  return found;
}

export async function ensurePipeline(db: Knex, name: string): Promise<PipelineRow> {
  const progress: Progress = { generation: randomUUID(), batch: 0, idMs: 0, positions: {}, expiries: {} };
  await db("weir_pipelines")
    .insert({ id: randomUUID(), name, progress: JSON.stringify(progress) })
    .onConflict("name")
    .ignore();
  return getPipeline(db, name);
}

/** Objects go to json columns. */
export const asColumns = (changes: object) =>
  Object.fromEntries(
    Object.entries(changes).map(([name, value]) => [
      name,
      value && typeof value === "object" && !Buffer.isBuffer(value) && !(value instanceof Date)
        ? JSON.stringify(value)
        : value,
    ]),
  );

export async function updatePipeline(db: Knex, id: string, changes: Partial<PipelineRow>): Promise<void> {
  await db("weir_pipelines").where({ id }).update(asColumns(changes));
}

export async function deletePipeline(db: Knex, id: string): Promise<void> {
  await db("weir_pipelines").where({ id }).delete();
}

/** Version 0 is that of a pipeline that has not been saved. */
export function checkVersion(name: string, version: number, expected = version): void {
  if (version === expected) return;
  if (version === 0) throw new NotFoundError(name);
  const message =
    expected === 0
      ? `There is already a pipeline named ${name}.`
      : `Someone has changed ${name} since version ${expected}. Load it again.`;
  throw new ConflictError(message, undefined, [{ field: expected === 0 ? "name" : "version", message }]);
}

export async function readDocument(db: Knex, pipeline: string, version: number): Promise<unknown> {
  return (await db("weir_versions").where({ pipeline, version }).first("document"))?.document;
}

/** Call it in a transaction. */
export async function addVersion(db: Knex, pipeline: string, document: unknown): Promise<number> {
  const [{ version }] = await db("weir_pipelines").where({ id: pipeline }).increment("version").returning("version");
  await db("weir_versions").insert({ pipeline, version, document: JSON.stringify(document) });
  return version;
}
