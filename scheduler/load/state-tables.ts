import { createHash } from "node:crypto";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { literal, qualified, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";
import type { Progress } from "../store/pipelines.ts";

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

/** Names the tables that a replica has to itself. */
export const ownGeneration = ({ generation, dealing = "", share }: Progress) =>
  generation + dealing + (share?.index ?? "");

/** Whether a table was one replica's own, and is that of none of `replicas`. */
export function isLeftOver(
  pipelineId: string,
  sources: readonly { name: string }[],
  replicas: readonly { progress: Progress }[],
) {
  const purposes = ["trial", "join", "outbox"] as const;
  const inUse = replicas.flatMap(({ progress }) =>
    sources.flatMap(({ name }) =>
      purposes.map((purpose) => stateTable("", pipelineId, ownGeneration(progress), name, purpose).name),
    ),
  );
  return (table: string) =>
    purposes.some((purpose) => table.startsWith(statePrefix(pipelineId) + purpose)) &&
    !inUse.some((name) => table.startsWith(name));
}

export async function dropStateTables(
  server: ClickHouse,
  database: string,
  pipelineId: string,
  isDropped = (_table: string) => true,
): Promise<void> {
  await server.retrying(async () => {
    const site = await Site.open(server, database);
    const sql = `SELECT name FROM system.tables WHERE database = ${literal(database)} AND startsWith(name, ${literal(statePrefix(pipelineId))})`;
    for (const { name } of (await server.rows<{ name: string }>(sql)).filter(({ name }) => isDropped(name))) {
      await server.command(`DROP TABLE IF EXISTS ${qualified({ database, name })}${site.onCluster}`, {
        settings: STEP_SETTINGS,
      });
    }
  });
}
