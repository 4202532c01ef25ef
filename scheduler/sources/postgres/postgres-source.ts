import type pg from "pg";
import { OutageError } from "../../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { Destination, SourceConfig } from "../../../spec/pipeline.ts";
import type { PostgresConfig } from "../../../spec/sources.ts";
import { explainPostgres, mayPass, SourceGapError } from "../../errors.ts";
import type { Log } from "../../log.ts";
import { BlockChunk, positionChunk } from "../block-chunk.ts";
import type { Chunk, Reading, Remark, SeekTarget, Source } from "../source.ts";
import type { Stream } from "../stream.ts";
import { sqlName } from "./catalog.ts";
import { clientFor } from "./client.ts";
import { copyOut } from "./copy-out.ts";
import { type CopiedBlock, copyBlocks } from "./copy-rows.ts";
import { beginPass, endPass, type Pass, passQuery, skippedByCursor, type TableProgress } from "./pass.ts";
import { findTableJobs, type TableJob } from "./table-jobs.ts";
import { markOf, moveWarning, progressOf, type TableMark } from "./table-mark.ts";

interface PostgresPosition {
  /** By stream. */
  tables: Record<string, TableMark>;
  /** The streams that the unfinished run has appended whole, and must not append again. */
  appended: string[];
}

const positionOf = (saved: unknown) => (saved as PostgresPosition | undefined) ?? { tables: {}, appended: [] };

/**
 * Each statement sees all that ended before the horizon, values are spelled one way, and rows come in the order of their
 * places, so that a pass can go on from any row. Behind a pooler, a session's settings would go to other clients.
 */
const BEGIN = `begin isolation level read committed read only;
  set local timezone = 'UTC'; set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601';
  set local extra_float_digits = 3; set local bytea_output = 'hex'; set local client_encoding = 'UTF8';
  set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0; set local jit = off;
  set local synchronize_seqscans = off; set local max_parallel_workers_per_gather = 0`;

/** `pass`, once the rows of `block` before `index` are read. */
function advance(pass: Pass, block: CopiedBlock, index: number): Pass {
  const after = { ...pass.after };
  // A partition's rows lie together, so where both ends are of one, the last tells all.
  const isOnePartition = index > 0 && block.placeOf(0)[0] === block.placeOf(index - 1)[0];
  for (let row = isOnePartition ? index - 1 : 0; row < index; row++) {
    const [oid, place] = block.placeOf(row);
    after[oid] = place;
  }
  return { ...pass, after };
}

function warningsFor(job: TableJob, mark: TableMark | undefined): string[] {
  const hiding = `Row security may hide rows of ${sqlName(job.table)} from this user. To load them all, give it BYPASSRLS.`;
  return [moveWarning(job, mark) ?? [], job.table.mayHideRows ? hiding : []].flat();
}

/** The tables of one database, read one after another. */
export class PostgresSource implements Source {
  private client: pg.Client | undefined;
  private jobs: TableJob[] = [];

  constructor(
    private readonly source: SourceConfig,
    private readonly config: PostgresConfig,
    private readonly destination: Destination,
    private readonly log: Log,
  ) {}

  private explained(error: unknown, subject = `The Postgres source ${this.source.name}`): Error {
    if (error instanceof ConfigError || error instanceof SourceGapError) return error;
    return new (mayPass(error) ? OutageError : ConfigError)(`${subject} cannot be read: ${explainPostgres(error)}.`);
  }

  private async connect(): Promise<pg.Client> {
    if (this.client) return this.client;
    const client = clientFor(this.config.url);
    this.client = client;
    // A query that is running hears of it too.
    client.on("error", () => {});
    await client.connect();
    return client;
  }

  async discover(): Promise<Stream[]> {
    try {
      this.jobs = await findTableJobs(await this.connect(), this.source, this.config, this.destination);
    } catch (error) {
      throw this.explained(error);
    }
    return this.jobs.map(({ stream }) => stream);
  }

