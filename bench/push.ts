// Senders that post events to `serve`, until the last row can be read, beside posting the same requests to ClickHouse.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../connector/engine/clickhouse/embedded.ts";
import { flags } from "./flags.ts";
import { cpuSecondsOf, residentMegabytesOf } from "./measure.ts";
import { type Job, race, timed } from "./race.ts";
import { recordLines, SHAPES } from "./shapes.ts";
import { openStand, startScheduler } from "./stand.ts";

const SENDERS = 16;

const stand = await openStand();
const chosen = SHAPES.find(({ name }) => name === flags.shape) ?? SHAPES[0];
const shape = { ...chosen, records: Math.round(chosen.records * Number(flags.scale)) };
const bodies = Array.from(recordLines(shape, Number(flags.seed)), (lines) => Buffer.from(lines));

async function postAll(url: string, headers: Record<string, string> = {}): Promise<void> {
  const agent = new Agent({ keepAlive: true });
  const unsent = bodies.values();
  async function send(): Promise<void> {
    for (const body of unsent) {
      const [reply] = await once(request(url, { method: "POST", agent, headers }).end(body), "response");
      const answer = await text(reply);
      if (reply.statusCode !== 200) throw new Error(`${reply.statusCode}: ${answer}`);
    }
  }
  await Promise.all(Array.from({ length: SENDERS }, send)).finally(() => agent.destroy());
}

async function untilAllRows(): Promise<void> {
  const count = () => stand.rows("SELECT count() FROM bench.events").catch(() => [[0]]);
  while ((await count())[0][0] < shape.records) await sleep(20);
}

const weir = (name: string, isGiven: boolean): Job => ({
  name,
  rows: shape.records,
  async run() {
    if (isGiven) await stand.createTable(shape);
    const port = await freePort();
    const file = await stand.pipeline({ http: {} }, {}, { name: "pushed" });
    const { child, stop } = startScheduler(["serve", "--port", String(port), file], stand.environment);
    const pipelineUrl = `http://127.0.0.1:${port}/api/v1/pipelines/pushed`;
    const isRunning = async () => (await (await fetch(pipelineUrl)).text()).includes('"running"');
    try {
      while (!(await isRunning().catch(() => false))) await sleep(100);
      const cpuBefore = cpuSecondsOf(child.pid);
      const { seconds } = await timed(() => postAll(`http://127.0.0.1:${port}/ingest/pushed`).then(untilAllRows));
      const usage = { cpuSeconds: cpuSecondsOf(child.pid) - cpuBefore, peakMegabytes: residentMegabytesOf(child.pid) };
      await fetch(pipelineUrl, { method: "DELETE" });
      return { seconds, ...usage };
    } finally {
      await stop();
    }
  },
});

const direct = (name: string, settings: Record<string, string>): Job => ({
  name,
  rows: shape.records,
  async run() {
    const { host, port, username, password } = stand.clickhouse.connection;
    const query = new URLSearchParams({
      query: "INSERT INTO bench.events FORMAT JSONEachRow",
      date_time_input_format: "best_effort",
      ...settings,
    });
    await stand.createTable(shape);
    const headers = { "x-clickhouse-user": username, "x-clickhouse-key": password };
    return timed(() => postAll(`http://${host}:${port}/?${query}`, headers));
  },
});

const ASYNC = { async_insert: "1", wait_for_async_insert: "1" };
const EAGER = { ...ASYNC, async_insert_use_adaptive_busy_timeout: "0", async_insert_busy_timeout_ms: "10" };

try {
  await race(stand, `${SENDERS} senders, 1,000 ${shape.name} events a request`, shape.records, [
    weir("Weir", false),
    weir("Weir, given table", true),
    direct("ClickHouse, synchronous", { async_insert: "0" }),
    direct("ClickHouse, async_insert", ASYNC),
    direct("ClickHouse, async_insert", EAGER),
  ]);
} finally {
  await stand.close();
}
