import { label, type TableName } from "../../connector/engine/clickhouse/sql.ts";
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
  return { table, engine: found.engine, statement: found.statement, definition, isOwn };
}

export const hasDefault = ({ clauses }: ColumnDefinition) => /^(DEFAULT|EPHEMERAL)\b/.test(clauses);

/** The columns that records may fill. */
export const openColumns = (found: FoundTable | undefined) =>
  found?.definition.columns.filter(
    (column) => !isComputed(column) && !(found.isOwn && column.name === DELETED_AT.name),
  ) ?? [];
