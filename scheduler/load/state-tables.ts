import { createHash } from "node:crypto";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { literal, qualified, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";

export const statePrefix = (pipelineId: string) => `_weir_${pipelineId.replaceAll("-", "").slice(0, 12)}_`;

export type StatePurpose = "window" | "trial" | "staging" | "join" | "outbox";

/** A table in which a pipeline keeps something of one stream's. */
export function stateTable(
  database: string,
  pipelineId: string,
  generation: string,
  stream: string,
  purpose: StatePurpose,
): TableName {
  return {
    database,
    name: `${statePrefix(pipelineId)}${purpose}_${createHash("sha256")
      .update(generation + stream)
      .digest("hex")
      .slice(0, 12)}`,
  };
}

export async function dropStateTables(server: ClickHouse, database: string, pipelineId: string): Promise<void> {
  await server.retrying(async () => {
    const site = await Site.open(server, database);
    const sql = `SELECT name FROM system.tables WHERE database = ${literal(database)} AND startsWith(name, ${literal(statePrefix(pipelineId))})`;
    for (const { name } of await server.rows<{ name: string }>(sql)) {
      await server.command(`DROP TABLE IF EXISTS ${qualified({ database, name })}${site.onCluster}`, {
        settings: STEP_SETTINGS,
      });
    }
  });
}
