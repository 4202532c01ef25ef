import type { Knex } from "knex";
import { ClickHouse, type ConnectOptions } from "../../connector/engine/clickhouse/client.ts";
import { type EmbeddedClickHouse, startEmbeddedClickHouse } from "../../connector/engine/clickhouse/embedded.ts";
import { ClaimBudget } from "../../connector/engine/dedup/budget.ts";
import { connectionSchema } from "../../spec/connection.ts";
import type { Destination } from "../../spec/pipeline.ts";
import type { Environment } from "../../spec/references.ts";
import type { Log } from "../log.ts";
import { Arrivals } from "../sources/push/arrivals.ts";
import { openEmbeddedStore, openHeartbeats, openPostgres } from "../store/open.ts";
import { Secrets } from "../store/secrets.ts";
import { Bell } from "../waiting.ts";
import { type Control, DataDirectory } from "./data-directory.ts";
import { KeptConnections } from "./kept-connections.ts";
import { LeaseKeeper } from "./lease-keeper.ts";

export interface Meters {
  batch(pipeline: string, seconds: number): void;
  retry(pipeline: string, of: "run" | "clickhouse" | "source"): void;
}

/** What the pipelines of one process share. Each part is opened when it is first needed. */
export class Host {
  readonly budget = new ClaimBudget();
  readonly secrets: Secrets;
  readonly connections = new KeptConnections();
  readonly leases = new LeaseKeeper(() => this.heartbeatStore());
  readonly arrivals = new Arrivals();
  /** Has `serve`, if this process is one, look for due pipelines at once. */
  readonly bell = new Bell();
  /** Only `serve` has them. */
  meters: Meters | undefined;
  /** Whether `serve` has lately seen other workers. */
  hasPeers = false;
  readonly directory: DataDirectory;
  private taking: Promise<void> | undefined;
  private opening: Promise<Knex> | undefined;
  private heartbeats: Knex | undefined;
  private embedded: Promise<EmbeddedClickHouse> | undefined;

  /** With `listen`, other processes may hand their commands to this one while it has the data directory. */
  constructor(
    readonly environment: Environment,
    readonly log: Log,
    private readonly listen?: () => Promise<Control>,
  ) {
    this.directory = new DataDirectory(environment.WEIR_DATA_DIR || ".weir");
    this.secrets = new Secrets(environment.WEIR_SECRET_KEY, this.directory.at("secret.key"));
  }

  private takeDirectory(): Promise<void> {
    this.taking ??= (async () => {
      await this.directory.take();
      if (this.listen) await this.directory.announce(await this.listen());
    })().catch((error) => {
      this.taking = undefined;
      throw error;
    });
    return this.taking;
  }

  store(): Promise<Knex> {
    const url = this.environment.DATABASE_URL;
    this.opening ??= url
      ? openPostgres(url)
      : this.takeDirectory().then(() => openEmbeddedStore(this.directory.at("store")));
    this.opening.catch(() => (this.opening = undefined));
    return this.opening;
  }

  private async heartbeatStore(): Promise<Knex> {
    const url = this.environment.DATABASE_URL;
    if (!url) return this.store();
    this.heartbeats ??= openHeartbeats(url);
    return this.heartbeats;
  }

  /** One that has died is started again. */
  private embeddedServer(): Promise<EmbeddedClickHouse> {
    const forget = () => (this.embedded = undefined);
    this.embedded ??= this.takeDirectory()
      .then(() =>
        startEmbeddedClickHouse({ directory: this.directory.at("clickhouse"), configXml: "<timezone>UTC</timezone>" }),
      )
      .then((server) => {
        server.process.once("exit", forget);
        return server;
      });
    this.embedded.catch(forget);
    return this.embedded;
  }

  /** What tells this process's embedded ClickHouse from any other. */
  async embeddedId(): Promise<string> {
    await this.takeDirectory();
    return this.directory.makeId();
  }

  /** Fails now, before anything is changed, if another process has to do the work. */
  async prepare(clickhouse: Destination["clickhouse"]): Promise<void> {
    if (clickhouse === "embedded") await this.takeDirectory();
  }

  async connect(clickhouse: Destination["clickhouse"], options: ConnectOptions): Promise<ClickHouse> {
    if (clickhouse !== "embedded")
      return ClickHouse.connect(clickhouse, { ...options, hasStandby: () => this.hasPeers });
    // It comes back on another port, so there is no point in waiting for it here.
    const connection = connectionSchema.parse({
      ...(await this.embeddedServer()).connection,
      timeouts: { outage: "5s" },
    });
    return ClickHouse.connect(connection, options);
  }

  async close(): Promise<void> {
    const [store, server] = await Promise.allSettled([this.opening, this.embedded]);
    if (server.status === "fulfilled") await server.value?.stop();
    if (store.status === "fulfilled") await store.value?.destroy();
    await this.heartbeats?.destroy();
    await this.directory.leave();
  }
}
