// What replicas take off the busiest worker, and how long a stream waits when its worker stops.
import { setTimeout as sleep } from "node:timers/promises";
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { cpuSecondsOf } from "./measure.ts";
import { produce } from "./produce.ts";
import { row, whole } from "./report.ts";
import { recordLines, SHAPES, uniqueCount } from "./shapes.ts";
import { openStand, startScheduler } from "./stand.ts";

const WORKERS = 4;
const START_MS = 4000;
const WINDOW = { key: ["id"], window: "1h" };
const JOBS = [
  { name: "No window", topic: "events" },
  { name: "1 h window, keyed topic", topic: "keyed", dedup: WINDOW },
  { name: "1 h window, unkeyed topic", topic: "events", dedup: WINDOW },
];

const [stand, kafka] = await Promise.all([openStand(), startKafka()]);
const named = SHAPES.find(({ name }) => name === flags.shape) ?? SHAPES[0];
const shape = { ...named, records: Math.round(named.records * Number(flags.scale)) };
const sourceOf = (topic: string) => ({ kafka: { brokers: [kafka.broker], topic } });
const workers: ReturnType<typeof startScheduler>[] = [];

const command = (...args: string[]) => startScheduler(args, stand.environment).exited;

async function addWorker(): Promise<void> {
  workers.push(startScheduler(["serve", "--port", "0"], stand.environment));
  await sleep(START_MS);
}

async function untilRows(count: number): Promise<void> {
  const stored = async () => (await stand.rows("SELECT count() FROM bench.events").catch(() => [[0]]))[0][0];
  while ((await stored()) < count) await sleep(100);
  if ((await stored()) !== count) throw new Error(`The table has ${await stored()} rows, not ${count}.`);
}

/** Each line begins with its record's id, and a tab. */
function* keyedLines(): Iterable<string> {
  for (const lines of recordLines(shape, Number(flags.seed))) yield lines.replace(/^\{"id":(\d+)/gm, "$1\t$&");
}

/** Returns each worker's CPU seconds. */
async function load(replicas: number, { topic, dedup }: (typeof JOBS)[number]): Promise<number[]> {
  const file = await stand.pipeline({ ...sourceOf(topic), dedup }, {}, { name: "shared", replicas });
  const before = workers.map(({ child }) => cpuSecondsOf(child.pid));
  await command("apply", file);
  await untilRows(dedup ? uniqueCount(shape) : shape.records);
  const seconds = workers.map(({ child }, index) => cpuSecondsOf(child.pid) - before[index]);
  await command("delete", "shared");
  await stand.command("DROP DATABASE bench SYNC");
  return seconds;
}

/** From the signal until a record that is sent after it can be read. The one worker that runs the stream gets it. */
async function timeTakeover(signal: "SIGTERM" | "SIGSTOP", rows: number): Promise<void> {
  const [holder] = workers.splice(0, 1);
  await addWorker();
  const startMs = performance.now();
  holder.child.kill(signal);
  if (signal === "SIGTERM") await holder.exited;
  await produce(kafka.broker, "quiet", [`{"id":${rows}}\n`]);
  await untilRows(rows);
  console.log(`After ${signal}, another worker is loading in ${((performance.now() - startMs) / 1000).toFixed(1)} s`);
  holder.child.kill("SIGKILL");
}

try {
  await produce(kafka.broker, "events", recordLines(shape, Number(flags.seed)));
  await produce(kafka.broker, "keyed", keyedLines(), "\\n", "none", ["-K", "\t", "-X", "partitioner=murmur2"]);
  for (let index = 0; index < WORKERS; index++) await addWorker();
  // So that no worker's first job pays for its compiler.
  for (const job of JOBS.slice(1)) await load(WORKERS, job);
  console.log(`\nReplicas, ${shape.name}: ${whole(shape.records)} records\n`);
  row("Job", "Replicas", "Busiest worker's CPU s", "All workers' CPU s");
  row("---", "---", "---", "---");
  for (const job of JOBS)
    for (const replicas of [1, 2, WORKERS]) {
      const seconds = await load(replicas, job);
      const figures = [Math.max(...seconds), seconds.reduce((sum, one) => sum + one)].map((one) => one.toFixed(2));
      row(job.name, `${replicas}`, ...figures);
    }
  console.log();
  for (const worker of workers.splice(1)) await worker.stop();
  await produce(kafka.broker, "quiet", ['{"id":1}\n']);
  await command("apply", await stand.pipeline(sourceOf("quiet"), { batch: { max_delay: "50ms" } }));
  await untilRows(1);
  await timeTakeover("SIGTERM", 2);
  await timeTakeover("SIGSTOP", 3);
} finally {
  await Promise.all(workers.map((worker) => worker.stop()));
  await Promise.all([stand.close(), kafka.stop()]);
}
