// `scheduler run` beside ClickHouse's Kafka engine, on one preloaded topic.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { flags } from "./flags.ts";
import { measureLive, measureSlowServer } from "./kafka-live.ts";
import { cpuSecondsOf, measure, median } from "./measure.ts";
import { row, whole } from "./report.ts";
import { type FieldKind, recordMaker, SHAPES, type Shape } from "./shapes.ts";
import { openStand, SCHEDULER } from "./stand.ts";

const DEDUP = { dedup: { key: ["id"], window: "1h" } };
const TYPES: Partial<Record<FieldKind, string>> = {
  id: "Int64",
  integer: "Int64",
  number: "Float64",
  boolean: "Bool",
  timestamp: "DateTime64(6)",
};
/** The engine is timed under each of these, and its best counts. */
const ENGINE_SETTINGS = [
  "kafka_num_consumers = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 100000, kafka_poll_max_batch_size = 10000",
];

const stand = await openStand();
const columnsOf = ({ fields }: Shape) => fields.map(([name, kind]) => `${name} ${TYPES[kind] ?? "String"}`).join(", ");
const createTable = (shape: Shape) =>
  stand.command(
    `CREATE TABLE bench.events (${columnsOf(shape)}) ENGINE = MergeTree ORDER BY tuple() SETTINGS merge_selector_base = 20`,
  );
const countRows = async () => (await stand.rows("SELECT count() FROM bench.events"))[0][0];

interface Timing {
  seconds: number;
  cpuSeconds?: number;
  peakMegabytes?: number;
}

interface Job {
  name: string;
  dedups: boolean;
  run(shape: Shape): Promise<Timing>;
}

const weir = (name: string, source: object, prepare?: (shape: Shape) => Promise<unknown>): Job => ({
  name,
  dedups: "dedup" in source,
  async run(shape) {
    await prepare?.(shape);
    return measure(SCHEDULER, ["run", await stand.pipeline(shape.name, source)], undefined, stand.environment);
  },
});

/** From when its consumers have their partitions, until the last row can be read. */
async function runEngine(shape: Shape, settings: string): Promise<Timing> {
  await createTable(shape);
  await stand.command(`CREATE TABLE bench.queue (${columnsOf(shape)}) ENGINE = Kafka SETTINGS kafka_broker_list = '${stand.broker}',
    kafka_topic_list = '${shape.name}', kafka_group_name = '${randomUUID()}', kafka_format = 'JSONEachRow', kafka_flush_interval_ms = 500,
    kafka_poll_timeout_ms = 100, date_time_input_format = 'best_effort', ${settings}`);
  await stand.command("CREATE MATERIALIZED VIEW bench.pump TO bench.events AS SELECT * FROM bench.queue");
  const waiting =
    "SELECT count() = 0 OR min(length(assignments.partition_id)) = 0 FROM system.kafka_consumers WHERE database = 'bench'";
  while ((await stand.rows(waiting))[0][0] && (await countRows()) === 0) await sleep(20);
  const startMs = performance.now();
  while ((await countRows()) < shape.records) await sleep(50);
  return { seconds: (performance.now() - startMs) / 1000 };
}

const JOBS: Job[] = [
  weir("Weir, 1 h window", DEDUP),
  weir("Weir, 1 h window, given table", DEDUP, createTable),
  weir("Weir, no window", {}),
  ...ENGINE_SETTINGS.map((settings) => ({
    name: "Kafka engine, no dedup",
    dedups: false,
    run: (shape: Shape) => runEngine(shape, settings),
  })),
];

/** Returns the bytes sent. */
async function preload(shape: Shape): Promise<number> {
  const recordAt = recordMaker(shape, Number(flags.seed));
  let bytes = 0;
  function* lines() {
    for (let first = 0; first < shape.records; first += 1000) {
      const text = Array.from(
        { length: Math.min(1000, shape.records - first) },
        (_, index) => `${JSON.stringify(recordAt(first + index))}\n`,
      ).join("");
      bytes += text.length;
      yield text;
    }
  }
  const kcat = spawn(
    "kcat",
    [
      "-P",
      "-b",
      stand.broker,
      "-t",
      shape.name,
      "-X",
      "sticky.partitioning.linger.ms=0",
      "-X",
      "linger.ms=20",
      "-X",
      "max.in.flight=1",
    ],
    { stdio: ["pipe", "inherit", "inherit"] },
  );
  await Promise.all([pipeline(lines, kcat.stdin), once(kcat, "exit")]);
  return bytes - shape.records;
}

async function compare(shape: Shape): Promise<void> {
  const bytes = await preload(shape);
  const jobs = JOBS.filter(({ name }) => new RegExp(flags.only).test(name));
  const runs = jobs.map((): (Timing & { serverCpuSeconds: number })[] => []);
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [index, job] of jobs.entries()) {
      await stand.command("CREATE DATABASE bench");
      const serverCpuBefore = cpuSecondsOf(stand.clickhouse.process.pid);
      runs[index].push({
        ...(await job.run(shape)),
        serverCpuSeconds: cpuSecondsOf(stand.clickhouse.process.pid) - serverCpuBefore,
      });
      const [rows, expected] = [await countRows(), shape.records - (job.dedups ? Math.floor(shape.records / 6) : 0)];
      // The engine delivers at least once.
      if (job.name.startsWith("Weir") ? rows !== expected : rows < expected)
        throw new Error(`${job.name} stored ${rows} rows, not ${expected}.`);
      await stand.command("DROP DATABASE bench SYNC");
    }
  }
  console.log(`\nKafka, ${shape.name}: ${whole(shape.records)} messages of ${whole(bytes / shape.records)} bytes\n`);
  row("Job", "Seconds", "Records/s", "MB/s", "Time against Weir's", "Client CPU s", "Server CPU s", "Client MB");
  row(...Array(8).fill("---"));
  for (const name of new Set(jobs.map((job) => job.name))) {
    const [best] = runs
      .filter((_, index) => jobs[index].name === name)
      .map(median)
      .sort((a, b) => a.seconds - b.seconds);
    const { seconds, cpuSeconds, serverCpuSeconds, peakMegabytes } = best;
    const rates = [shape.records / seconds, bytes / 1e6 / seconds].map(whole);
    row(
      name,
      seconds.toFixed(2),
      ...rates,
      `${(seconds / median(runs[0]).seconds).toFixed(2)}x`,
      cpuSeconds?.toFixed(2) ?? "",
      serverCpuSeconds.toFixed(2),
      peakMegabytes ? whole(peakMegabytes) : "",
    );
  }
}

try {
  const shapes = SHAPES.filter(({ name }) => name !== "nested" && name === (flags.shape ?? name));
  for (const shape of shapes) await compare({ ...shape, records: Math.round(shape.records * Number(flags.scale)) });
  if (!flags.only) {
    await measureSlowServer(stand, shapes[0].name);
    await measureLive(stand, shapes[0], DEDUP);
  }
} finally {
  await stand.close();
}
