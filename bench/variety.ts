// Each way in, on inputs of many kinds, against its own rate on ordinary records.
// `--source` picks among connector, airbyte, kafka, filter, join, http, jsonl, csv, parquet and postgres, and `--only`
// among the inputs.
import { createReadStream } from "node:fs";
import { rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import kafkajs from "kafkajs";
import { Relay } from "../tools/relay.ts";
import { startKafka } from "../tools/servers.ts";
import { flags, wantsSource } from "./flags.ts";
import { measure } from "./measure.ts";
import { messagesOf, writePrintingSource } from "./printing-source.ts";
import { produce } from "./produce.ts";
import { isChosen, runRounds, type Timing } from "./race.ts";
import { row, whole } from "./report.ts";
import { pushToServe } from "./senders.ts";
import { catalogOf, recordLines } from "./shapes.ts";
import { CONNECTOR, openStand, SCHEDULER } from "./stand.ts";
import { convertLines, type Extension, tabulateLines, writeLines } from "./stored-records.ts";
import { JOIN, userLines } from "./users.ts";
import { HALVES, isFlat, OF_AIRBYTE, OF_KAFKA, OF_RECORDS, REMOTE, SIZES, type Variant, withUser } from "./variants.ts";

/** Sets an input up, and returns its size and the job that loads it. */
type Prepare = (variant: Variant, id: string) => Promise<{ bytes: number; run(): Promise<Timing> }>;

const FILTER = "user_id >= 0 and user_id % 7 != 7";
const COMPUTED = { shard: "user_id % 16", score: "user_id * 1.2", kind: "user_id < 500 ? 'test' : 'live'" };

const seed = Number(flags.seed);
const stand = await openStand();
const { connection } = stand.clickhouse;
const relay = await Relay.to(connection.port);
// Weir does not know this spelling of loopback, so it compresses as it would for a remote server.
const connectionOf = ({ delayMs }: Variant) =>
  delayMs ? { ...connection, host: "127.1", port: relay.port } : connection;
relay.delayMs = (REMOTE.delayMs ?? 0) / 2;

async function runPipeline(variant: Variant, source: object, more?: object): Promise<Timing> {
  const table = variant.streams ? undefined : "events";
  const file = await stand.pipeline(source, { clickhouse: connectionOf(variant), table }, more);
  return measure(SCHEDULER, ["run", file], undefined, stand.environment);
}

/** Brings a file into the page cache. */
const warm = (path: string) => finished(createReadStream(path, { highWaterMark: 2 ** 22 }).resume());

/** The connector reads the file that the source prints. */
const sources = new Map<Variant, string>();
async function printed(variant: Variant, id: string, run: (command: string) => Promise<Timing>) {
  const command = sources.get(variant) ?? (await writePrintingSource(variant, join(stand.directory, id)));
  sources.set(variant, command);
  return {
    bytes: (await stat(messagesOf(command))).size,
    run: () => warm(messagesOf(command)).then(() => run(command)),
  };
}

const connector: Prepare = (variant, id) =>
  printed(variant, id, async (command) => {
    const [config, catalog] = ["config.json", "catalog.json"].map((name) => join(stand.directory, name));
    await writeFile(config, JSON.stringify({ ...connectionOf(variant), database: "bench" }));
    await writeFile(catalog, JSON.stringify(catalogOf(variant, "append")));
    return measure(CONNECTOR, ["write", "--config", config, "--catalog", catalog], { path: messagesOf(command) });
  });

const airbyte: Prepare = (variant, id) =>
  printed(variant, id, (command) => {
    const streams = catalogOf(variant, "append").streams.map(({ stream }) => ({ name: stream.name, mode: "append" }));
    return runPipeline(variant, { airbyte: { command, config: {}, streams } });
  });

const topicOf = (broker: string, topic: string) => ({ kafka: { brokers: [broker], topic } });

/** Returns the size of its records. */
async function fillTopic(broker: string, topic: string, variant: Variant): Promise<number> {
  const admin = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING }).admin();
  const configEntries = [{ name: "max.message.bytes", value: "2000000" }];
  await admin.createTopics({ topics: [{ topic, numPartitions: variant.partitions ?? 4, configEntries }] });
  await admin.disconnect();
  return produce(broker, topic, recordLines(variant, seed), undefined, variant.codec);
}

/** `stagesOf` gives more of the pipeline. Ways in that have the same input share its topic. */
const topics = new Map<Variant, { topic: string; bytes: number }>();
const fromKafka =
  (broker: string, stagesOf?: (events: object) => object): Prepare =>
  async (variant, id) => {
    const { topic, bytes } = topics.get(variant) ?? { topic: id, bytes: await fillTopic(broker, id, variant) };
    topics.set(variant, { topic, bytes });
    const source = topicOf(broker, topic);
    return { bytes, run: () => runPipeline(variant, source, stagesOf?.({ name: "events", ...source })) };
  };

