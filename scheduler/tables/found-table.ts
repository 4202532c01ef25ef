import { label, type TableName, unquote } from "../../connector/engine/clickhouse/sql.ts";
import {
  type ColumnDefinition,
  findColumn,
  isComputed,
  parseDefinition,
  type TableDefinition,
} from "../../connector/engine/tables/definition.ts";
import type { Site } from "../../connector/engine/tables/site.ts";
import { ConfigError } from "../../spec/parse.ts";
import { DELETED_AT, ROW_ID } from "./mapping.ts";

/** A table as the server has it. */
export interface FoundTable {
  table: TableName;
  engine: string;
  statement: string;
  definition: TableDefinition;
  /** The table that holds the rows: itself, or for a Distributed one this server's shard, if it has one. */
  storage: { engine: string; definition: TableDefinition };
  /** Whether the scheduler made it. Any other is altered only where the pipeline's file says so. */
  isOwn: boolean;
}

export async function findTable(site: Site, table: TableName): Promise<FoundTable | undefined> {
  const found = await site.find(table);
  if (!found) return undefined;
  if (found.engine === "View" || found.engine === "Dictionary")
    throw new ConfigError(`${label(table)} is a ${found.engine}, which takes no rows.`);
  const definition = parseDefinition(found.statement);
  const isOwn = Boolean(definition.layout && findColumn(definition, ROW_ID.name));
  const [, database = "", name = ""] = found.engine === "Distributed" ? definition.engineArguments.map(unquote) : [];
  const shard = name ? await site.find({ database: database || table.database, name }) : undefined;
  const storage = shard
    ? { engine: shard.engine, definition: parseDefinition(shard.statement) }
    : { engine: found.engine, definition };
  return { table, engine: found.engine, statement: found.statement, definition, storage, isOwn };
}

export const hasDefault = ({ clauses }: ColumnDefinition) => /^(DEFAULT|EPHEMERAL)\b/.test(clauses);

/** The columns that records may fill. */
export const openColumns = (found: FoundTable | undefined) =>
  found?.definition.columns.filter(
    (column) => !isComputed(column) && !(found.isOwn && column.name === DELETED_AT.name),
  ) ?? [];
