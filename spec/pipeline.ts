import { z } from "zod";
import { connectionSchema } from "./connection.ts";
import { durationMs } from "./duration.ts";
import { kafkaSchema, lowerCased } from "./kafka.ts";
import { dedupSchema, names, tableOptionsSchema } from "./table-options.ts";

const name = z.string().regex(/^\w[\w.-]{0,99}$/, "must be up to 100 letters, digits, dots, dashes and underscores");
const choice = <const Values extends readonly [string, ...string[]]>(...values: Values) =>
  z.preprocess(lowerCased, z.enum(values));

const sourceSchema = z.strictObject({
  name,
  kafka: kafkaSchema,
  fields: z.record(z.string(), z.string()).default({}),
  dedup: dedupSchema.extend({ lateness: durationMs.optional() }).optional(),
});

const serverSchema = z
  .strictObject({
    ...connectionSchema.shape,
    port: connectionSchema.shape.port.unwrap().optional(),
    protocol: connectionSchema.shape.protocol.unwrap().optional(),
  })
  .transform(({ port, protocol = port === undefined || /443$/.test(port) ? "https" : "http", ...rest }) => ({
    ...rest,
    protocol,
    port: port ?? (protocol === "https" ? "8443" : "8123"),
  }));

const columnSchema = z.strictObject({
  name: z.string().min(1),
  from: z.string().min(1).optional(),
  type: z.string().optional(),
  unit: choice("d", "s", "ms", "us", "ns").optional(),
});

const destinationSchema = z
  .strictObject({
    clickhouse: z.union([z.literal("embedded"), serverSchema]),
    database: z.string().min(1).default("default"),
    table: z.string().min(1).default("{stream}"),
    mode: choice("append", "dedupe").optional(),
    primary_key: names.optional(),
    cursor: z.string().min(1).optional(),
    ...tableOptionsSchema.shape,
    columns: z.array(columnSchema).default([]),
    engine: z
      .enum(
        ["MergeTree", "ReplacingMergeTree"],
        "must be MergeTree or ReplacingMergeTree; for another engine, make the table yourself",
      )
      .optional(),
    enable_json: z.boolean().default(false),
    cdc_deletes: choice("soft", "hard").optional(),
    batch: z
      .strictObject({ max_rows: z.int().min(1).max(2_000_000).default(100_000), max_delay: durationMs.prefault("1s") })
      .prefault({}),
  })
  .transform(({ engine, mode = engine === "ReplacingMergeTree" ? "dedupe" : "append", ...rest }, context) => {
    if (engine && (engine === "ReplacingMergeTree") !== (mode === "dedupe"))
      context.addIssue({ code: "custom", path: ["engine"], message: `does not go with mode ${mode}` });
    return { ...rest, mode };
  });

const repeated = (all: string[]) => all.flatMap((item, index) => (all.indexOf(item) < index ? [index] : []));

export const pipelineSchema = z
  .strictObject({
    name,
    replicas: z.literal(1, "must be 1: a pipeline runs on one worker at a time").optional(),
    sources: z.array(sourceSchema).min(1),
    destination: destinationSchema,
    on_schema_change: z
      .strictObject({
        new_field: choice("add", "ignore", "pause").optional(),
        type_change: choice("widen", "dead_letter", "pause").default("widen"),
      })
      .prefault({}),
  })
  .superRefine(({ sources, destination }, context) => {
    const refuse = (path: (string | number)[], message: string) => context.addIssue({ code: "custom", path, message });
    for (const index of repeated(sources.map(({ name }) => name))) refuse(["sources", index, "name"], "is used twice");
    for (const index of repeated(destination.columns.map(({ name }) => name)))
      refuse(["destination", "columns", index, "name"], "is used twice");
    const { mode, primary_key, cursor, columns } = destination;
    if (mode !== "dedupe" && (primary_key || cursor))
      refuse(["destination", primary_key ? "primary_key" : "cursor"], "needs mode: dedupe");
    if (mode === "dedupe" && !primary_key) refuse(["destination", "primary_key"], "is required in dedupe mode");
    const keyFields = primary_key?.flatMap((key) => [key, columns.find(({ name }) => name === key)?.from]) ?? [];
    for (const [index, { dedup }] of sources.entries()) {
      if (dedup?.key.every((field) => keyFields.includes(field)))
        refuse(
          ["sources", index, "dedup", "key"],
          "is within the primary key, so the window would drop real updates; add a field that differs between updates, or remove dedup",
        );
    }
  });

export type Pipeline = z.output<typeof pipelineSchema>;
export type SourceConfig = Pipeline["sources"][number];
export type Destination = Pipeline["destination"];
export type ColumnConfig = Destination["columns"][number];
export type WindowConfig = NonNullable<SourceConfig["dedup"]>;
