import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";

const KEPT_MS = 60_000;

/** Connections for questions that are asked every few seconds. Greeting a server takes ten times as long as one of those. */
export class KeptConnections {
  private readonly kept = new Map<string, Promise<ClickHouse>>();

  async use<Result>(
    settings: unknown,
    connect: (signal: AbortSignal) => Promise<ClickHouse>,
    ask: (server: ClickHouse) => Promise<Result>,
  ): Promise<Result> {
    const key = JSON.stringify(settings);
    // It outlives its place here, for the questions that are on their way.
    const connecting = this.kept.get(key) ?? connect(AbortSignal.timeout(2 * KEPT_MS));
    const forget = () => this.kept.get(key) === connecting && this.kept.delete(key);
    if (!this.kept.has(key)) {
      this.kept.set(key, connecting);
      setTimeout(forget, KEPT_MS).unref();
      setTimeout(() => connecting.then((server) => server.close()).catch(() => {}), 2 * KEPT_MS).unref();
    }
    return connecting.then(ask).catch((error) => {
      forget();
      throw error;
    });
  }
}
