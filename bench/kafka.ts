// `scheduler run` beside ClickHouse's Kafka engine, on one preloaded topic.
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { engineJobs } from "./kafka-engine.ts";
import { measureLive, measureSlowServer } from "./kafka-live.ts";
import { measure } from "./measure.ts";
import { produce } from "./produce.ts";
import { type Job, race } from "./race.ts";
import { recordLines, SHAPES, type Shape, uniqueCount } from "./shapes.ts";
import { openStand, SCHEDULER } from "./stand.ts";

const DEDUP = { dedup: { key: ["id"], window: "1h" } };
const FORMAT = "kafka_format = 'JSONEachRow', date_time_input_format = 'best_effort'";

const [stand, kafka] = await Promise.all([openStand(), startKafka()]);
const { broker } = kafka;
const sourceOf = (topic: string) => ({ kafka: { brokers: [broker], topic } });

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
    ...engineJobs(stand, shape, broker, shape.name, FORMAT),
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
