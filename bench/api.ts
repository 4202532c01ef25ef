// How long the API takes to answer while `serve` has many pipelines saved, and loads a backlog as fast as it can.
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../connector/engine/clickhouse/embedded.ts";
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { produce } from "./produce.ts";
import { row, whole } from "./report.ts";
import { recordLines, SHAPES } from "./shapes.ts";
import { openStand, startScheduler } from "./stand.ts";

const SAVED = 200;
const CALLS_EACH = 40;

const [stand, kafka] = await Promise.all([openStand(), startKafka()]);
const shape = { ...SHAPES[0], records: Math.round(SHAPES[0].records * Number(flags.scale)) };
const source = { kafka: { brokers: [kafka.broker], topic: "events" }, dedup: { key: ["id"], window: "1h" } };
const pipelineNamed = async (name: string, more = {}) =>
  JSON.parse(await readFile(await stand.pipeline(source, { table: name }, { name, ...more }), "utf8"));

async function measureStore(title: string, environment: object): Promise<void> {
  const port = await freePort();
  const serve = startScheduler(["serve", "--port", String(port)], environment);
  async function call(address: string, body?: object): Promise<string> {
    const [method, path] = address.split(" ");
    const reply = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(`${address}: ${await reply.text()}`);
    return reply.text();
  }
  while (!(await call("GET /healthz").catch(() => ""))) await sleep(100);
  const [busy, other] = ["/api/v1/pipelines/busy", "/api/v1/pipelines/saved1"];
  for (let index = 1; index < SAVED; index++)
    await call("POST /api/v1/pipelines", await pipelineNamed(`saved${index}`, { schedule: "manual" }));
  const draft = await pipelineNamed("saved1", { schedule: "manual" });
  await call("POST /api/v1/pipelines", await pipelineNamed("busy"));
  let edits = 0;
  const calls: Record<string, () => Promise<string>> = {
    "List all": () => call("GET /api/v1/pipelines"),
    Status: () => call(`GET ${busy}`),
    History: () => call(`GET ${busy}/history`),
    Runs: () => call(`GET ${busy}/runs`),
    Schema: () => call(`GET ${busy}/schema`),
    "Dead letters": () => call(`GET ${busy}/dead-letters`),
    Tables: () => call(`GET ${busy}/tables`),
    Edit: () => call(`PUT ${other}`, { ...draft, retries: edits++ % 2 }),
    Pause: () => call(`POST ${other}/pause`),
    Resume: () => call(`POST ${other}/resume`),
    "/metrics": () => call("GET /metrics"),
    "/healthz": () => call("GET /healthz"),
  };
  const timesMs = new Map(Object.keys(calls).map((name) => [name, [] as number[]]));
  const rates: number[] = [];
  while (rates.length < CALLS_EACH) {
    const { lag, records_per_second } = JSON.parse(await call(`GET ${busy}`));
    if (lag === null) await sleep(100);
    else if (lag < shape.records / 3) await call(`POST ${busy}/seek`, { to: "earliest", truncate: true });
    else {
      rates.push(records_per_second);
      for (const [name, send] of Object.entries(calls)) {
        const startMs = performance.now();
        await send();
        timesMs.get(name)?.push(performance.now() - startMs);
      }
    }
  }
  await serve.stop();
  await stand.command("DROP DATABASE IF EXISTS bench SYNC");
  const at = (values: number[], share: number) =>
    whole(values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1]);
  console.log(`\n${title}, with one pipeline at ${at(rates, 0.5)} records a second\n`);
  row("Call", "Median ms", "95% ms", "Longest ms");
  row("---", "--:", "--:", "--:");
  for (const [name, times] of timesMs) row(name, ...[0.5, 0.95, 1].map((share) => at(times, share)));
}

try {
  await produce(kafka.broker, "events", recordLines(shape, Number(flags.seed)));
  await measureStore("The API on Postgres", stand.environment);
  await measureStore("The API on the embedded store", { ...stand.environment, DATABASE_URL: "" });
} finally {
  await Promise.all([stand.close(), kafka.stop()]);
}
