import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { ClickHouseLogLevel, createClient, parseError } from "@clickhouse/client";
import pRetry from "p-retry";
import type { Connection } from "../../../spec/connection.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { lz4 } from "../native.ts";
import { diagnose } from "./diagnose.ts";
import { explain, ForeignReplyError, OutageError, serverErrorType, verdictFor } from "./errors.ts";
import { agentFor, bareHost, openRoute, type Route } from "./route.ts";
import { label, type TableName } from "./sql.ts";

export type Settings = Record<string, string | number>;

export interface RequestOptions {
  settings?: Settings;
  /** Waits until no other request for this table runs on the server, be it from a process that has since died. */
  exclusiveTo?: TableName;
  /** A table has two lanes, so that the server can read one insert while it writes another. Each is exclusive by itself. */
  lane?: Lane;
  /** In place of the connection's. */
  sender?: number;
  /** The result comes as the server makes it, and so may end in an error. */
  isStreamed?: boolean;
}

export type Lane = 0 | 1;

export interface ConnectOptions {
  /** How long to keep trying an address at which nothing answers, before giving up. With none, the config is blamed. */
  graceMs: number;
  warn(message: string): void;
  /** `warning` comes with every tenth. */
  onRetry?(warning: string | undefined): void;
  /** A request has gone unanswered for some seconds. */
  onSlow?(): void;
  /** A request that was slow, or was tried again, has come through. */
  onRecovery?(): void;
  /** Throws once this process may send nothing more. */
  guard?(): void;
  /** Whether another process stands ready to take over from this one. */
  hasStandby?(): boolean;
  /** Ends every request and every wait. */
  signal?: AbortSignal;
  /** Of several that write to one table at once, each has a number, and lanes of its own. */
  sender?: number;
}

interface Upload {
  body: Buffer;
  headers: Record<string, string>;
}

const OLDEST_VERSION = "23.8";
const SLOW_MS = 5000;
/** Proxies such as nginx refuse a URL of over 8 kB, and the settings need their part. */
const SQL_IN_URL_MAX = 4000;
/** More than the text of an error takes. */
const ERROR_BYTES = 2 ** 15;
export const QUERY_BYTES_MAX = 256 * 2 ** 20;

const EVERY_REQUEST: Settings = {
  // Progress headers keep a long query's socket from looking idle, to us and to load balancers.
  send_progress_in_http_headers: 1,
  http_headers_progress_interval_ms: 20_000,
  // Some versions would put an error among the rows, as one more.
  http_write_exception_in_output_format: 0,
  max_execution_time: 0,
  max_query_size: QUERY_BYTES_MAX,
  print_pretty_type_names: 0,
  select_sequential_consistency: 1,
  skip_unavailable_shards: 0,
  // A profile may have its limits cut an answer short in silence, and a key that is missed doubles a row.
  read_overflow_mode: "throw",
  result_overflow_mode: "throw",
  set_overflow_mode: "throw",
  transfer_overflow_mode: "throw",
  use_query_cache: 0,
  final: 0,
  allow_experimental_json_type: 1,
  insert_allow_materialized_columns: 1,
  max_partitions_per_insert_block: 0,
  distributed_foreground_insert: 1,
  insert_distributed_sync: 1,
  async_insert: 0,
  // A JSON column would turn strings that look like dates into dates, and give an array's elements one type.
  input_format_json_read_bools_as_numbers: 0,
  input_format_json_read_bools_as_strings: 0,
  input_format_json_read_numbers_as_strings: 0,
  input_format_try_infer_dates: 0,
  input_format_try_infer_datetimes: 0,
};

/** If a profile pins one of these to another value, the server's refusal is better than an unsafe insert. */
const ESSENTIAL = new Set(["async_insert", "insert_deduplication_token", "distributed_foreground_insert"]);

function throwErrorIn(body: string): void {
  const [message] = /Code: \d+\..*Exception.*/s.exec(body) ?? [];
  if (message) throw parseError(message);
}

/** A connection to one server. Each method makes one attempt; wrap them in `retrying`. */
export class ClickHouse {
  /** The settings that its tables can have. Empty if this user may not ask. */
  tableSettings: ReadonlySet<string> = new Set();
  private readonly client;
  version = "";
  /** The settings that the server has, with the value of each that this user may not change. */
  private known = new Map<string, string | undefined>();
  /** Whether it is reached on loopback, and so shares this machine. */
  readonly isHere: boolean;

