import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { label, literal, qualified, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import type { DesignedTable } from "../../connector/engine/tables/design.ts";
import { Site, type Step } from "../../connector/engine/tables/site.ts";
import { applyChange } from "../../connector/engine/tables/steps.ts";
import { ConfigError } from "../../spec/parse.ts";
import { findTable } from "./found-table.ts";

// An overwrite is gathered in a table of its own, and takes the live one's place only when it is whole.

/** Makes `staging` an empty table like `live`, or drops it if there is no live one. */
export async function beginStaging(server: ClickHouse, live: TableName, staging: TableName): Promise<void> {
  await applyChange(server, staging, async () => {
    const site = await Site.open(server, live.database);
    const found = await findTable(site, live);
    const steps = site.drop(staging);
    if (found?.isOwn) steps.push(...site.create(staging, (await site.describe(live)) as DesignedTable));
    else if (found && (found.engine === "Distributed" || site.sharded))
      throw new ConfigError(
        `Weir cannot overwrite ${label(live)}, a table on shards that it did not make. Name a new table.`,
      );
    else if (found) steps.push(`CREATE TABLE ${qualified(staging)}${site.onCluster} AS ${qualified(live)}`);
    return { steps };
  });
}

export async function swapStaging(server: ClickHouse, live: TableName, staging: TableName): Promise<void> {
  const uuidOf = async ({ database, name }: TableName) =>
    (
      await server.rows<{ uuid: string }>(
        `SELECT toString(uuid) AS uuid FROM system.tables WHERE database = ${literal(database)} AND name = ${literal(name)}`,
      )
    )[0]?.uuid;
  const site = await server.retrying(() => Site.open(server, live.database));
  const [from, to] = [site.storage(staging), site.storage(live)];
  const staged = await server.retrying(() => uuidOf(from));
  if (!staged) return;
  const front = site.sharded
    ? site.createFront(live, (await server.retrying(() => site.describe(staging))) as DesignedTable)
    : [];
  await applyChange(server, live, async () => {
    const current = await uuidOf(to);
    const swap: Step = current
      ? site.exchange(staging, live)
      : `RENAME TABLE ${qualified(from)} TO ${qualified(to)}${site.onCluster}`;
    // A swap whose answer was lost must not be undone by another.
    const isSwapped = current === staged && (await uuidOf(from)) !== staged;
    return { steps: [...(isSwapped ? [] : [swap]), ...front, ...site.drop(staging)] };
  });
}
