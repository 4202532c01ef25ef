import { identifier, label, qualified, type TableName } from "../clickhouse/sql.ts";
import { type ColumnDefinition, isComputed, isStored, parseDefinition, sameColumns } from "./definition.ts";
import { type DesignedTable, isDedupe } from "./design.ts";
import type { Site, Step } from "./site.ts";

export const currentViewName = (table: TableName) => ({ ...table, name: `${table.name}_current` });

/** The table's alias in the view's query, by which Weir knows the view for its own. */
const MARK = "_weir_live";

const isVisible = (column: ColumnDefinition) => isStored(column) && !isComputed(column);

/** Keeps `<table>_current`, the live rows of a dedupe table, in step with it. Anything else of that name is left alone. */
export async function planCurrentView(site: Site, table: TableName, definition: DesignedTable): Promise<Step[]> {
  const view = currentViewName(table);
  const found = await site.find(view);
  const isOwn = found?.engine === "View" && found.query.includes(` AS ${MARK}`);
  if (!isDedupe(definition.layout)) return isOwn ? [`DROP VIEW IF EXISTS ${qualified(view)}${site.onCluster}`] : [];
  if (found && !isOwn) {
    site.server.warn(
      `${label(view)} is not Weir's, so no view of the live rows is made. Read ${label(table)} with FINAL.`,
    );
    return [];
  }
  const { deletes } = definition.layout;
  const filtersAlike = found && /\sWHERE\s/.test(found.query) === Boolean(deletes);
  if (filtersAlike && sameColumns(parseDefinition(found.statement).columns, definition.columns.filter(isVisible)))
    return [];
  const live = deletes ? ` WHERE ${identifier(deletes.column)} IS NULL` : "";
  return [
    `CREATE OR REPLACE VIEW ${qualified(view)}${site.onCluster} AS SELECT * FROM ${qualified(table)} AS ${MARK} FINAL${live}`,
  ];
}
