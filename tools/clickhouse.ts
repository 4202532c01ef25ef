import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  type EmbeddedClickHouse,
  type EmbeddedOptions,
  startEmbeddedClickHouse,
} from "../connector/engine/clickhouse/embedded.ts";

/** Runs SQL and returns its rows. Integers of 64 bits or more and decimals come as strings, and times in UTC. */
export function sqlOn({ host, port, username, password }: EmbeddedClickHouse["connection"]) {
  return async <Row = Record<string, unknown>>(query: string): Promise<Row[]> => {
    const settings = new URLSearchParams({
      default_format: "JSONEachRow",
      output_format_json_quote_64bit_integers: "1",
      output_format_json_quote_decimals: "1",
      output_format_json_quote_denormals: "1",
      date_time_output_format: "iso",
      async_insert: "0",
      wait_end_of_query: "1",
    });
    const headers = { "X-ClickHouse-User": username, "X-ClickHouse-Key": password, Connection: "close" };
    const reply = await fetch(`http://${host}:${port}/?${settings}`, { method: "POST", body: query, headers });
    const body = await reply.text();
    if (!reply.ok) throw new Error(`${body}\n${query}`);
    return body
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  };
}

/** A server that can be killed, and started again with the same ports and data. */
export async function startServer(options: Partial<EmbeddedOptions> = {}) {
  const directory = await mkdtemp(join(tmpdir(), "weir-test-"));
  let running = await startEmbeddedClickHouse({ directory, ...options });
  const { connection } = running;
  return {
    connection,
    sql: sqlOn(connection),
    kill: () => running.stop(),
    async restart() {
      await running.stop();
      running = await startEmbeddedClickHouse({
        directory,
        ...options,
        httpPort: Number(connection.port),
        password: connection.password,
      });
    },
    async stop() {
      await running.stop();
      await rm(directory, { recursive: true });
    },
  };
}
