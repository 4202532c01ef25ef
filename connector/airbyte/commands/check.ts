import { randomBytes } from "node:crypto";
import type { DestinationConfig } from "../../../spec/destination-config.ts";
import type { ClickHouse } from "../../engine/clickhouse/client.ts";
import { explain } from "../../engine/clickhouse/errors.ts";
import { identifier, label, qualified } from "../../engine/clickhouse/sql.ts";
import { TableSink } from "../../engine/table-sink.ts";
import { TableWriter } from "../../engine/table-writer.ts";
import { designTable, type TableSpec } from "../../engine/tables/design.ts";
import { Site, type Step } from "../../engine/tables/site.ts";
import { applyChange } from "../../engine/tables/steps.ts";
import { traceOf } from "../failure.ts";
import { readConfig } from "../files.ts";
import { RAW_ID } from "../metadata.ts";
import { cleanName } from "../names.ts";
import { emit, warn } from "../output.ts";
import { resolveOptions } from "../streams.ts";
import { withServer } from "../with-server.ts";

/** Someone is waiting for the answer. This is still enough for a cloud service to wake. */
const PATIENCE_MS_MAX = 5 * 60_000;

/** Does with a table of its own what a sync does with a stream's, through the same code. */
async function tryTable(server: ClickHouse, config: DestinationConfig): Promise<void> {
  const table = { database: cleanName(config.database), name: `_weir_check_${randomBytes(8).toString("hex")}` };
  const layout = { key: [], version: [], windowed: false, renamed: [] };
  const spec: TableSpec = {
    table,
    rowId: RAW_ID.name,
    columns: [RAW_ID],
    defaultOrder: [identifier(RAW_ID.name)],
    layout,
  };
  const site = await server.retrying(() => Site.open(server, table.database));
  const definition = designTable(spec, undefined, site, 0);
  const run = (steps: Step[]) => applyChange(server, table, async () => ({ steps }));

  await run([...site.createDatabase(), ...site.create(table, definition)]);
  try {
    const writer = new TableWriter([RAW_ID], new TableSink({ site, spec, definition }));
    writer.beginRow();
    writer.endRow();
    await writer.seal()?.();
    await run([...site.alter(table, ["ADD COLUMN IF NOT EXISTS added UInt8"]), ...site.catchUp(table)]);
    const rows = await server.retrying(() => server.rows(`SELECT ${RAW_ID.name} FROM ${qualified(table)}`));
    if (rows.length !== 1)
      throw new Error(`One row was inserted into ${label(table)}, but ${rows.length} were read back.`);
  } finally {
    await run(site.drop(table));
  }
}

/** A failed check is an answer, so the command itself succeeds. */
export async function check(configPath: string): Promise<void> {
  try {
    const config = await readConfig(configPath, warn);
    const timeouts = { ...config.timeouts, outage: Math.min(config.timeouts.outage, PATIENCE_MS_MAX) };
    await withServer({ ...config, timeouts }, { graceMs: 0, warn }, async (server) => {
      await tryTable(server, config);
      for (const options of config.streams) await resolveOptions(server, options);
    });
    emit({ type: "CONNECTION_STATUS", connectionStatus: { status: "SUCCEEDED" } });
  } catch (error) {
    emit(traceOf(error));
    emit({ type: "CONNECTION_STATUS", connectionStatus: { status: "FAILED", message: explain(error) } });
  }
}
