import { z } from "zod";

const time = z.iso.datetime();
const level = z.enum(["ok", "warning", "error"]);

export const failure = z.object({
  error: z.object({
    message: z.string(),
    fields: z
      .array(z.object({ field: z.string(), message: z.string() }))
      .describe("The keys at fault, such as sources[0].kafka.brokers. Those of a pipeline count from its own root."),
  }),
});

export const page = <Item extends z.ZodType>(item: Item) =>
  z.object({
    items: z.array(item),
    next: z.string().nullable().describe("Pass it as `after` for the next page. Null on the last."),
  });

export const counts = z.object({
  read: z.int(),
  written: z.int(),
  duplicates: z.int(),
  filtered: z.int(),
  dead_letters: z.int(),
  waiting: z.int(),
  expired: z.int(),
  right_records: z.int().optional(),
  unmatched: z.int().optional(),
  tombstones: z.int().optional(),
  ignored_values: z.int().optional(),
  keyless: z.int().optional(),
  late: z.int().optional(),
  unverified_batches: z.int().optional(),
});

export const server = z.object({
  version: z.string(),
  store: z.enum(["embedded", "postgres"]),
  allowed: z
    .object({
      env: z.array(z.string()),
      paths: z.array(z.string()),
      commands: z.array(z.string()),
      images: z.array(z.string()),
      sql: z.boolean(),
    })
    .describe("What `serve --allow-*` lets a caller use on the host."),
});

export const summary = z.object({
  name: z.string(),
  state: z.enum(["running", "idle", "queued", "paused", "failing"]),
  version: z.int(),
  served: z.boolean().describe("False if it has only been run by hand, and never applied."),
  schedule: z.enum(["continuous", "once", "manual", "interval", "cron"]),
  next_run_at: time.nullable(),
  sources: z.array(
    z.object({ name: z.string(), kind: z.string(), subject: z.string().describe("Its topic or path, or empty.") }),
  ),
  stages: z.array(z.enum(["filter", "dedup", "join", "transform"])),
  table: z.string().describe("As its file has it, so it may hold {stream}."),
  workers: z.array(z.string().nullable()).describe("For each replica, the host and process that run it now, if any."),
  lag: z.int().nullable().describe("Records that the sources have and the table does not, where that is known."),
  records_per_second: z.number(),
  last_batch_at: time.nullable(),
  stalled_since: time.nullable().describe("Set once it has had work, and got none of it done, for 30 s."),
  counts,
  dead_letters_kept: z.int(),
  window_keys: z.int().describe("How many keys its windows held in memory at the last batch."),
  paused_by: z.enum(["user", "view", "schema", "failures"]).nullable(),
  paused_because: z.string().nullable(),
  last_error: z.object({ message: z.string(), at: time }).nullable(),
});

export const status = summary.extend({
  offsets: z.record(z.string(), z.array(z.int())).describe("By Kafka source, the next offset of each partition."),
  deals: z
    .array(z.object({ source: z.string(), by: z.enum(["partition", "key", "all"]), because: z.string().nullable() }))
    .describe("With replicas, how each topic is dealt out among them, and why if by key."),
});

export const definition = z.object({
  version: z.int(),
  pipeline: z.record(z.string(), z.unknown()).describe('Each secret reads "[hidden]".'),
  yaml: z.string(),
});

export const applied = z.object({ name: z.string(), version: z.int(), changed: z.boolean() });
export const changedState = z.object({ name: z.string(), state: z.string() });
export const runResult = z.object({ counts, failure: z.string().optional(), stopped: z.boolean() });

export const run = z.object({
  id: z.int(),
  cause: z.enum(["run", "serve", "schedule", "retry", "sync", "replay"]),
  status: z.enum(["running", "succeeded", "stopped", "paused", "failed", "interrupted", "skipped"]),
  counts,
  error: z.string().nullable(),
  log: z.array(z.string()).describe("Each line has a time, a level and a message, with a space between."),
  started_at: time,
  ended_at: time.nullable(),
  duration_ms: z.int().nullable(),
});

const column = z.object({ name: z.string(), type: z.string() });

export const schemaVersion = z.object({
  stream: z.string(),
  version: z.int(),
  status: z.enum(["pending", "approved", "applying", "applied"]),
  changes: z.array(z.string()),
  ddl: z.array(z.string()),
  columns: z.array(column).optional(),
  changed_at: time,
});

export const deadLetter = z.object({
  id: z.int(),
  stream: z.string(),
  position: z.string(),
  reason: z.string(),
  created_at: time,
  record: z.string().nullable().describe("Null for a tombstone, and for bytes that are not UTF-8."),
  record_base64: z.string().optional(),
});

export const deadLetterGroup = z.object({
  stream: z.string(),
  reason: z.string(),
  count: z.int(),
  first_id: z.int(),
  last_at: time,
  advice: z.string().optional().describe("How to change the pipeline so that a replay gets them in."),
});

export const history = z.object({
  step_seconds: z.int(),
  points: z
    .array(
      z.object({
        at: time,
        read: z.int(),
        written: z.int(),
        duplicates: z.int(),
        filtered: z.int(),
        dead_letters: z.int(),
        lag: z.int().nullable(),
      }),
    )
    .describe("One for each step, oldest first, with the counts of the batches in it. The last step is not over."),
});

export const table = z.object({
  database: z.string(),
  name: z.string(),
  engine: z.string(),
  rows: z.int().nullable(),
  bytes: z.int().nullable(),
});

export const checkReport = z.object({
  ok: z.boolean(),
  findings: z.array(z.object({ subject: z.string(), level, message: z.string() })),
  ddl: z.array(z.string()),
});

export const previewedStream = z.object({
  stream: z.string(),
  table: z.string(),
  columns: z
    .array(column.extend({ field: z.string() }))
    .describe("The table's columns as a run would leave them, each with the field that it looks for."),
  stages: z.array(
    z.object({
      stage: z.enum(["source", "filter", "dedup", "join", "transform", "row"]),
      source: z.string(),
      fields: z
        .array(column.extend({ is_nested: z.boolean() }))
        .describe("Of the records that have come through, with the type that a new column would get."),
      records: z.array(
        z.object({
          position: z.string(),
          record: z.string().optional().describe("Its JSON text, if it has come through."),
          dropped: z.string().optional().describe("Otherwise why it has not."),
        }),
      ),
    }),
  ),
});

export const discoveredStream = z.object({
  source: z.string(),
  id: z.string(),
  table: z.string(),
  mode: z.enum(["append", "dedupe", "overwrite"]),
  key: z.array(z.string()),
  fields: z.array(column).describe("Empty unless the source states them."),
});

export const catalog = z.object({
  version: z.string(),
  databases: z.array(z.string()),
  tables: z.array(table).describe("Those of the destination's database."),
});