  async *read(from: unknown, { streams }: Reading): AsyncGenerator<Chunk> {
    let position = positionOf(from);
    const isAppended = ({ id, mode }: Stream) => mode === "append" && position.appended.includes(id);
    for (const job of this.jobs.filter(({ stream }) => streams.has(stream.id) && !isAppended(stream))) {
      try {
        position = yield* this.readTable(job, position);
      } catch (error) {
        throw this.explained(error, sqlName(job.table));
      }
      const reached = position;
      yield positionChunk(this.source.name, () => reached);
    }
    yield positionChunk(this.source.name, () => ({ ...position, appended: [] }));
  }

  private async *readTable(job: TableJob, position: PostgresPosition): AsyncGenerator<Chunk, PostgresPosition> {
    const { stream, table, isIncremental } = job;
    const client = await this.connect();
    const isAppend = stream.mode === "append";
    const isResumable = isIncremental || isAppend;
    const mark = position.tables[stream.id];
    const progress = isResumable ? progressOf(job, mark) : {};
    const at = (reached: TableProgress) => ({
      ...position,
      tables: { ...position.tables, [stream.id]: markOf(job, reached) },
    });
    for (const warning of warningsFor(job, mark)) this.log.warn(warning);
    const timeMs = Date.now();
    await client.query(BEGIN);
    let pass = await beginPass(client, job, progress);
    if (skippedByCursor(job, progress, pass))
      this.log.warn(`${sqlName(table)} was rewritten or replaced, so this run tells its new rows by their cursor.`);
    // A view's own plan may need its indexes.
    await client.query(`set local enable_indexscan = ${table.kind === "view"}`);
    for await (const block of copyBlocks(copyOut(client, passQuery(job, progress, pass)), table.columns)) {
      const before = pass;
      const passAt = (index: number) => advance(before, block, index);
      pass = passAt(block.starts.length);
      if (block.starts.length === 0) continue;
      yield new BlockChunk(block, {
        stream: stream.id,
        timeMs,
        placeOf: (index) => `${table.schema}.${table.name} ${block.placeOf(index)[1]}`,
        origin: {
          source: stream.source,
          isVolatile: !isAppend,
          positionAt: (index) => at(isResumable ? { ...progress, pass: passAt(index) } : {}),
        },
      });
    }
    await client.query("commit");
    return isIncremental
      ? at(endPass(progress, pass))
      : { ...at({}), appended: [...position.appended, ...(isAppend ? [stream.id] : [])] };
  }

  async seek(from: unknown, { to }: SeekTarget): Promise<unknown> {
    if (to === "earliest") return undefined;
    if (to !== "available") throw new ConfigError("A Postgres source can seek only to earliest or available.");
    if (from === undefined) return undefined;
    const position = structuredClone(positionOf(from));
    for (const { progress } of Object.values(position.tables)) progress.acceptsGap = true;
    return position;
  }

  async check(position: unknown): Promise<Remark[]> {
    const client = await this.connect();
    const remarks: Remark[] = [{ level: "ok", message: `it has ${this.jobs.length} tables to sync` }];
    for (const job of this.jobs) {
      const mark = positionOf(position).tables[job.stream.id];
      for (const message of warningsFor(job, mark)) remarks.push({ level: "warning", message });
      try {
        progressOf(job, mark);
        await client.query(`select * from ${sqlName(job.table)} limit 0`);
      } catch (error) {
        remarks.push({ level: "error", message: this.explained(error, sqlName(job.table)).message });
      }
    }
    const namesOf = (jobs: TableJob[]) => jobs.map(({ table }) => table.name).join(", ");
    const blind = this.jobs.filter(({ stream, isIncremental }) => isIncremental || stream.mode === "dedupe");
    if (blind.length > 0)
      remarks.push({
        level: "warning",
        message: `A cursor cannot see deletes, so rows that are deleted from ${namesOf(blind)} stay in ClickHouse. Where that matters, use the mode overwrite.`,
      });
    const repeating = this.jobs.filter(({ stream, isIncremental }) => stream.mode === "append" && !isIncremental);
    if (repeating.length > 0)
      remarks.push({
        level: "warning",
        message: `With no cursor, each run appends all of ${namesOf(repeating)} again.`,
      });
    return remarks;
  }

  async close(): Promise<void> {
    // A polite end would wait for a COPY that nobody reads.
    this.client?.connection.stream.destroy();
  }
}
