import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import { startEmbeddedClickHouse } from "../connector/engine/clickhouse/embedded.ts";
import { startKafka, startPostgres } from "../tools/servers.ts";

export const SCHEDULER = "../bin/scheduler.js";

/** ClickHouse's Kafka engine is at its best with a deep queue that it refills at once. */
const KAFKA_ENGINE_CONFIG = `<kafka>
  <fetch_queue_backoff_ms>10</fetch_queue_backoff_ms><fetch_wait_max_ms>50</fetch_wait_max_ms>
  <queued_min_messages>200000</queued_min_messages><auto_offset_reset>earliest</auto_offset_reset>
</kafka><kafka_consumers_pool_ttl_ms>60000</kafka_consumers_pool_ttl_ms>`;

/** The three servers, and pipelines between them. */
export async function openStand() {
  const directory = await mkdtemp(join(tmpdir(), "weir-bench-"));
  const [clickhouse, kafka, postgres] = await Promise.all([
    startEmbeddedClickHouse({ directory, configXml: KAFKA_ENGINE_CONFIG }),
    startKafka(),
    startPostgres(),
  ]);
  const { host, port, username, password } = clickhouse.connection;
  const client = createClient({
    url: `http://${host}:${port}`,
    username,
    password,
    request_timeout: 600_000,
    log: { level: ClickHouseLogLevel.OFF },
  });
  let pipelines = 0;
  return {
    directory,
    clickhouse,
    broker: kafka.broker,
    environment: { DATABASE_URL: postgres.url, WEIR_DATA_DIR: directory },
    command: (query: string) => client.command({ query }),
    rows: async (query: string) =>
      (await (await client.query({ query, format: "JSONCompactEachRow" })).json<unknown[]>()).map((cells) =>
        cells.map(Number),
      ),
    /** A new pipeline into bench.events. Returns its file. */
    async pipeline(topic: string, source: object = {}, destination: object = {}): Promise<string> {
      const path = join(directory, "pipeline.json");
      const sources = [{ name: "events", kafka: { brokers: [kafka.broker], topic }, ...source }];
      await writeFile(
        path,
        JSON.stringify({
          name: `bench${++pipelines}`,
          sources,
          destination: { clickhouse: clickhouse.connection, database: "bench", ...destination },
        }),
      );
      return path;
    },
    async close() {
      await client.close();
      await Promise.all([clickhouse, kafka, postgres].map((server) => server.stop()));
      await rm(directory, { recursive: true });
    },
  };
}

export type Stand = Awaited<ReturnType<typeof openStand>>;
