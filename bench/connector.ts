// `connector write` beside its peers, on one server.
import { createReadStream } from "node:fs";
import { mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { createClient } from "@clickhouse/client";
import { startEmbeddedClickHouse } from "../connector/engine/clickhouse/embedded.ts";
import { flags } from "./flags.ts";
import { cpuSecondsOf, type Measure, measure, median } from "./measure.ts";
import { row, whole } from "./report.ts";
import { catalogOf, SHAPES, type Shape, writeMessages } from "./shapes.ts";

const CONNECTOR = "../bin/connector.js";
const MEMORY_REPEATS = 5;
/** The server peer is timed under each of these, and its best counts. */
const SERVER_SETTINGS = [
  {},
  { max_insert_threads: 2, min_insert_block_size_rows: 100_000, min_insert_block_size_bytes: 2 ** 25 },
  {
    min_insert_block_size_rows: 200_000,
    input_format_parallel_parsing: 1,
    min_chunk_bytes_for_parallel_parsing: 2 ** 20,
  },
];

const directory = await mkdtemp(join(tmpdir(), "weir-bench-"));
const server = await startEmbeddedClickHouse({ directory });
const { host, port, username, password } = server.connection;
const client = createClient({ url: `http://${host}:${port}`, username, password });
const [inputPath, configPath, catalogPath] = ["input.jsonl", "config.json", "catalog.json"].map((name) =>
  join(directory, name),
);

async function scalar(query: string): Promise<string> {
  return (await (await client.query({ query, format: "TabSeparated" })).text()).trim();
}

type Run = Measure & { serverCpuSeconds: number };

interface Job {
  name: string;
  config?: object;
  mode?: "append_dedup";
  peer?: [kind: string, settings: object];
  /** Runs in the first round only. */
  isSlow?: boolean;
}

const JOBS: Job[] = [
  { name: "Weir" },
  { name: "Weir, 1 h window", config: { streams: [{ name: "events", dedup: { key: ["id"], window: "1h" } }] } },
  { name: "Weir, dedupe mode", mode: "append_dedup" },
  ...SERVER_SETTINGS.map((settings): Job => ({ name: "ClickHouse parsing", peer: ["server", settings] })),
  { name: "Plain client", peer: ["client", {}], isSlow: true },
  { name: "Plain client, overlapped", peer: ["overlapped", {}], isSlow: true },
];

/** Each run starts with no table, and must end with the right number of rows. */
async function run(shape: Shape, job: Job, repeats = 1): Promise<Run> {
  await writeFile(configPath, JSON.stringify({ ...server.connection, database: "bench", ...job.config }));
  await writeFile(catalogPath, JSON.stringify(catalogOf(shape, job.mode ?? "append")));
  // Every job should find its input in the page cache.
  await finished(createReadStream(inputPath, { highWaterMark: 2 ** 22 }).resume());
  const feed = { path: inputPath, pipedTimes: flags.pipe || repeats > 1 ? repeats : undefined };
  const serverCpuBefore = cpuSecondsOf(server.process.pid);
  const result = job.peer
    ? await measure("./peer.js", [job.peer[0], shape.name, configPath, JSON.stringify(job.peer[1])], feed)
    : await measure(CONNECTOR, ["write", "--config", configPath, "--catalog", catalogPath], feed);
  const serverCpuSeconds = cpuSecondsOf(server.process.pid) - serverCpuBefore;
  const rows = Number(await scalar(`SELECT count() FROM bench.events ${job.mode ? "FINAL" : ""}`));
  const expected = job.config || job.mode ? shape.records - Math.floor(shape.records / 6) : shape.records * repeats;
  if (rows !== expected) throw new Error(`${job.name} stored ${rows} rows, not ${expected}.`);
  await client.command({ query: "DROP DATABASE bench SYNC" });
  return { ...result, serverCpuSeconds };
}

async function compare(shape: Shape): Promise<void> {
  await writeMessages(shape, Number(flags.seed), inputPath);
  const { size } = await stat(inputPath);
  const jobs = JOBS.filter(({ name }) => new RegExp(flags.only).test(name));
  const runs = jobs.map((): Run[] => []);
  // Rounds interleave the jobs, so that a slow spell of the machine falls on all alike.
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [index, job] of jobs.entries()) {
      if (round === 0 || !job.isSlow) runs[index].push(await run(shape, job));
    }
  }
  const best = new Map<string, Run>();
  for (const [index, { name }] of jobs.entries()) {
    const result = median(runs[index]);
    if (result.seconds < (best.get(name)?.seconds ?? Number.POSITIVE_INFINITY)) best.set(name, result);
  }
  console.log(
    `\n${shape.name}: ${whole(shape.records)} records, ${shape.fields.length} fields, ${whole(size / shape.records)} bytes each\n`,
  );
  row("Job", "Seconds", "Records/s", "MB/s", "Time against Weir's", "Client CPU s", "Server CPU s", "Client MB");
  row(...Array(8).fill("---"));
  const baseline = median(runs[0]).seconds;
  for (const [name, { seconds, cpuSeconds, serverCpuSeconds, peakMegabytes }] of best) {
    const rates = [shape.records / seconds, size / 1e6 / seconds].map(whole);
    row(
      name,
      seconds.toFixed(2),
      ...rates,
      `${(seconds / baseline).toFixed(2)}x`,
      cpuSeconds.toFixed(2),
      serverCpuSeconds.toFixed(2),
      whole(peakMegabytes),
    );
  }
  if (shape.name === "narrow" && !flags.only) {
    const { seconds, peakMegabytes } = await run(shape, JOBS[0], MEMORY_REPEATS);
    console.log(
      `\n${whole(shape.records * MEMORY_REPEATS)} records: ${seconds.toFixed(1)} s, ${whole(peakMegabytes)} MB at the peak`,
    );
  }
}

try {
  console.log(
    `${cpus().length} x ${cpus()[0].model}, Node ${process.version}, ClickHouse ${await scalar("SELECT version()")}`,
  );
  const specRuns: Measure[] = [];
  while (specRuns.length < 9) specRuns.push(await measure(CONNECTOR, ["spec"]));
  console.log(`\nspec: ${whole(median(specRuns).seconds * 1000)} ms`);
  for (const shape of SHAPES.filter(({ name }) => name === (flags.shape ?? name))) {
    await compare({ ...shape, records: Math.round(shape.records * Number(flags.scale)) });
  }
} finally {
  await client.close();
  await server.stop();
  await rm(directory, { recursive: true });
}
