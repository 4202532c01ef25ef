import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, type Timing, timed } from "./race.ts";
import type { Shape } from "./shapes.ts";
import { columnsOf, type Stand } from "./stand.ts";

/** The engine is timed under each of these, and its best counts. */
const ENGINE_SETTINGS = [
  "kafka_num_consumers = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 500000",
  "kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 100000, kafka_poll_max_batch_size = 10000",
];

/** From when its consumers have their partitions, until the last row can be read. */
async function runEngine(stand: Stand, shape: Shape, settings: string): Promise<Timing> {
  const countRows = async () => (await stand.rows("SELECT count() FROM bench.events"))[0][0];
  await stand.createTable(shape);
  await stand.command(`CREATE TABLE bench.queue (${columnsOf(shape)}) ENGINE = Kafka SETTINGS
    kafka_group_name = '${randomUUID()}', kafka_flush_interval_ms = 500, kafka_poll_timeout_ms = 100, ${settings}`);
  await stand.command("CREATE MATERIALIZED VIEW bench.pump TO bench.events AS SELECT * FROM bench.queue");
  const waiting =
    "SELECT count() = 0 OR min(length(assignments.partition_id)) = 0 FROM system.kafka_consumers WHERE database = 'bench'";
  while ((await stand.rows(waiting))[0][0] && (await countRows()) === 0) await sleep(20);
  return timed(async () => {
    while ((await countRows()) < shape.records) await sleep(50);
  });
}

/** ClickHouse's Kafka engine on one topic. `format` has the settings that say how to read it. */
export const engineJobs = (stand: Stand, shape: Shape, broker: string, topic: string, format: string): Job[] =>
  ENGINE_SETTINGS.map((settings) => ({
    name: "Kafka engine, no dedup",
    rows: shape.records,
    mayRepeat: true,
    run: () =>
      runEngine(stand, shape, `kafka_broker_list = '${broker}', kafka_topic_list = '${topic}', ${format}, ${settings}`),
  }));
