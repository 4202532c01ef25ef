import {
  type Attempt,
  batchFilter,
  insertOnce,
  type RowFormat,
  sendRows,
} from "../../connector/engine/clickhouse/insert.ts";
import { literal, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { TableSink } from "../../connector/engine/table-sink.ts";
import type { DesignedTable } from "../../connector/engine/tables/design.ts";
import type { FoundTable } from "../tables/found-table.ts";
import { ROW_ID } from "../tables/mapping.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import { deleteByCopy, keepTombstones, tombstonesIn, tombstonesKeptFor } from "../tables/tombstones.ts";
import { Trial } from "../tables/trial.ts";
import { type Marks, Witness } from "../tables/witness.ts";

export interface Delivery {
  rows: RowBatch;
  tombstones: RowBatch | undefined;
  attempt: Attempt;
  /** Whether the rows were dead letters. */
  isReplay: boolean;
  hasDeadLetters(): Promise<boolean>;
  /** The columns that some row leaves to their defaults. */
  defaulted: string[];
  /** The marks in the batch's intent. If it has none, those that `take` gives are put there first. */
  marks(take: () => Promise<Marks>): Promise<Marks>;
}

/** Stores batches in one table, exactly once as far as the table lets that be known. */
export interface RowStore {
  readonly trial: Trial;
  /** Says whether it is sure that no row is there twice. */
  store(delivery: Delivery): Promise<boolean>;
}

async function openOwn(
  { site, plan }: StreamSchema,
  found: FoundTable,
  trial: Trial,
  format: RowFormat | undefined,
): Promise<RowStore> {
  const { server } = site;
  const { table } = found;
  const definition = (await server.retrying(() => site.describe(table))) as DesignedTable;
  const sink = new TableSink({ site, spec: { table, rowId: ROW_ID.name }, definition, format });
  const own = { ...found, definition };
  const deletesByCopy =
    plan.key.length > 0 && plan.stream.hasTombstones && plan.stream.version.length > 0 && !plan.stream.deletedField;
  return {
    trial,
    async store({ rows, tombstones, attempt, isReplay, hasDeadLetters }) {
      const replayed = deletesByCopy && isReplay && rows.rowCount > 0 && batchFilter(ROW_ID.name, rows);
      await sink.store(rows, Promise.resolve(), attempt);
      // The same version twice is one row to a ReplacingMergeTree, so deletes need no check.
      if (replayed) {
        await server.retrying(() => deleteByCopy(server, own, plan.key, tombstonesKeptFor(own, plan.key, replayed)));
        await sink.cancelMoved(replayed);
      }
      if (!tombstones) return true;
      if (deletesByCopy) {
        const given = tombstonesIn(tombstones);
        await server.retrying(() => deleteByCopy(server, own, plan.key, given));
        if (await hasDeadLetters()) await server.retrying(() => keepTombstones(server, own, plan.key, given));
      } else await server.retrying(() => sendRows(server, { table }, tombstones));
      await sink.cancelMoved(`endsWith(${ROW_ID.name}, ${literal(tombstones.idSuffix)})`);
      return true;
    },
  };
}

async function openGiven(
  { site: { server } }: StreamSchema,
  found: FoundTable,
  trial: Trial,
  format: RowFormat | undefined,
): Promise<RowStore> {
  const witness = await Witness.open(server, found);
  const { table, definition, engine } = found;
  // Only a plain table with a log of tokens can keep one whose rows it has lost. The shards behind a Distributed one may be such.
  const logsTokens =
    engine === "Distributed" ||
    definition.settings.some((setting) => /^non_replicated_deduplication_window = [1-9]/.test(setting));
  const trustsTokens = definition.replicated || !logsTokens || witness.doubt !== undefined;
  // No token may be there to refuse the insert of a worker that froze.
  const needsLaneEarly = !definition.replicated;
  return {
    trial,
    async store({ rows, attempt, defaulted, marks }) {
      if (rows.rowCount === 0) return true;
      const before = await marks(() => server.retrying(() => witness.marks()));
      let isSure = true;
      const dropLanded = async (batch: RowBatch) => {
        if (!(await witness.dropLanded(batch, before, trial, defaulted))) isSure = false;
      };
      await insertOnce(server, { table, format, trustsTokens, dropLanded, needsLaneEarly }, rows, attempt);
      return isSure;
    },
  };
}

export async function openRowStore(
  schema: StreamSchema,
  found: FoundTable,
  trialTable: TableName,
  marksDefaults: boolean,
): Promise<RowStore> {
  const { server } = schema.site;
  const named = "RowBinaryWithNamesAndTypesAndDefaults";
  const hasNamed = async () =>
    (await server.retrying(() => server.rows(`SELECT 1 FROM system.formats WHERE name = '${named}'`))).length > 0;
  const format = marksDefaults ? ((await hasNamed()) ? named : "RowBinaryWithDefaults") : undefined;
  return (found.isOwn ? openOwn : openGiven)(schema, found, new Trial(server, trialTable, found, format), format);
}
