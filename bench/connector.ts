// `connector write` beside its peers, on one server.
import { createReadStream } from "node:fs";
import { stat, writeFile } from "node:fs/promises";
import { cpus } from "node:os";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { flags } from "./flags.ts";
import { type Measure, measure, median } from "./measure.ts";
import { type Job, race } from "./race.ts";
import { whole } from "./report.ts";
import { catalogOf, SHAPES, type Shape, uniqueCount, writeMessages } from "./shapes.ts";
import { CONNECTOR, openClickHouse } from "./stand.ts";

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

const server = await openClickHouse();
const [inputPath, configPath, catalogPath] = ["input.jsonl", "config.json", "catalog.json"].map((name) =>
  join(server.directory, name),
);

async function feed(
  shape: Shape,
  script: string,
  args: string[],
  { config = {}, isDedupe = false, repeats = 1 } = {},
): Promise<Measure> {
  await writeFile(configPath, JSON.stringify({ ...server.clickhouse.connection, database: "bench", ...config }));
  await writeFile(catalogPath, JSON.stringify(catalogOf(shape, isDedupe ? "append_dedup" : "append")));
  // Every job should find its input in the page cache.
  await finished(createReadStream(inputPath, { highWaterMark: 2 ** 22 }).resume());
  return measure(script, args, { path: inputPath, pipedTimes: flags.pipe || repeats > 1 ? repeats : undefined });
}

async function compare(shape: Shape): Promise<void> {
  await writeMessages(shape, Number(flags.seed), inputPath);
  const { records } = shape;
  const write = (options = {}) =>
    feed(shape, CONNECTOR, ["write", "--config", configPath, "--catalog", catalogPath], options);
  const peer = (name: string, kind: string, settings = {}): Job => ({
    ...{ name, rows: records, isSlow: kind !== "server" },
    run: () => feed(shape, "./peer.js", [kind, shape.name, configPath, JSON.stringify(settings)]),
  });
  const config = { streams: [{ name: "events", dedup: { key: ["id"], window: "1h" } }] };
  await race(
    server,
    `Connector, ${shape.name}, ${shape.fields.length} fields in ${whole((await stat(inputPath)).size / records)} bytes`,
    records,
    [
      { name: "Weir", rows: records, run: write },
      { name: "Weir, 1 h window", rows: uniqueCount(shape), run: () => write({ config }) },
      { name: "Weir, dedupe mode", rows: uniqueCount(shape), run: () => write({ isDedupe: true }) },
      { name: "Weir, 2 threads", rows: records, run: () => write({ config: { threads: 2 } }) },
      ...SERVER_SETTINGS.map((settings) => peer("ClickHouse parsing", "server", settings)),
      peer("Plain client", "client"),
      peer("Plain client, overlapped", "overlapped"),
    ],
  );
  if (shape.name === "narrow" && !flags.only) {
    const { seconds, peakMegabytes } = await write({ repeats: MEMORY_REPEATS });
    const [[rows]] = await server.rows("SELECT count() FROM bench.events");
    console.log(`\n${whole(rows)} records: ${seconds.toFixed(1)} s, ${whole(peakMegabytes)} MB at the peak`);
    await server.command("DROP DATABASE bench SYNC");
  }
}

try {
  console.log(
    `${cpus().length} x ${cpus()[0].model}, Node ${process.version}, ClickHouse ${await server.cells("SELECT version()")}`,
  );
  const specRuns: Measure[] = [];
  while (specRuns.length < 9) specRuns.push(await measure(CONNECTOR, ["spec"]));
  console.log(`\nspec: ${whole(median(specRuns).seconds * 1000)} ms`);
  for (const shape of SHAPES.filter(({ name }) => name === (flags.shape ?? name)))
    await compare({ ...shape, records: Math.round(shape.records * Number(flags.scale)) });
} finally {
  await server.close();
}
