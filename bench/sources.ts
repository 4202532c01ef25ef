// `scheduler run` on files, Postgres and an Airbyte source, each beside its peer.
// `--source` picks among jsonl, csv, parquet, postgres, airbyte and quiet.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import pg from "pg";
import { installPython } from "../tools/python.ts";
import { flags, wantsSource } from "./flags.ts";
import { measure } from "./measure.ts";
import { writePrintingSource } from "./printing-source.ts";
import { type Job, race, timed } from "./race.ts";
import { whole } from "./report.ts";
import { SHAPES } from "./shapes.ts";
import { columnsOf, openStand, SCHEDULER, startScheduler } from "./stand.ts";
import { convertLines, type Extension, FORMATS, tabulateLines, writeLines } from "./stored-records.ts";

const stand = await openStand();
const scaled = (records: number) => Math.round(records * Number(flags.scale));
const chosenShape = SHAPES.find(({ name }) => name === flags.shape) ?? SHAPES[0];
const shape = { ...chosenShape, records: scaled(chosenShape.records) };
const pathOf = (name: string) => join(stand.directory, name);
const stem = pathOf("events");
const postgres = new pg.Client(stand.environment.DATABASE_URL);

const weir = (name: string, rows: number, source: object, destination = {}): Job => ({
  name,
  rows,
  run: async () =>
    measure(
      SCHEDULER,
      ["run", await stand.pipeline(source, { table: "events", ...destination })],
      undefined,
      stand.environment,
    ),
});

/** It is timed under each of these, and its best counts. */
const builtIn = (name: string, from: string): Job[] =>
  [1, 2].map((threads) => ({
    name,
    rows: shape.records,
    async run() {
      await stand.createTable(shape);
      return timed(() =>
        stand.command(
          `INSERT INTO bench.events SELECT * FROM ${from} SETTINGS date_time_input_format = 'best_effort', max_insert_threads = ${threads}`,
        ),
      );
    },
  }));

async function raceFiles(): Promise<void> {
  for (const extension of (Object.keys(FORMATS) as Extension[]).filter(wantsSource)) {
    const path = await convertLines(stand, shape, stem, extension);
    await race(stand, `A ${extension} file`, shape.records, [
      weir("Weir", shape.records, { file: { path } }),
      ...builtIn("file()", `file('${path}', ${FORMATS[extension]}, '${columnsOf(shape)}')`),
    ]);
  }
}

async function racePostgres(): Promise<void> {
  const table = await tabulateLines(stand, shape, stem, "events");
  const source = { postgres: { url: stand.environment.DATABASE_URL, tables: "events" } };
  await race(stand, "A Postgres table", shape.records, [
    weir("Weir, overwrite", shape.records, source),
    weir("Weir, append by cursor", shape.records, source, { mode: "append", cursor: "created_at" }),
    ...builtIn("postgresql()", table),
  ]);
}

/** PyAirbyte moves the source into its own cache, a local DuckDB, which is the quickest place that it has. */
async function raceAirbyte(
  title: string,
  command: string,
  config: object,
  stream: string,
  records: number,
): Promise<void> {
  const script = `import airbyte, json, sys, tempfile, time
source = airbyte.get_source("source-bench", local_executable=sys.argv[1], config=json.loads(sys.argv[2]), streams=[sys.argv[3]])
with tempfile.TemporaryDirectory() as directory:
    start = time.time()
    result = source.read(cache=airbyte.new_local_cache(cache_dir=directory))
    seconds = time.time() - start
    assert len(result[sys.argv[3]]) == ${records}
print("\\n", seconds)`;
  const python = `${await installPython("airbyte")}/python`;
  const env = { ...process.env, DO_NOT_TRACK: "1", AIRBYTE_OFFLINE_MODE: "1", NO_LIVE_PROGRESS: "1" };
  async function runPeer() {
    const { stdout } = await promisify(execFile)(python, ["-c", script, command, JSON.stringify(config), stream], {
      env,
      cwd: stand.directory,
      maxBuffer: 2 ** 28,
    });
    return { seconds: Number(stdout.trim().split("\n").at(-1)) };
  }
  await race(stand, title, records, [
    weir("Weir", records, { airbyte: { command, config, streams: [{ name: stream, mode: "append" }] } }),
    { name: "PyAirbyte", isSlow: true, run: runPeer },
  ]);
}

/** From the history: the run itself, on thirty tables of 10,000 rows. */
async function measureQuietRun(): Promise<void> {
  await postgres.query("create schema quiet");
  for (let table = 0; table < 30; table++)
    await postgres.query(
      `create table quiet.t${table} (id int primary key, at timestamptz); insert into quiet.t${table} select generate_series(1, 10000), now()`,
    );
  const file = await stand.pipeline(
    { postgres: { url: stand.environment.DATABASE_URL, schema: "quiet" } },
    { cursor: "at" },
    { name: "quiet", schedule: "2s" },
  );
  const serve = startScheduler(["serve", "--port", "0", file], stand.environment);
  const quiet = `select extract(epoch from ended_at - started_at) * 1000 as ms from weir_runs where cause = 'schedule' and status = 'succeeded' and counts ->> 'read' is null order by 1`;
  let rows: { ms: number }[] = [];
  for (; rows.length < 5; await sleep(1000)) ({ rows } = await postgres.query(quiet).catch(() => ({ rows: [] })));
  const { seconds } = await measure(SCHEDULER, ["sync", "quiet"], undefined, stand.environment);
  console.log(
    `\nWith nothing new in 30 Postgres tables, a run in serve takes ${whole(rows[2].ms)} ms, and \`scheduler sync\` ${whole(seconds * 1000)} ms from start to exit`,
  );
  await serve.stop();
}

try {
  await postgres.connect();
  if ([...Object.keys(FORMATS), "postgres"].some(wantsSource)) await writeLines(shape, stem);
  await raceFiles();
  if (wantsSource("postgres")) await racePostgres();
  if (wantsSource("airbyte")) {
    const [many, few] = [scaled(500_000), scaled(20_000)];
    await raceAirbyte(
      "An Airbyte source that prints a file",
      await writePrintingSource({ ...shape, records: many }, pathOf("source")),
      {},
      "events",
      many,
    );
    await raceAirbyte(
      "source-faker",
      `${await installPython("airbyte-source-faker")}/source-faker`,
      { count: few, seed: 1, parallelism: 2 },
      "users",
      few,
    );
  }
  if (wantsSource("quiet")) await measureQuietRun();
} finally {
  await postgres.end();
  await stand.close();
}
