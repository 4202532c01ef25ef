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

export const hintsSchema = z.record(z.string(), z.string()).default({});

/** What a destination says for all of its streams, and a table or stream for itself. */
export const layoutShape = {
  table: z.string().min(1).optional(),
  mode: choice("append", "dedupe", "overwrite").optional(),
  primary_key: names.optional(),
  cursor: z.string().min(1).optional(),
  ...tableOptionsSchema.shape,
  columns: z
    .array(
      z.strictObject({
        name: z.string().min(1),
        from: z.string().min(1).optional(),
        type: z.string().optional(),
        unit: choice("d", "s", "ms", "us", "ns").optional(),
      }),
    )
    .refine((columns) => new Set(columns.map(({ name }) => name)).size === columns.length, "names a column twice")
    .default([]),
};

const streamShape = { name: z.string().min(1), ...layoutShape, fields: hintsSchema };

/** A bare name stands for an entry with nothing else, and a single name for a list. */
const listOf = <Entry extends z.ZodType>(entry: Entry) =>
  z.preprocess(
    (value) => [value].flat().map((item) => (typeof item === "string" ? { name: item } : item)),
    z.array(entry).min(1),
  );

export const postgresSchema = z.strictObject({
  url: z.string().regex(/^postgres(ql)?:\/\//, "must begin with postgres://"),
  schema: z.string().min(1).optional(),
  tables: listOf(z.strictObject({ ...streamShape, trust_cursor: z.boolean().default(false) })).optional(),
});

export const airbyteSchema = z
  .strictObject({
    command: z.union([z.string().trim().min(1), z.array(z.string()).min(1)]).optional(),
    image: z
      .string()
      .regex(/^\w[\w.:/@-]*$/, "must be the name of a container image")
      .optional(),
    config: z.record(z.string(), z.unknown()).default({}),
    streams: listOf(
      z.strictObject({
        ...streamShape,
        namespace: z.string().optional(),
        sync_mode: choice("incremental", "full_refresh").optional(),
      }),
    ).optional(),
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
  path: names,
  format: choice("jsonl", "json", "csv", "tsv", "parquet").optional(),
  encoding: z.string().refine(isEncoding, 'must be an encoding such as "windows-1252" or "utf-16le"').optional(),
  on_change: choice("stop", "reload").optional(),
  delimiter: z
    .preprocess(
      (value) => (value === "tab" || value === "\\t" ? "\t" : value),
      z.string().regex(/^[\t !#-~]$/, "must be one character"),
    )
    .optional(),
  skip_rows: count(0, 1000).optional(),
  header: z.array(z.string()).min(1).optional(),
  decimal: z.enum([".", ","]).optional(),
  date_order: choice("dmy", "mdy").optional(),
});

export type PostgresConfig = z.output<typeof postgresSchema>;
export type AirbyteConfig = z.output<typeof airbyteSchema>;
export type FileConfig = z.output<typeof fileSchema>;
export type StreamOptions = Omit<z.output<z.ZodObject<typeof streamShape>>, "name">;
export type Mode = NonNullable<StreamOptions["mode"]>;
