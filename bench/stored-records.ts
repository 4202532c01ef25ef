// A shape's records as a file of each format, and as a Postgres table.
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import { flags } from "./flags.ts";
import { type FieldKind, recordLines, type Shape } from "./shapes.ts";
import { columnsOf, type Stand } from "./stand.ts";

/** By extension, as ClickHouse names them. */
export const FORMATS = { jsonl: "JSONEachRow", csv: "CSVWithNames", parquet: "Parquet" };
export type Extension = keyof typeof FORMATS;

const POSTGRES_TYPES: Partial<Record<FieldKind, string>> = {
  id: "bigint",
  integer: "bigint",
  number: "float8",
  boolean: "boolean",
  timestamp: "timestamp",
  deep: "jsonb",
};

/** The others are made from this one. */
export const writeLines = (shape: Shape, stem: string) =>
  pipeline(recordLines(shape, Number(flags.seed)), createWriteStream(`${stem}.jsonl`, { flush: true }));

const copyLines = (stand: Stand, shape: Shape, stem: string, target: string) =>
  stand.command(`INSERT INTO FUNCTION ${target} SELECT * FROM file('${stem}.jsonl', JSONEachRow, '${columnsOf(shape)}')
    SETTINGS date_time_input_format = 'best_effort', output_format_parquet_row_group_size = 122880, format_csv_null_representation = ''`);

/** Returns the file's path. */
export async function convertLines(stand: Stand, shape: Shape, stem: string, extension: Extension): Promise<string> {
  const path = `${stem}.${extension}`;
  if (extension !== "jsonl") await copyLines(stand, shape, stem, `file('${path}', ${FORMATS[extension]})`);
  return path;
}

/** Makes a table in the store's Postgres. Returns how ClickHouse's SQL names it. */
export async function tabulateLines(stand: Stand, shape: Shape, stem: string, name: string): Promise<string> {
  const url = new URL(stand.environment.DATABASE_URL);
  const table = `postgresql('${url.host}', 'postgres', '${name}', '${url.username}', '')`;
  const columns = shape.fields.map(([field, kind]) => `${field} ${POSTGRES_TYPES[kind] ?? "text"}`);
  const postgres = new pg.Client(url.href);
  await postgres.connect();
  try {
    await postgres.query(`create table ${name} (${columns.join(", ")})`);
    await copyLines(stand, shape, stem, table);
    await postgres.query(`vacuum analyze ${name}`);
    await postgres.query("checkpoint");
  } finally {
    await postgres.end();
  }
  return table;
}
