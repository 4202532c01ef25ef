import pg from "pg";
import { to as copyTo } from "pg-copy-streams";
import { messageOf, OutageError } from "../../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { Destination, SourceConfig } from "../../../spec/pipeline.ts";
import type { PostgresConfig } from "../../../spec/sources.ts";
import { mayPass } from "../../errors.ts";
import { BlockChunk, positionChunk } from "../block-chunk.ts";
import type { Chunk, Reading, Remark, SeekTarget, Source } from "../source.ts";
import type { Stream } from "../stream.ts";
import { sqlName } from "./catalog.ts";
import { type CopiedBlock, copyBlocks } from "./copy-rows.ts";
import { beginPass, endPass, type Pass, passQuery, type TableJob, type TableMark } from "./pass.ts";
import { findTableJobs } from "./table-jobs.ts";

interface PostgresPosition {
  /** By stream. */
  tables: Record<string, TableMark>;
  /** The streams that the unfinished run has appended whole, and must not append again. */
  appended: string[];
}

/** Values are spelled one way, and rows come in the order of their places, so that a pass can go on from any row. */
const SESSION = `
  set timezone = 'UTC'; set datestyle = 'ISO'; set intervalstyle = 'iso_8601'; set extra_float_digits = 3; set bytea_output = 'hex';
  set client_encoding = 'UTF8'; set statement_timeout = 0; set default_transaction_read_only = on; set jit = off;
  set synchronize_seqscans = off; set max_parallel_workers_per_gather = 0`;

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

/** The tables of one database, read one after another. */
export class PostgresSource implements Source {
  private client: pg.Client | undefined;
  private jobs: TableJob[] = [];

  constructor(
    private readonly source: SourceConfig,
    private readonly config: PostgresConfig,
    private readonly destination: Destination,
  ) {}

  private explained(error: unknown, subject = `The Postgres source ${this.source.name}`): Error {
    if (error instanceof ConfigError) return error;
    return new (mayPass(error) ? OutageError : ConfigError)(`${subject} cannot be read: ${messageOf(error)}.`);
  }

  private async connect(): Promise<pg.Client> {
    if (this.client) return this.client;
    const client = new pg.Client({
      connectionString: this.config.url,
      application_name: "weir",
      keepAlive: true,
      connectionTimeoutMillis: 15_000,
    });
    this.client = client;
    // A query that is running hears of it too.
    client.on("error", () => {});
    await client.connect();
    await client.query(SESSION);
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
    let position = (from as PostgresPosition | undefined) ?? { tables: {}, appended: [] };
    for (const job of this.jobs.filter(
      ({ stream }) => streams.has(stream.id) && !position.appended.includes(stream.id),
    )) {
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
    const mark = isResumable ? (position.tables[stream.id] ?? {}) : {};
    const at = (reached: TableMark) => ({ ...position, tables: { ...position.tables, [stream.id]: reached } });
    const timeMs = Date.now();
    let pass = await beginPass(client, job, mark);
    // A view's own plan may need its indexes.
    await client.query(`set enable_indexscan = ${table.kind === "view"}`);
    for await (const block of copyBlocks(client.query(copyTo(passQuery(job, mark, pass))), table.columns)) {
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
          positionAt: (index) => at(isResumable ? { ...mark, pass: passAt(index) } : {}),
        },
      });
    }
    await client.query("reset enable_indexscan");
    return isIncremental
      ? at(endPass(mark, pass))
      : { ...at({}), appended: [...position.appended, ...(isAppend ? [stream.id] : [])] };
  }

  async seek(_from: unknown, target: SeekTarget): Promise<unknown> {
    if (target.to !== "earliest") throw new ConfigError("A Postgres source can seek only to earliest.");
    return undefined;
  }

  async check(): Promise<Remark[]> {
    const client = await this.connect();
    const remarks: Remark[] = [{ level: "ok", message: `it has ${this.jobs.length} tables to sync` }];
    for (const { table } of this.jobs) {
      await client
        .query(`select * from ${sqlName(table)} limit 0`)
        .catch((error) => remarks.push({ level: "error", message: this.explained(error, sqlName(table)).message }));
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