async function compareKafka(broker: string): Promise<void> {
  await compare("kafka", "run, from Kafka", [...OF_RECORDS, ...OF_KAFKA, REMOTE, ...SIZES], fromKafka(broker));
  // They come first, so that no event waits.
  await produce(broker, "users", userLines());
  const users = { name: "users", ...topicOf(broker, "users") };
  const filtered = (events: object) => ({ sources: [{ ...events, filter: FILTER }], transform: { set: COMPUTED } });
  const joined = (events: object) => ({ sources: [events, users], join: JOIN });
  const variants = HALVES.map(withUser);
  await compare(
    "filter",
    "run, from Kafka, with a filter and 3 computed fields",
    variants,
    fromKafka(broker, filtered),
  );
  await compare("join", "run, from Kafka, with a join", variants, fromKafka(broker, joined));
}

/** Files and tables are made from the same JSON Lines, whose size counts for all. */
const stems = new Map<Variant, string>();
async function written(variant: Variant, id: string) {
  const stem = stems.get(variant) ?? join(stand.directory, id);
  if (!stems.has(variant)) await writeLines(variant, stem);
  stems.set(variant, stem);
  return { stem, bytes: (await stat(`${stem}.jsonl`)).size };
}

const fromFile =
  (extension: Extension): Prepare =>
  async (variant, id) => {
    const { stem, bytes } = await written(variant, id);
    const path = await convertLines(stand, variant, stem, extension);
    return { bytes, run: () => warm(path).then(() => runPipeline(variant, { file: { path } })) };
  };

const postgres: Prepare = async (variant, id) => {
  const { stem, bytes } = await written(variant, id);
  await tabulateLines(stand, variant, stem, id);
  const source = { postgres: { url: stand.environment.DATABASE_URL, tables: id } };
  return { bytes, run: () => runPipeline(variant, source) };
};

const http: Prepare = async (variant) => {
  const pieces = [...recordLines(variant, seed)];
  // Laps share their bodies.
  const byText = new Map([...new Set(pieces)].map((lines) => [lines, Buffer.from(lines)]));
  const bodies = pieces.flatMap((lines) => byText.get(lines) ?? []);
  const bytes = bodies.reduce((sum, { length }) => sum + length, 0);
  return { bytes, run: () => pushToServe(stand, bodies, variant.records) };
};

async function compare(name: string, title: string, all: Variant[], prepare: Prepare): Promise<void> {
  if (!wantsSource(name)) return;
  const variants = all.filter((variant, index) => index === 0 || isChosen(variant));
  const jobs = [];
  for (const [index, variant] of variants.entries())
    jobs.push({
      name: variant.name,
      rows: variant.records,
      isSlow: variant.isSlow,
      ...(await prepare(variant, `${name}${index}`)),
    });
  const medians = await runRounds(stand, jobs);
  const rates = jobs.map(({ bytes }, index) => bytes / 1e6 / medians[index].seconds);
  console.log(`\n${title}\n`);
  row("Input", "Records", "Seconds", "MB/s", "Against ordinary", "Client CPU s", "Server CPU s", "Client MB");
  row(...Array(8).fill("---"));
  for (const [index, { seconds, cpuSeconds = 0, serverCpuSeconds, peakMegabytes = 0 }] of medians.entries())
    row(
      jobs[index].name,
      whole(jobs[index].rows),
      seconds.toFixed(2),
      whole(rates[index]),
      `${(rates[index] / rates[0]).toFixed(2)}x`,
      cpuSeconds.toFixed(2),
      serverCpuSeconds.toFixed(2),
      whole(peakMegabytes),
    );
}

try {
  await compare("connector", "connector write", [...OF_RECORDS, ...OF_AIRBYTE, REMOTE, ...SIZES], connector);
  await compare("airbyte", "run, from an Airbyte source", [OF_RECORDS[0], ...OF_AIRBYTE, REMOTE, ...SIZES], airbyte);
  for (const command of sources.values()) await rm(messagesOf(command));
  if (["kafka", "filter", "join"].some(wantsSource)) {
    const kafka = await startKafka();
    await compareKafka(kafka.broker).finally(kafka.stop);
  }
  await compare("http", "serve, pushed over HTTP", [...OF_RECORDS, ...SIZES], http);
  await compare("jsonl", "run, from a JSON Lines file", HALVES, fromFile("jsonl"));
  await compare("csv", "run, from a CSV file", HALVES.filter(isFlat), fromFile("csv"));
  await compare("parquet", "run, from a Parquet file", HALVES.filter(isFlat), fromFile("parquet"));
  await compare("postgres", "run, from a Postgres table", HALVES, postgres);
} finally {
  relay.close();
  await stand.close();
}
