import { openSync } from "node:fs";
import { Relay } from "../../tools/relay.ts";
import { startScheduler } from "../stand.ts";

/** A `scheduler serve`, with relays of its own to Postgres and ClickHouse, so that it can be cut off alone. */
export class Worker {
  /** How each process ended that nobody had killed. */
  readonly crashes: string[] = [];
  private running: ReturnType<typeof startScheduler> | undefined;
  private readonly logFd: number;

  private constructor(
    readonly name: string,
    readonly postgres: Relay,
    readonly clickhouse: Relay,
    private readonly environment: object,
    directory: string,
  ) {
    this.logFd = openSync(`${directory}/${name}.log`, "a");
  }

  static async open(
    name: string,
    directory: string,
    environment: { DATABASE_URL: string; CLICKHOUSE_PORT: string },
  ): Promise<Worker> {
    const url = new URL(environment.DATABASE_URL);
    const [postgres, clickhouse] = await Promise.all([Relay.to(url.port), Relay.to(environment.CLICKHOUSE_PORT)]);
    url.port = postgres.port;
    const relayed = { ...environment, DATABASE_URL: url.href, CLICKHOUSE_PORT: clickhouse.port };
    return new Worker(name, postgres, clickhouse, relayed, directory);
  }

  get pid(): number | undefined {
    return this.running?.child.pid;
  }

  start(): void {
    const running = startScheduler(["serve", "--port", "0"], this.environment, this.logFd);
    this.running = running;
    void running.exited.then(([code, signal]) => {
      if (this.running !== running) return;
      this.crashes.push(`${this.name} ended by itself at ${new Date().toISOString()}, with ${code ?? signal}`);
      this.start();
    });
  }

  signal(signal: "SIGSTOP" | "SIGCONT"): void {
    this.running?.child.kill(signal);
  }

  async end(signal: "SIGKILL" | "SIGTERM"): Promise<void> {
    const { running } = this;
    this.running = undefined;
    running?.child.kill(signal);
    await running?.exited;
  }

  async close(): Promise<void> {
    await this.end("SIGKILL");
    this.postgres.close();
    this.clickhouse.close();
  }
}
