import type { DestinationConfig } from "../../spec/destination-config.ts";
import type { ClickHouse } from "../engine/clickhouse/client.ts";
import { identifier, identifiers, label, qualified, type TableName } from "../engine/clickhouse/sql.ts";
import { repeatsOf } from "../engine/dedup/table-claims.ts";
import type { RowShape } from "../engine/records/row-encoder.ts";
import { planCurrentView } from "../engine/tables/current-view.ts";
import { findColumn, isComputed, isStored, type TableDefinition } from "../engine/tables/definition.ts";
import { type DesignedTable, designTable, rowsCanMove, type TableSpec } from "../engine/tables/design.ts";
import { planTable } from "../engine/tables/evolve.ts";
import { HELPER_COLUMNS, VERSION } from "../engine/tables/layout.ts";
import { cancelMovedRows } from "../engine/tables/moved-rows.ts";
import { Site, type Step, scratchName } from "../engine/tables/site.ts";
import { GENERATION_ID, RAW_ID } from "./metadata.ts";
import { stagingName } from "./names.ts";
import { streamTable } from "./stream-table.ts";
import type { Stream } from "./streams.ts";

/** How a stream starts: the steps to take, and the table that its rows then go to. */
export interface Opening {
  steps: Step[];
  warnings: string[];
  site: Site;
  /** Its table is the stream's own, or a staging table that replaces it when the sync succeeds. */
  spec: TableSpec;
  definition: DesignedTable;
  shape: RowShape;
}

export const isStaged = (stream: Stream, { spec }: Opening) => spec.table.name !== stream.table.name;

const serialOf = (table: TableDefinition | undefined) => table?.layout?.serial ?? 0;

/** Generations never fall within a connection, so a later one is from an earlier connection, and is replaced too. */
async function hasOtherGeneration(site: Site, table: TableName, generation: number): Promise<boolean> {
  const sql = `SELECT 1 FROM ${site.source(table)} WHERE ${GENERATION_ID.name} != ${generation} LIMIT 1`;
  return (await site.server.rows(sql)).length > 0;
}

/** Keeps the acknowledged rows of a refresh that was given up. Rows that an earlier attempt moved are skipped. */
function keepStagedSteps(site: Site, { table, options }: Stream, staged: TableDefinition, real: DesignedTable): Step[] {
  const staging = stagingName(table);
  const [from, to, id] = [qualified(staging), qualified(table), identifier(RAW_ID.name)];
  const shared = staged.columns.filter(
    (column) => isStored(column) && column.name !== VERSION && findColumn(real, column.name),
  );
  const names = identifiers(shared.map(({ name }) => name));
  const moved = `SELECT ${id} FROM ${to} WHERE ${id} >= (SELECT min(${id}) FROM ${from})`;
  const skipped = options.dedup
    ? `${moved} UNION ALL ${repeatsOf(staging, table, RAW_ID.name, options.dedup.window)}`
    : moved;
  return [
    ...site.catchUp(staging),
    `INSERT INTO ${to} (${names})\nSELECT ${names} FROM ${from} WHERE ${id} GLOBAL NOT IN (${skipped})`,
    ...(rowsCanMove(real) ? [...site.catchUp(table), cancelMovedRows(table, real, RAW_ID.name)] : []),
    ...site.drop(staging),
  ];
}

const planView = async (site: Site, stream: Stream, definition: DesignedTable) =>
  stream.isViewNameFree ? planCurrentView(site, stream.table, definition) : [];

/** Decides where a stream's rows go, from its mode and from what earlier syncs left. It only reads. */
export async function planOpening(server: ClickHouse, config: DestinationConfig, stream: Stream): Promise<Opening> {
  const { table, mode, generation } = stream;
  const site = await Site.open(server, table.database);
  const real = await site.describe(table);
  const staging = stagingName(table);
  const leftover = await site.describe(staging);
  // A swap that was cut short leaves the old rows under the staging name.
  const staged = leftover && serialOf(leftover) >= serialOf(real) ? leftover : undefined;
  const { spec, shape } = streamTable(stream, config, real ?? staged);
  const stagingSpec = { ...spec, table: staging };
  const nextSerial = serialOf(real) + 1;
  const dropLeftover = leftover ? site.drop(staging) : [];
  const hasOldRows = (name: TableName) => hasOtherGeneration(site, name, generation);

  if (mode === "keep" || (mode === "refresh" && !staged && !(real && (await hasOldRows(table))))) {
    const evolved = staged && (await planTable(site, stagingSpec, staged, { serial: nextSerial }));
    const isSettled = (name: string) =>
      HELPER_COLUMNS.includes(name) || spec.columns.some((column) => column.name === name);
    const stagedOnly = evolved?.definition.columns.filter(
      (column) => isStored(column) && !isComputed(column) && !isSettled(column.name),
    );
    const columns = [...spec.columns, ...(stagedOnly ?? [])];
    const { steps, warnings, definition } = await planTable(site, { ...spec, columns }, real);
    if (!real && mode === "keep") {
      warnings.push(
        `${label(table)} does not exist, and is made. If it was dropped, refresh the stream to load its history again.`,
      );
    }
    steps.push(
      ...(evolved
        ? [...evolved.steps, ...keepStagedSteps(site, stream, evolved.definition, definition)]
        : dropLeftover),
    );
    steps.push(...(await planView(site, stream, definition)), ...site.catchUp(table));
    return { steps, warnings, site, spec, definition, shape };
  }

  // The swap needs a table to swap with.
  const steps = real ? [] : (await planTable(site, spec, undefined)).steps;
  if (mode === "refresh" && staged && !(await hasOldRows(staging))) {
    const resumed = await planTable(site, stagingSpec, staged, { serial: nextSerial, replaces: real });
    return {
      ...resumed,
      steps: [...steps, ...resumed.steps, ...site.catchUp(staging)],
      site,
      spec: stagingSpec,
      shape,
    };
  }
  // With no ids, a retry starts from the beginning, so its rows go where no later sync would keep them.
  const target = mode === "refresh" ? staging : scratchName(table);
  const definition = designTable(spec, real, site, nextSerial);
  steps.push(...dropLeftover, ...(await site.dropIfPresent(scratchName(table))), ...site.create(target, definition));
  return { steps, warnings: [], site, spec: { ...spec, table: target }, definition, shape };
}

/** Puts the staged rows in the table's place. The serial shows whether an earlier attempt already did. */
export async function planSwap(stream: Stream, { site, spec, definition }: Opening): Promise<{ steps: Step[] }> {
  const { table } = stream;
  const isSwapped = serialOf(await site.describe(table)) === definition.layout.serial;
  return {
    steps: [
      ...(isSwapped ? [] : [site.exchange(spec.table, table)]),
      ...site.createFront(table, definition),
      ...(await planView(site, stream, definition)),
      ...site.drop(spec.table),
    ],
  };
}
