import { identifier, label, qualified } from "../../connector/engine/clickhouse/sql.ts";
import { planCurrentView } from "../../connector/engine/tables/current-view.ts";
import { findColumn } from "../../connector/engine/tables/definition.ts";
import { planTable } from "../../connector/engine/tables/evolve.ts";
import type { Site, Step } from "../../connector/engine/tables/site.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { FoundTable } from "./found-table.ts";
import type { Change } from "./mapping.ts";
import type { StreamPlan } from "./stream-plan.ts";

/** The statements that give a stream the table that its plan and `changes` call for. It only reads. */
export async function planDdl(
  site: Site,
  plan: StreamPlan,
  found: FoundTable | undefined,
  changes: readonly Change[],
): Promise<{ steps: Step[]; warnings: string[] }> {
  const { table } = plan;
  if (found && !found.isOwn) {
    plan.checkGiven(found);
    const added = changes
      .filter((change) => change.kind === "add")
      .filter(({ column }) => !findColumn(found.definition, column));
    if (added.length > 0 && found.engine === "Distributed")
      throw new ConfigError(
        `Weir does not add columns to the Distributed table ${label(table)}. Add ${added.map(({ column }) => column).join(", ")} to it and to its shards.`,
      );
    const additions = added.map(({ column, type }) => `ADD COLUMN IF NOT EXISTS ${identifier(column)} ${type}`);
    return {
      steps: additions.length > 0 ? [`ALTER TABLE ${qualified(table)}${site.onCluster} ${additions.join(", ")}`] : [],
      warnings: [],
    };
  }
  if (!found && changes.length === 0) return { steps: [], warnings: [] };
  const { steps, definition, warnings } = await planTable(
    site,
    plan.specOf(found, changes),
    await site.describe(table),
  );
  return { steps: [...steps, ...(await planCurrentView(site, table, definition))], warnings };
}
