import { z } from "zod";
import { connectionSchema } from "./connection.ts";
import { ConfigError, parse } from "./parse.ts";
import { cdcDeletesSchema, dedupSchema, tableOptionsSchema, WINDOW_MEGABYTES } from "./table-options.ts";

const streamOptionsSchema = z.strictObject({
  name: z.string().meta({ title: "Stream name", description: "The stream that these settings are for.", order: 0 }),
  namespace: z
    .string()
    .optional()
    .meta({ title: "Namespace", description: "Leave empty to match the name in any namespace.", order: 1 }),
  dedup: dedupSchema.optional().meta({
    title: "Drop repeats within a window",
    description: "Drops a record if a stored one has the same key and a time less than the window away.",
  }),
  ...tableOptionsSchema.shape,
});

export const destinationConfigSchema = z.looseObject({
  ...connectionSchema.shape,
  database: z
    .string()
    .default("default")
    .meta({ title: "Database", description: "For streams without a namespace.", group: "connection", order: 3 }),
  enable_json: z.boolean().default(false).meta({
    title: "Enable JSON",
    description: "Store objects in JSON columns, not as text. Needs ClickHouse 25.2 or later.",
    group: "advanced",
    order: 6,
  }),
  record_window_size: z.int().min(1).max(1_000_000_000).default(100_000).meta({
    title: "Rows per batch",
    description: "The most rows in one insert. A batch is also sent at 60 MiB over all streams, or after 2 s.",
    group: "advanced",
    order: 7,
  }),
  cdc_deletes: cdcDeletesSchema.meta({
    title: "CDC deletes",
    description: "soft keeps a deleted row, marked by _ab_cdc_deleted_at; hard hides it from FINAL.",
    group: "advanced",
    order: 11,
  }),
  streams: z
    .array(streamOptionsSchema)
    .default([])
    .superRefine((streams, context) => {
      for (const [index, { name, namespace }] of streams.entries()) {
        if (streams.findIndex((other) => other.name === name && other.namespace === namespace) < index) {
          context.addIssue({ code: "custom", path: [index, "name"], message: "this stream is listed twice" });
        }
      }
    })
    .meta({ title: "Stream settings", description: "Settings for single streams.", group: "advanced", order: 12 }),
  memory_mb: z.int().min(1).max(8000).default(WINDOW_MEGABYTES).meta({
    title: "Memory for windows (MB)",
    description: "The most that the streams' windows take together. With less they stay exact, and are slower.",
    group: "advanced",
    order: 14,
  }),
  threads: z.int().min(1).max(16).optional().meta({
    title: "Threads",
    description:
      "How many threads encode records. By default one does, and up to 3 if it cannot keep up and there are cores to spare.",
    group: "advanced",
    order: 15,
  }),
});

export type DestinationConfig = z.output<typeof destinationConfigSchema>;
export type StreamOptions = z.output<typeof streamOptionsSchema>;

/** Airbyte's form sends untouched optional fields as null, "", [] or {}. */
function withoutBlanks(value: unknown): unknown {
  if (value === null || value === "") return undefined;
  if (typeof value !== "object") return value;
  const entries = Object.entries(value)
    .map(([key, member]) => [key, withoutBlanks(member)] as const)
    .filter(([, member]) => member !== undefined);
  if (entries.length === 0) return undefined;
  return Array.isArray(value) ? entries.map(([, member]) => member) : Object.fromEntries(entries);
}

/** Airbyte's destination has two keys for clusters. Weir's `cluster` does the work of both. */
function withAirbyteCluster(given: unknown): unknown {
  if (typeof given !== "object" || Array.isArray(given)) return given;
  const { cluster_name, use_replicated_engines, ...rest } = given as Record<string, unknown>;
  const { cluster = cluster_name } = rest;
  if (cluster_name && cluster !== cluster_name)
    throw new ConfigError('The config is not valid. cluster_name: differs from "cluster"; give only one');
  if (cluster) return { ...rest, cluster };
  // Alone it is meant for a Replicated database, whose tables Weir replicates unasked. Elsewhere it needs a warning.
  return use_replicated_engines ? given : rest;
}

const stem = (key: string) => key.toLowerCase().replace(/[^a-z]|s$|name$/g, "");

/** Airbyte may add keys of its own, so unknown ones are returned; a near miss of a known key is an error. */
export function parseDestinationConfig(value: unknown): { config: DestinationConfig; unknownKeys: string[] } {
  const given = withAirbyteCluster(withoutBlanks(value) ?? {});
  const knownKeys = Object.keys(destinationConfigSchema.shape);
  const givenKeys = given && typeof given === "object" ? Object.keys(given) : [];
  const unknownKeys = givenKeys.filter((key) => !knownKeys.includes(key));
  for (const key of unknownKeys) {
    const meant = knownKeys.find((known) => stem(known) === stem(key));
    if (meant) throw new ConfigError(`The config is not valid. ${key}: unknown key; did you mean "${meant}"?`);
    if (key !== "name" && key !== "namespace" && Object.hasOwn(streamOptionsSchema.shape, key)) {
      throw new ConfigError(`The config is not valid. ${key}: belongs in an entry of "streams"`);
    }
  }
  return { config: parse(destinationConfigSchema, given, "config"), unknownKeys };
}
