// `npm start`: loads generated events through `connector write` into an embedded ClickHouse, and reads them back.
import { spawnSync } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createClient } from "@clickhouse/client";
import { startEmbeddedClickHouse } from "../connector/engine/clickhouse/embedded.ts";

const EVENTS = 250_000;
const pathTo = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const format = (count: number) => Math.round(count).toLocaleString("en-US");

/** Every sixth event repeats the one before it. */
function generate(): { messages: string; repeats: number } {
  const lines: string[] = [];
  const emitted_at = Date.now();
  let repeats = 0;
  for (let index = 0; index < EVENTS; index++) {
    if (index % 6 === 1) repeats++;
    const id = index - repeats;
    const data = {
      id,
      user: `user-${id % 997}`,
      amount: (id % 10_000) / 100,
      created_at: new Date(emitted_at - id).toISOString(),
    };
    lines.push(JSON.stringify({ type: "RECORD", record: { stream: "events", data, emitted_at } }));
  }
  return { messages: lines.join("\n"), repeats };
}

const directory = await mkdtemp(join(tmpdir(), "weir-demo-"));
const server = await startEmbeddedClickHouse({ directory });
try {
  const { host, port, username, password } = server.connection;
  const configPath = join(directory, "config.json");
  const config = JSON.parse(await readFile(pathTo("../../examples/config.json"), "utf8"));
  await writeFile(configPath, JSON.stringify({ ...config, ...server.connection }));
  const { messages, repeats } = generate();
  console.log(`Generated ${format(EVENTS)} events, ${format(repeats)} of them repeats.`);

  const input = Buffer.from(messages);
  const command = [
    pathTo("../bin/connector.js"),
    "write",
    "--config",
    configPath,
    "--catalog",
    pathTo("../../examples/catalog.json"),
  ];
  const startMs = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { input, encoding: "utf8" });
  const seconds = (performance.now() - startMs) / 1000;
  if (status !== 0) throw new Error(`connector write failed:\n${stdout}${stderr}`);
  console.log(
    `Loaded them in ${seconds.toFixed(2)} s, start-up included: ${format(EVENTS / seconds)} events a second.`,
  );

  const client = createClient({ url: `http://${host}:${port}`, username, password });
  const result = await client.query({
    query: "SELECT count() AS rows, uniqExact(id) AS ids FROM events",
    format: "JSONEachRow",
  });
  const [counts] = await result.json<{ rows: string; ids: string }>();
  await client.close();
  const [rows, ids] = [Number(counts.rows), Number(counts.ids)];
  console.log(
    `Read back ${format(rows)} rows with ${format(ids)} distinct ids: ${format(EVENTS - rows)} duplicates dropped.`,
  );
  if (rows !== EVENTS - repeats || ids !== rows) throw new Error("The table does not hold each event once.");
} finally {
  await server.stop();
  await rm(directory, { recursive: true });
}
