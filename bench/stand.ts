import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import { startEmbeddedClickHouse } from "../connector/engine/clickhouse/embedded.ts";
import { startPostgres } from "../tools/servers.ts";
import type { FieldKind, Shape } from "./shapes.ts";

export const CONNECTOR = "../bin/connector.js";
export const SCHEDULER = "../bin/scheduler.js";

/** ClickHouse's Kafka engine is at its best with a deep queue that it refills at once. */
const KAFKA_ENGINE_CONFIG = `<kafka>
  <fetch_queue_backoff_ms>10</fetch_queue_backoff_ms><fetch_wait_max_ms>50</fetch_wait_max_ms>
  <queued_min_messages>200000</queued_min_messages><auto_offset_reset>earliest</auto_offset_reset>
</kafka>`;

const TYPES: Partial<Record<FieldKind, string>> = {
  id: "Int64",
  integer: "Int64",
  number: "Float64",
  boolean: "Bool",
  timestamp: "DateTime64(6)",
};
export const columnsOf = ({ fields, present }: Shape) =>
  fields.map(([name, kind]) => `${name} ${TYPES[kind] ?? "String"}${present ? " NULL" : ""}`).join(", ");

export function startScheduler(args: string[], environment: object, logFd?: number) {
  const child = spawn(process.execPath, [fileURLToPath(new URL(SCHEDULER, import.meta.url)), ...args], {
    env: { ...process.env, ...environment },
    stdio: ["ignore", "ignore", logFd ?? "ignore"],
  });
  const exited = once(child, "exit");
  return { child, exited, stop: () => child.kill("SIGTERM") && exited };
}

export async function openClickHouse() {
  const directory = await mkdtemp(join(tmpdir(), "weir-bench-"));
  const clickhouse = await startEmbeddedClickHouse({ directory, configXml: KAFKA_ENGINE_CONFIG });
  const { host, port, username, password } = clickhouse.connection;
  const client = createClient({
    url: `http://${host}:${port}`,
    username,
    password,
    request_timeout: 600_000,
    log: { level: ClickHouseLogLevel.OFF },
  });
  const cells = async (query: string) =>
    (await client.query({ query, format: "JSONCompactEachRow" })).json<unknown[]>();
  return {
    directory,
    clickhouse,
    cells,
    command: (query: string) => client.command({ query }),
    rows: async (query: string) => (await cells(query)).map((row) => row.map(Number)),
    async close() {
      await client.close();
      await clickhouse.stop();
      await rm(directory, { recursive: true });
    },
  };
}

/** ClickHouse and the scheduler's store, and pipelines into the database bench. */
export async function openStand() {
  const [server, postgres] = await Promise.all([openClickHouse(), startPostgres()]);
  let pipelines = 0;
  return {
    ...server,
    environment: { DATABASE_URL: postgres.url, WEIR_DATA_DIR: server.directory },
    /** The cheapest table that there is, for a peer. */
    createTable: (shape: Shape) =>
      server.command(
        `CREATE TABLE bench.events (${columnsOf(shape)}) ENGINE = MergeTree ORDER BY tuple() SETTINGS merge_selector_base = 20`,
      ),
    /** A new pipeline. Returns its file. */
    async pipeline(source: object, destination: object = {}, more: object = {}): Promise<string> {
      const path = join(server.directory, "pipeline.json");
      const clickhouse = server.clickhouse.connection;
      await writeFile(
        path,
        JSON.stringify({
          name: `bench${++pipelines}`,
          sources: [{ name: "events", ...source }],
          destination: { clickhouse, database: "bench", ...destination },
          ...more,
        }),
      );
      return path;
    },
    close: () => Promise.all([server.close(), postgres.stop()]),
  };
}

export type Stand = Awaited<ReturnType<typeof openStand>>;