  private constructor(
    readonly connection: Connection,
    private readonly route: Route,
    readonly warn: (message: string) => void,
    private readonly signal: AbortSignal | undefined,
    private readonly listener: Pick<ConnectOptions, "onRetry" | "onSlow" | "onRecovery" | "guard" | "hasStandby">,
    private readonly sender: number,
  ) {
    const host = bareHost(connection);
    this.isHere = route.port === Number(connection.port) && /^(localhost|127(\.\d+){3}|::1)$/.test(host);
    this.client = createClient({
      url: `${connection.protocol}://${host.includes(":") ? `[${host}]` : host}:${connection.port}`,
      username: connection.username,
      password: connection.password ?? "",
      application: "weir",
      http_agent: agentFor(connection, route, listener.guard),
      request_timeout: connection.timeouts.request,
      max_response_headers_size: 2 ** 22,
      keep_alive: { eagerly_destroy_stale_sockets: true },
      log: { level: ClickHouseLogLevel.OFF },
    });
  }

  static async connect(
    connection: Connection,
    { graceMs, warn, signal, sender = 0, ...listener }: ConnectOptions,
  ): Promise<ClickHouse> {
    const route = await openRoute(connection);
    const server = new ClickHouse(connection, route, warn, signal, listener, sender);
    const graceEndMs = Date.now() + Math.min(graceMs, connection.timeouts.outage / 2);
    try {
      await server.retrying(() =>
        server.greet().catch(async (error) => {
          const diagnosis = await diagnose(error, connection, route);
          if (!diagnosis || (diagnosis.mayPass && Date.now() < graceEndMs)) throw error;
          throw diagnosis.mayPass && graceMs > 0
            ? new OutageError(diagnosis.message)
            : new ConfigError(diagnosis.message);
        }),
      );
    } catch (error) {
      await server.close();
      throw error;
    }
    return server;
  }

  private async greet(): Promise<void> {
    const [{ version }] = await this.rows<{ version: string }>("SELECT version() AS version");
    this.version = version;
    this.require(OLDEST_VERSION, "Weir");
    const settings = await this.rows<{ name: string; pinned: string | null }>(
      "SELECT name, if(readonly, value, NULL) AS pinned FROM system.settings",
    );
    this.known = new Map(settings.map(({ name, pinned }) => [name, pinned ?? undefined]));
    // The HTTP interface has it, though it is no setting.
    this.known.set("default_format", undefined);
    const tableSettings = await this.rows<{ name: string }>("SELECT name FROM system.merge_tree_settings").catch(
      (error) => {
        if (serverErrorType(error) === "ACCESS_DENIED") return [];
        throw error;
      },
    );
    this.tableSettings = new Set(tableSettings.map(({ name }) => name));
  }

  get hasStandby(): boolean {
    return this.listener.hasStandby?.() ?? false;
  }

  isAtLeast(version: string): boolean {
    return this.version.localeCompare(version, "en", { numeric: true }) >= 0;
  }

  maySet(setting: string): boolean {
    return this.known.has(setting) && this.known.get(setting) === undefined;
  }

  require(version: string, subject: string): void {
    if (!this.isAtLeast(version))
      throw new ConfigError(`The server runs ClickHouse ${this.version}. ${subject} needs ${version} or later.`);
  }

  /** Repeats `action` through an outage. It must be safe to repeat after an attempt whose outcome is unknown. */
  async retrying<Result>(action: () => Promise<Result>): Promise<Result> {
    let firstFailureMs: number | undefined;
    let wasSlow = false;
    const slowTimer = setTimeout(() => {
      wasSlow = true;
      this.listener.onSlow?.();
    }, SLOW_MS).unref();
    const result = await pRetry(action, {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: 100,
      maxTimeout: 5000,
      signal: this.signal,
      onFailedAttempt: ({ error, attemptNumber }) => {
        if (verdictFor(error) !== "retry") throw error;
        firstFailureMs ??= Date.now();
        const waitedMs = Date.now() - firstFailureMs;
        const { host, port, timeouts } = this.connection;
        if (waitedMs >= timeouts.outage) {
          const message = `ClickHouse at ${host}:${port} has not recovered in ${Math.round(waitedMs / 1000)} s: ${explain(error)}. Check it, and any proxy in front of it.`;
          throw new OutageError(message, { cause: error });
        }
        const warning =
          attemptNumber % 10 === 1
            ? `A request to ClickHouse failed and will be retried: ${explain(error)}`
            : undefined;
        if (warning) this.warn(warning);
        this.listener.onRetry?.(warning);
      },
    }).finally(() => clearTimeout(slowTimer));
    if (wasSlow || firstFailureMs !== undefined) this.listener.onRecovery?.();
    return result;
  }

