import type pg from "pg";
import { STORE_TABLES } from "../../../migrations/index.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { Destination, SourceConfig } from "../../../spec/pipeline.ts";
import type { PostgresConfig } from "../../../spec/sources.ts";
import { optionsFor, type Stream } from "../stream.ts";
import { type PostgresTable, readCatalog } from "./catalog.ts";

export interface TableJob {
  stream: Stream;
  table: PostgresTable;
  /** The ClickHouse table, with its database. */
  into: string;
  /** Otherwise each run reads every row. */
  isIncremental: boolean;
  trustsCursor: boolean;
}

type Entry = NonNullable<PostgresConfig["tables"]>[number];

function jobFor(
  source: SourceConfig,
  destination: Destination,
  table: PostgresTable,
  entry: Entry | undefined,
  isListed: boolean,
): TableJob {
  const id = `${source.name}.${table.schema}.${table.name}`;
  const options = optionsFor(source, destination, table.name, entry);
  const has = (column: string) => table.columns.some(({ name }) => name === column);
  const missing = [entry?.cursor ?? [], entry?.primary_key ?? []].flat().find((column) => !has(column));
  if (missing && isListed)
    throw new ConfigError(
      `${table.schema}.${table.name} has no column "${missing}". It has: ${table.columns.map(({ name }) => name).join(", ")}.`,
    );
  // What is said for many tables holds for those that have the columns.
  const cursor = options.cursor && has(options.cursor) ? options.cursor : undefined;
  const key = options.primary_key?.every(has) ? options.primary_key : table.key;
  const isIncrementalByDefault = cursor !== undefined && table.kind !== "view";
  const { mode = !isIncrementalByDefault ? "overwrite" : key.length > 0 ? "dedupe" : "append" } = options;
  if (table.kind === "view" && mode === "append")
    throw new ConfigError(
      `${table.schema}.${table.name} is a view, which cannot tell its new rows. Use the mode overwrite or dedupe.`,
    );
  if (mode === "append" && options.cursor && !cursor)
    throw new ConfigError(
      `${table.schema}.${table.name} has no column "${options.cursor}", so each run would append all of it. Give it a cursor of its own, or another mode.`,
    );
  if (entry?.trust_cursor && !cursor)
    throw new ConfigError(`${table.schema}.${table.name} has trust_cursor, but no cursor.`);
  return {
    table,
    into: `${destination.database}.${options.table}`,
    isIncremental: table.kind !== "view" && (mode === "dedupe" || (mode === "append" && cursor !== undefined)),
    trustsCursor: entry?.trust_cursor ?? false,
    stream: {
      ...{ ...options, id, source: source.name, mode, cursor, isListed },
      key: mode === "dedupe" ? key : [],
      // Each read is of the row as it then is, so the last to arrive is the newest.
      version: [],
      declared: table.columns.map(({ name, type }) => ({ name, type })),
    },
  };
}

/** The tables that a source names, or all of a schema's, with what to do for each. */
export async function findTableJobs(
  client: pg.Client,
  source: SourceConfig,
  config: PostgresConfig,
  destination: Destination,
): Promise<TableJob[]> {
  const { schema: home = "public", tables: entries = [] } = config;
  const placesOf = ({ name }: Entry) => {
    const dot = name.indexOf(".");
    return [{ schema: home, name }, ...(dot > 0 ? [{ schema: name.slice(0, dot), name: name.slice(dot + 1) }] : [])];
  };
  const catalog = await readCatalog(client, [home, ...entries.flatMap(placesOf).map(({ schema }) => schema)]);
  const jobs = new Map<PostgresTable, TableJob>();
  function addSchema(schema: string, entry?: Entry): void {
    const tables = catalog.filter(
      (table) => table.schema === schema && table.isTable && !table.isPartition && table.columns.length > 0,
    );
    if (tables.length === 0)
      throw new ConfigError(`The schema ${schema} has no tables. Check \`schema\`, and the database in \`url\`.`);
    // Weir's own store may be in this database.
    for (const table of tables)
      if (!jobs.has(table) && !STORE_TABLES.has(table.name))
        jobs.set(table, jobFor(source, destination, table, entry, false));
  }
  const isWildcard = ({ name }: Entry) => /(^|\.)\*$/.test(name);
  for (const entry of entries.filter((one) => !isWildcard(one))) {
    const find = (spell: (name: string) => string) =>
      catalog.find((table) =>
        placesOf(entry).some(({ schema, name }) => table.schema === schema && table.name === spell(name)),
      );
    // Postgres folds a name that is not in quotes.
    const table = find((name) => name) ?? find((name) => name.toLowerCase());
    if (!table)
      throw new ConfigError(`Postgres has no table ${entry.name.includes(".") ? "" : `${home}.`}${entry.name}.`);
    jobs.set(table, jobFor(source, destination, table, entry, true));
  }
  for (const entry of entries.filter(isWildcard)) addSchema(placesOf(entry).at(-1)?.schema ?? home, entry);
  if (entries.length === 0) addSchema(home);
  return [...jobs.values()];
}
