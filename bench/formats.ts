// `scheduler run` beside ClickHouse's Kafka engine, on the same Avro and Protobuf topics.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import avro from "avsc";
import protobuf from "protobufjs";
import { framed, startRegistry } from "../tools/schema-registry.ts";
import { startKafka } from "../tools/servers.ts";
import { flags } from "./flags.ts";
import { engineJobs } from "./kafka-engine.ts";
import { measure } from "./measure.ts";
import { produce } from "./produce.ts";
import { race } from "./race.ts";
import { type FieldKind, recordLines, SHAPES, type Shape } from "./shapes.ts";
import { openStand, SCHEDULER } from "./stand.ts";

/** Messages are binary, so they are parted by what none of them has. */
const DELIMITER = "<end-of-message>";
const TYPES: Partial<Record<FieldKind, { avro: string | object; protobuf: string }>> = {
  id: { avro: "long", protobuf: "int64" },
  integer: { avro: "long", protobuf: "int64" },
  number: { avro: "double", protobuf: "double" },
  boolean: { avro: "boolean", protobuf: "bool" },
  // In Protobuf it is text, which both read into a time column.
  timestamp: { avro: { type: "long", logicalType: "timestamp-micros" }, protobuf: "string" },
};

interface Format {
  name: string;
  encode(record: Record<string, unknown>): Uint8Array;
  weir: object;
  engine: string;
}

const [stand, kafka, registry] = await Promise.all([openStand(), startKafka(), startRegistry()]);

function avroFormat({ name, fields }: Shape): Format {
  const types = fields.map(([name, kind]) => ({ name, type: TYPES[kind]?.avro ?? "string" }));
  const schema = { type: "record", name: "Event", fields: types };
  const [id, type] = [registry.register(name, schema), avro.Type.forSchema(schema as avro.Schema)];
  const times = fields.filter(([, kind]) => kind === "timestamp").map(([name]) => name);
  return {
    name: "Avro",
    encode(record) {
      for (const name of times) record[name] = Date.parse(String(record[name])) * 1000;
      return framed(id, type.toBuffer(record));
    },
    weir: { registry: { url: registry.url } },
    engine: `kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '${registry.url}'`,
  };
}

/** Bare, since the engine does not read Confluent's framing of Protobuf. */
async function protobufFormat({ name, fields }: Shape): Promise<Format> {
  const lines = fields.map(([name, kind], index) => `${TYPES[kind]?.protobuf ?? "string"} ${name} = ${index + 1};`);
  const text = `syntax = "proto3"; message Event { ${lines.join(" ")} }`;
  const path = join(stand.directory, `${name}.proto`);
  await writeFile(path, text);
  const type = protobuf.parse(text, { keepCase: true }).root.lookupType("Event");
  return {
    name: "Protobuf",
    encode: (record) => type.encode(record).finish(),
    weir: { format: "protobuf", schema_file: path },
    engine: `kafka_format = 'ProtobufSingle', format_schema_source = 'string', format_schema = '${text}', format_schema_message_name = 'Event'`,
  };
}

function* messagesOf(shape: Shape, { encode }: Format): Generator<Buffer> {
  const delimiter = Buffer.from(DELIMITER);
  for (const lines of recordLines(shape, Number(flags.seed))) {
    const records = lines.split("\n").filter(Boolean);
    yield Buffer.concat(records.flatMap((line) => [encode(JSON.parse(line)), delimiter]));
  }
}

async function compare(shape: Shape, format: Format): Promise<void> {
  const { broker } = kafka;
  const topic = `${shape.name}-${format.name}`;
  const bytes = (await produce(broker, topic, messagesOf(shape, format), DELIMITER)) / shape.records - DELIMITER.length;
  const weir = (name: string, isGiven: boolean) => ({
    name,
    rows: shape.records,
    async run() {
      if (isGiven) await stand.createTable(shape);
      const file = await stand.pipeline({ kafka: { brokers: [broker], topic, ...format.weir } });
      return measure(SCHEDULER, ["run", file], undefined, stand.environment);
    },
  });
  await race(stand, `${format.name}, messages of ${Math.round(bytes)} bytes`, shape.records, [
    weir("Weir", false),
    weir("Weir, given table", true),
    ...engineJobs(stand, shape, broker, topic, format.engine),
  ]);
}

try {
  for (const shape of SHAPES.filter(({ name }) => name !== "nested" && name === (flags.shape ?? name))) {
    const scaled = { ...shape, records: Math.round(shape.records * Number(flags.scale)) };
    await compare(scaled, avroFormat(shape));
    await compare(scaled, await protobufFormat(shape));
  }
} finally {
  registry.stop();
  await Promise.all([stand.close(), kafka.stop()]);
}