  async rows<Row>(sql: string, options?: RequestOptions): Promise<Row[]> {
    const lines = (await text(await this.read(`${sql} FORMAT JSONEachRow`, options))).split("\n");
    return lines.filter((line) => line !== "").map((line) => JSON.parse(line));
  }

  /** The raw result of a query. The server finishes it first, so no error can hide in the bytes. */
  read(sql: string, options: RequestOptions = {}): Promise<Readable> {
    return this.send(sql, options);
  }

  /**
   * A result too large to wait for, in pieces of whole rows that are `rowBytes` long and hold no text. A server that fails
   * on the way appends its error, so the last bytes are held back until they are known to be rows.
   */
  async *stream(sql: string, rowBytes: number): AsyncGenerator<Buffer> {
    let held = Buffer.alloc(0);
    try {
      for await (const piece of await this.send(`${sql} FORMAT RowBinary`, { isStreamed: true })) {
        const bytes = Buffer.concat([held, piece]);
        const end = Math.floor(Math.max(0, bytes.length - ERROR_BYTES) / rowBytes) * rowBytes;
        held = bytes.subarray(end);
        if (end > 0) yield bytes.subarray(0, end);
      }
    } finally {
      throwErrorIn(held.toString("latin1"));
    }
    yield held;
  }

  async command(sql: string, options: RequestOptions = {}): Promise<void> {
    await this.finish(await this.send(sql, options));
  }

  /** Waits for whatever still runs in the table's lanes: this sender's, or those of all `senderCount`. */
  async awaitLanes(table: TableName, senderCount?: number): Promise<void> {
    for (const sender of senderCount ? Array(senderCount).keys() : [this.sender])
      await Promise.all(
        ([0, 1] as const).map((lane) => this.command("SELECT 1", { exclusiveTo: table, lane, sender })),
      );
  }

  /** The length goes ahead of the body, so that the server never stores one that was cut short. */
  async insert(sql: string, rows: Buffer, options: RequestOptions): Promise<void> {
    // The server reads the body as the rest of the URL's query.
    const [keyword] = sql.split(" ", 1);
    const [query, plain] =
      encodeURIComponent(sql).length <= SQL_IN_URL_MAX
        ? [sql, rows]
        : [keyword, Buffer.concat([Buffer.from(`${sql.slice(keyword.length)}\n`), rows])];
    // Compression pays on any network, but not on loopback.
    const body = this.isHere ? plain : await lz4().compressFrame(plain);
    const headers = { "Content-Length": String(body.length), ...(!this.isHere && { "Content-Encoding": "lz4" }) };
    await this.finish(await this.send(query, options, { body, headers }));
  }

  private async finish(reply: Readable): Promise<void> {
    throwErrorIn(await text(reply));
  }

  /** A request that is refused for its id has not run, so it is safe to repeat. */
  private send(query: string, options: RequestOptions, upload?: Upload): Promise<Readable> {
    return pRetry(() => this.request(query, options, upload), {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: 10,
      maxTimeout: 1000,
      maxRetryTime: this.connection.timeouts.request,
      shouldRetry: ({ error }) => serverErrorType(error) === "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING",
    });
  }

  private async request(
    query: string,
    { settings, exclusiveTo, lane, sender = this.sender, isStreamed }: RequestOptions,
    upload?: Upload,
  ): Promise<Readable> {
    this.signal?.throwIfAborted();
    const wanted = Object.entries({ ...EVERY_REQUEST, ...settings }).filter(([name, value]) => {
      const pinned = this.known.get(name);
      return this.known.has(name) && (pinned === undefined || (ESSENTIAL.has(name) && pinned !== String(value)));
    });
    const reply = await this.client.exec({
      query,
      query_id: exclusiveTo && `weir${2 * sender + (lane ?? 0) || ""}:${label(exclusiveTo)}`,
      clickhouse_settings: { ...Object.fromEntries(wanted), wait_end_of_query: isStreamed ? 0 : 1 },
      ignore_error_response: true,
      abort_signal: this.signal,
      ...(upload && { values: Readable.from([upload.body]), http_headers: upload.headers }),
    });
    const status = reply.http_status_code ?? 0;
    const headers = Object.keys(reply.response_headers);
    const isClickHouse = headers.some((name) => name.startsWith("x-clickhouse-"));
    if (status === 200 && isClickHouse && !headers.includes("x-clickhouse-exception-code")) return reply.stream;
    const error = parseError(await text(reply.stream));
    throw "type" in error || isClickHouse ? error : new ForeignReplyError(status);
  }

  async close(): Promise<void> {
    await this.client.close();
    this.route.close();
  }
}
