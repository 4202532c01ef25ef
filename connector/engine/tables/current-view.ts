import { identifier, label, qualified, type TableName } from "../clickhouse/sql.ts";
import { isComputed, parseDefinition, type TableDefinition } from "./definition.ts";
import { type DesignedTable, isDedupe } from "./design.ts";
import type { Site, Step } from "./site.ts";

export const currentViewName = (table: TableName) => ({ ...table, name: `${table.name}_current` });

const visibleColumns = ({ columns }: TableDefinition) =>
  columns
    .filter((column) => !isComputed(column))
    .map(({ name, type }) => `${name} ${type}`)
    .sort()
    .join();

/** Keeps `<table>_current`, the live rows of a dedupe table, in step with it. Anything else of that name is left alone. */
export async function planCurrentView(site: Site, table: TableName, definition: DesignedTable): Promise<Step[]> {
  const view = currentViewName(table);
  const found = await site.find(view);
  const own =
    found?.engine === "View"
      ? /^SELECT \* FROM \S+ FINAL( WHERE \S+ IS NULL)?$/.exec(found.query.replace(/\s+/g, " "))
      : null;
  if (!isDedupe(definition.layout)) return own ? [`DROP VIEW IF EXISTS ${qualified(view)}${site.onCluster}`] : [];
  if (found && !own) {
    site.server.warn(
      `${label(view)} is not Weir's, so no view of the live rows is made. Read ${label(table)} with FINAL.`,
    );
    return [];
  }
  const { deletes } = definition.layout;
  const isCurrent =
    found &&
    Boolean(own?.[1]) === Boolean(deletes) &&
    visibleColumns(parseDefinition(found.statement)) === visibleColumns(definition);
  if (isCurrent) return [];
  const live = deletes ? ` WHERE ${identifier(deletes.column)} IS NULL` : "";
  return [
    `CREATE OR REPLACE VIEW ${qualified(view)}${site.onCluster} AS SELECT * FROM ${qualified(table)} FINAL${live}`,
  ];
}
