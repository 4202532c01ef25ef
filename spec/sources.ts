import { z } from "zod";
import { lowerCased } from "./parse.ts";
import { names, tableOptionsSchema } from "./table-options.ts";

export const choice = <const Values extends readonly [string, ...string[]]>(...values: Values) =>
  z.preprocess(lowerCased, z.enum(values));

/** A reference to the environment gives text. */
export const count = (min: number, max: number) =>
  z.preprocess(
    (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
    z.int().min(min).max(max),
  );

export const hintsSchema = z
  .record(z.string(), z.string())
  .default({})
  .describe(
    "Types by field, for a table that Weir makes: `string`, `int`, `uint`, `float`, `decimal`, `bool`, `date`, `timestamp`, `uuid`, `json`, or any ClickHouse type.",
  );

/** What a destination says for all of its streams, and a table or stream for itself. */
export const layoutShape = {
  table: z.string().min(1).optional().describe("Its table in ClickHouse, in place of the destination's `table`."),
  mode: choice("append", "dedupe", "overwrite")
    .optional()
    .describe(
      "`overwrite` replaces the table when a run has succeeded, unless it gave only dead letters. By default `append`; Postgres and Airbyte sources choose their own.",
    ),
  primary_key: names.optional().describe("The fields that identify a row in dedupe mode."),
  cursor: z
    .string()
    .min(1)
    .optional()
    .describe(
      "The field whose highest value wins in dedupe mode. A Postgres table that has one is read incrementally, and there the last row read wins.",
    ),
  ...tableOptionsSchema.shape,
  columns: z
    .array(
      z.strictObject({
        name: z.string().min(1).describe("The column's name."),
        from: z.string().min(1).optional().describe("The field that fills it, if that has another name."),
        type: z.string().optional().describe("Its ClickHouse type."),
        unit: choice("d", "s", "ms", "us", "ns")
          .optional()
          .describe("The unit of an epoch. By default its size tells."),
      }),
    )
    .refine((columns) => new Set(columns.map(({ name }) => name)).size === columns.length, "names a column twice")
    .default([])
    .describe("Settings for single columns. Other fields still match by name."),
};

const streamShape = {
  name: z.string().min(1).describe("Its name at the source."),
  ...layoutShape,
  fields: hintsSchema,
};

/** A bare name stands for an entry with nothing else, and a single name for a list. */
const listOf = <Entry extends z.ZodType>(entry: Entry) =>
  z.preprocess(
    (value) => [value].flat().map((item) => (typeof item === "string" ? { name: item } : item)),
    z.array(entry).min(1),
  );

export const postgresSchema = z.strictObject({
  url: z
    .string()
    .regex(/^postgres(ql)?:\/\//, "must begin with postgres://")
    .describe("A `postgres://` URL."),
  schema: z
    .string()
    .min(1)
    .optional()
    .describe("The schema of tables that are named without one. By default `public`."),
  tables: listOf(
    z.strictObject({
      ...streamShape,
      trust_cursor: z
        .boolean()
        .default(false)
        .describe("Finds changed rows by the cursor, which spares a scan of a very large table."),
    }),
  )
    .optional()
    .describe("The tables to sync; `audit.*` is a whole schema. By default, all of `schema`."),
});

export const airbyteSchema = z
  .strictObject({
    command: z
      .union([z.string().trim().min(1), z.array(z.string()).min(1)])
      .optional()
      .describe("A program with its arguments, run with no shell. Either this or `image` is required."),
    image: z
      .string()
      .regex(/^\w[\w.:/@-]*$/, "must be the name of a container image")
      .optional()
      .describe("A container image to run."),
    config: z.record(z.string(), z.unknown()).default({}).describe("The source's own config."),
    streams: listOf(
      z.strictObject({
        ...streamShape,
        namespace: z.string().optional().describe("Its namespace at the source."),
        sync_mode: choice("incremental", "full_refresh")
          .optional()
          .describe("By default `incremental`, if the source can."),
      }),
    )
      .optional()
      .describe("The streams to sync. By default, all."),
  })
  .refine(({ command, image }) => !command !== !image, "needs either a command or an image");

function isEncoding(name: string): boolean {
  try {
    return Boolean(new TextDecoder(name));
  } catch {
    return false;
  }
}

export const fileSchema = z.strictObject({
  path: names.describe("Files, folders or globs, relative to the pipeline's file."),
  format: choice("jsonl", "json", "csv", "tsv", "parquet")
    .optional()
    .describe("By default the extension tells, or else the first bytes."),
  encoding: z
    .string()
    .refine(isEncoding, 'must be an encoding such as "windows-1252" or "utf-16le"')
    .optional()
    .describe("Such as `windows-1252` or `utf-16`, if it is not UTF-8."),
  on_change: choice("stop", "reload")
    .optional()
    .describe("For a file that has changed in its loaded part. `stop` is the default in append mode."),
  delimiter: z
    .preprocess(
      (value) => (value === "tab" || value === "\\t" ? "\t" : value),
      z.string().regex(/^[\t !#-~]$/, "must be one character"),
    )
    .optional()
    .describe("One character, or `tab`. By default it is found from the file."),
  skip_rows: count(0, 1000).optional().describe("How many rows lie above the header."),
  header: z
    .array(z.string())
    .min(1)
    .optional()
    .describe("The names for a file that has none. Data then begins after `skip_rows`."),
  decimal: z.enum([".", ","]).optional().describe("The decimal mark in a CSV file."),
  date_order: choice("dmy", "mdy").optional().describe("How to read a date such as 01/02/2026 in a CSV file."),
});

export type PostgresConfig = z.output<typeof postgresSchema>;
export type AirbyteConfig = z.output<typeof airbyteSchema>;
export type FileConfig = z.output<typeof fileSchema>;
export type StreamOptions = Omit<z.output<z.ZodObject<typeof streamShape>>, "name">;
export type Mode = NonNullable<StreamOptions["mode"]>;
