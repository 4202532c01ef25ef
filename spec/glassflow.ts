// GlassFlow's pipeline files. The schemas keep the files' shape and strip unknown keys, so those can be named afterwards.
import { z } from "zod";
import { lowerCased } from "./parse.ts";
import { choice } from "./sources.ts";
import { expressionSchema } from "./stages.ts";

const name = z.string().trim().min(1);
/** GlassFlow exports what is not set as empty text. */
const blankOr = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === "" ? undefined : value), schema.optional());
const text = blankOr(z.string("must be text; put it in quotes"));
const flag = z.union([z.boolean(), z.stringbool()], "must be true or false").optional();
const port = blankOr(z.union([z.int(), z.string().trim()], "must be a port number"));
const duration = z.string('must be a length of time with its unit, such as "1h"').trim();
const key = z.union([name, z.array(name).min(1)], "must name a field");
const anything = z.unknown().optional();
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).default([]);

const fields = listOf(z.object({ name, type: text }));

const kafkaConnection = z.object({
  brokers: z.union([name, z.array(name).min(1)], "must list the brokers"),
  protocol: blankOr(choice("plaintext", "ssl", "sasl_plaintext", "sasl_ssl")),
  mechanism: text,
  username: text,
  password: text,
  skip_auth: flag,
  root_ca: text,
  client_cert: text,
  client_key: text,
  skip_tls_verification: flag,
  kerberos_service_name: text,
  kerberos_realm: text,
  kerberos_keytab: text,
  kerberos_config: text,
});

const topicShape = {
  consumer_group_initial_offset: text,
  schema_registry: z.looseObject({ url: text, api_key: text, api_secret: text }).optional(),
  schema_version: anything,
  schema_fields: fields,
};

const OTLP_TYPES = ["otlp.logs", "otlp.traces", "otlp.metrics"] as const;

const kafkaSource = z.object({
  type: z.literal("kafka"),
  source_id: name,
  topic: name,
  connection_params: kafkaConnection,
  ...topicShape,
  format: text,
  schema: anything,
});

const withLowerCaseType = (value: unknown) =>
  typeof value === "object" && value !== null && "type" in value ? { ...value, type: lowerCased(value.type) } : value;

const source = z.preprocess(
  withLowerCaseType,
  z.discriminatedUnion("type", [kafkaSource, z.object({ type: z.enum(OTLP_TYPES), source_id: name })]),
);

const outputs = z.array(z.object({ expression: expressionSchema, output_name: name, output_type: text }));

const step = <Type extends string, Config extends z.ZodRawShape>(type: Type, config: Config) =>
  z.object({ type: z.literal(type), source_id: text, config: z.object(config) });

const transform = z.preprocess(
  withLowerCaseType,
  z.discriminatedUnion("type", [
    step("dedup", { key, time_window: duration }),
    step("filter", { expression: expressionSchema }),
    step("stateless", { transforms: outputs }),
  ]),
);

const joinSide = z.object({ source_id: name, key, time_window: duration });

/** A section that is switched off may hold anything. */
const ifEnabled = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess((value) => (isDisabled(value) ? undefined : value), z.object({ enabled: flag, ...shape }).optional());

/** As in GlassFlow, a section is off unless it says that it is on. */
const isDisabled = (section: unknown) =>
  typeof section === "object" &&
  section !== null &&
  (!("enabled" in section) || (flag.safeParse(section.enabled).data ?? true) === false);

const serverShape = {
  host: name,
  port,
  http_port: port,
  database: text,
  username: text,
  password: text,
  secure: flag,
  skip_certificate_verification: flag,
};
const serverSchema = z.object(serverShape);

const column = { source_id: text, column_name: name, column_type: text };
const mapping = listOf(z.object({ name, ...column }));
const sinkShape = {
  type: blankOr(choice("clickhouse")),
  table: name,
  max_batch_size: anything,
  max_delay_time: blankOr(duration),
  mapping,
};

const rootShape = { version: anything, pipeline_id: name, name: anything, metadata: anything };

export const v3Schema = z.object({
  ...rootShape,
  sources: z.array(source).min(1),
  transforms: listOf(transform),
  join: ifEnabled({
    type: blankOr(choice("temporal")),
    left_source: joinSide,
    right_source: joinSide,
    output_fields: listOf(z.object({ source_id: name, name, output_name: text })),
  }),
  sink: z.object({ ...sinkShape, connection_params: serverSchema }),
  resources: anything,
});

const deduplication = ifEnabled({ key: blankOr(key), id_field: text, id_field_type: text, time_window: duration });

/** V1 differs only in `topics[].schema` and `sink.table_mapping`. */
export const v2Schema = z.object({
  ...rootShape,
  source: z.object({
    type: choice("kafka", ...OTLP_TYPES).default("kafka"),
    id: text,
    provider: anything,
    connection_params: kafkaConnection.optional(),
    deduplication,
    topics: listOf(
      z.object({
        name,
        id: text,
        ...topicShape,
        schema: z.object({ type: text, fields }).optional(),
        replicas: anything,
        deduplication,
      }),
    ),
  }),
  join: ifEnabled({
    id: text,
    type: blankOr(choice("temporal")),
    sources: z.array(
      z.object({
        source_id: name,
        join_key: key,
        join_key_type: text,
        time_window: duration,
        orientation: choice("left", "right"),
      }),
    ),
    fields: listOf(z.object({ source_id: name, source_name: name, output_name: text })),
  }),
  filter: ifEnabled({ expression: expressionSchema }),
  stateless_transformation: ifEnabled({
    id: text,
    type: text,
    source_id: text,
    config: z.object({ transform: outputs }),
  }),
  sink: z.object({
    ...sinkShape,
    ...serverShape,
    host: text,
    provider: anything,
    source_id: text,
    connection_params: serverSchema.optional(),
    table_mapping: listOf(z.object({ field_name: name, ...column })),
  }),
  schema: z.object({ fields: listOf(z.object({ name, type: text, ...column, column_name: text })) }).optional(),
  pipeline_resources: anything,
  exported_at: anything,
  exported_by: anything,
});

export type V2File = z.output<typeof v2Schema>;
export type V3File = z.output<typeof v3Schema>;
export type Source = V3File["sources"][number];
export type KafkaSource = z.output<typeof kafkaSource>;
export type Transform = V3File["transforms"][number];
export type Join = NonNullable<V3File["join"]>;
export type Sink = V3File["sink"];
