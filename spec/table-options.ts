import { z } from "zod";
import { durationMs } from "./duration.ts";

export const names = z.preprocess(
  (value) => (typeof value === "string" ? [value] : value),
  z.array(z.string().min(1)).min(1),
);

/** What the windows of a process share by default. It holds 100 million keys, and leaves the process under 1 GB. */
export const WINDOW_MEGABYTES = 512;

export const dedupSchema = z.strictObject({
  key: names.meta({ title: "Key", description: "The fields that identify an event. Use dots for nested ones." }),
  window: durationMs.meta({ title: "Window", description: "How near in time a repeat must be, such as 1h or 7d." }),
  time_field: z.string().optional().meta({
    title: "Time field",
    description: "A timestamp or an epoch. By default, when the record was emitted or received.",
  }),
});

export const cdcDeletesSchema = z.enum(["soft", "hard"]).default("soft");

/** How a table is laid out. */
export const tableOptionsSchema = z.strictObject({
  order_by: names.optional().meta({ title: "Order by", description: "Columns or SQL expressions to sort by." }),
  partition_by: z.string().optional().meta({ title: "Partition by", description: "Such as toYYYYMM(created_at)." }),
  ttl: z.string().optional().meta({ title: "TTL", description: "Such as created_at + INTERVAL 90 DAY." }),
  columns: z
    .array(
      z.strictObject({
        name: z.string().meta({ title: "Field", description: "The field whose column gets the type." }),
        type: z.string().meta({ title: "ClickHouse type", description: "Such as LowCardinality(String)." }),
      }),
    )
    .optional()
    .meta({ title: "Column types", description: "ClickHouse types to use in place of the default ones." }),
});
