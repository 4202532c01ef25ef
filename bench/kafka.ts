// `scheduler run` beside ClickHouse's Kafka engine, on one preloaded topic.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { measureLive, measureSlowServer } from "./kafka-live.ts";
import { measure } from "./measure.ts";
import { produce } from "./produce.ts";
import { type Job, race, type Timing, timed } from "./race.ts";
import { recordLines, SHAPES, type Shape, uniqueCount } from "./shapes.ts";
import { columnsOf, openStand, SCHEDULER } from "./stand.ts";

const DEDUP = { dedup: { key: ["id"], window: "1h" } };
/** The engine is timed under each of these, and its best counts. */
const ENGINE_SETTINGS = [
  "kafka_num_consumers = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 100000, kafka_poll_max_batch_size = 10000",
];

const [stand, kafka] = await Promise.all([openStand(), startKafka()]);
const { broker } = kafka;
const sourceOf = (topic: string) => ({ kafka: { brokers: [broker], topic } });
const countRows = async () => (await stand.rows("SELECT count() FROM bench.events"))[0][0];

/** From when its consumers have their partitions, until the last row can be read. */
async function runEngine(shape: Shape, settings: string): Promise<Timing> {
  await stand.createTable(shape);
  await stand.command(`CREATE TABLE bench.queue (${columnsOf(shape)}) ENGINE = Kafka SETTINGS kafka_broker_list = '${broker}',
    kafka_topic_list = '${shape.name}', kafka_group_name = '${randomUUID()}', kafka_format = 'JSONEachRow', kafka_flush_interval_ms = 500,
    kafka_poll_timeout_ms = 100, date_time_input_format = 'best_effort', ${settings}`);
  await stand.command("CREATE MATERIALIZED VIEW bench.pump TO bench.events AS SELECT * FROM bench.queue");
  const waiting =
    "SELECT count() = 0 OR min(length(assignments.partition_id)) = 0 FROM system.kafka_consumers WHERE database = 'bench'";
  while ((await stand.rows(waiting))[0][0] && (await countRows()) === 0) await sleep(20);
  return timed(async () => {
    while ((await countRows()) < shape.records) await sleep(50);
  });
}

async function compare(shape: Shape): Promise<void> {
  const bytes = (await produce(broker, shape.name, recordLines(shape, Number(flags.seed)))) / shape.records - 1;
  const weir = (name: string, more: object, isGiven = false): Job => ({
    name,
    rows: "dedup" in more ? uniqueCount(shape) : shape.records,
    async run() {
      if (isGiven) await stand.createTable(shape);
      return measure(
        SCHEDULER,
        ["run", await stand.pipeline({ ...sourceOf(shape.name), ...more })],
        undefined,
        stand.environment,
      );
    },
  });
  await race(stand, `Kafka, messages of ${Math.round(bytes)} bytes`, shape.records, [
    weir("Weir, 1 h window", DEDUP),
    weir("Weir, 1 h window, given table", DEDUP, true),
    weir("Weir, no window", {}),
    ...ENGINE_SETTINGS.map((settings) => ({
      name: "Kafka engine, no dedup",
      rows: shape.records,
      mayRepeat: true,
      run: () => runEngine(shape, settings),
    })),
  ]);
}

try {
  const shapes = SHAPES.filter(({ name }) => name !== "nested" && name === (flags.shape ?? name));
  for (const shape of shapes) await compare({ ...shape, records: Math.round(shape.records * Number(flags.scale)) });
  if (!flags.only) {
    await measureSlowServer(stand, sourceOf(shapes[0].name));
    await measureLive(stand, shapes[0], { ...sourceOf("live"), ...DEDUP });
  }
} finally {
  await Promise.all([stand.close(), kafka.stop()]);
}
