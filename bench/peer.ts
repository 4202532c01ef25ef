// A peer's process: `peer.js <server|client|overlapped> <shape> <config file> <settings as JSON>`, with Airbyte messages on stdin.
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { createClient } from "@clickhouse/client";
import { type FieldKind, SHAPES } from "./shapes.ts";

const [peer, shapeName, configPath, settings] = process.argv.slice(2);
const { host, port, username, password, database } = JSON.parse(await readFile(configPath, "utf8"));
const client = createClient({
  url: `http://${host}:${port}`,
  username,
  password,
  request_timeout: 600_000,
  clickhouse_settings: { async_insert: 0, date_time_input_format: "best_effort", ...JSON.parse(settings) },
});

const TYPES: Partial<Record<FieldKind, string>> = {
  id: "Int64",
  integer: "Int64",
  number: "Decimal(38, 9)",
  boolean: "Bool",
  timestamp: "DateTime64(6)",
};
const META = '{"sync_id":0,"changes":[]}';
const fields = SHAPES.find(({ name }) => name === shapeName)?.fields ?? [];
const columns = fields.map(([name, kind]) => `${name} Nullable(${TYPES[kind] ?? "String"})`).join(", ");
const table = `${database}.events`;

await client.command({
  query: `CREATE TABLE ${table} (_airbyte_raw_id String, _airbyte_extracted_at DateTime64(3), _airbyte_meta String,
    _airbyte_generation_id UInt32, ${columns}) ENGINE = MergeTree ORDER BY _airbyte_extracted_at
    SETTINGS merge_selector_base = 20`,
});

/** ClickHouse parses the stream itself: no checks, and no states. */
async function parseInServer(): Promise<void> {
  const { stream } = await client.exec({
    query: `INSERT INTO ${table}
      SELECT toString(generateUUIDv7()), fromUnixTimestamp64Milli(record.emitted_at), '${META}', 0, untuple(record.data)
      FROM input('type String, record Tuple(stream String, data Tuple(${columns}), emitted_at Int64)')
      WHERE type = 'RECORD' FORMAT JSONEachRow`,
    values: createReadStream("", { fd: 0, highWaterMark: 2 ** 20 }),
  });
  await stream.toArray();
}

/** What most people would write. With `overlaps`, one insert is in flight while the next batch is parsed. */
async function parseInClient(overlaps: boolean): Promise<void> {
  let rows: object[] = [];
  let inserting: Promise<unknown> = Promise.resolve();
  const flush = async () => {
    await inserting;
    inserting = client.insert({ table, values: rows, format: "JSONEachRow" });
    rows = [];
    if (!overlaps) await inserting;
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const { record } = JSON.parse(line);
    if (!record) continue;
    const row = record.data;
    row._airbyte_raw_id = randomUUID();
    row._airbyte_extracted_at = (record.emitted_at / 1000).toFixed(3);
    row._airbyte_meta = META;
    if (rows.push(row) === 20_000) await flush();
  }
  await flush();
  await inserting;
}

await (peer === "server" ? parseInServer() : parseInClient(peer === "overlapped"));
await client.close();
