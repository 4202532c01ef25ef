import type { ClickHouse } from "./clickhouse/client.ts";
import { type Attempt, batchFilter, dropLandedById, type InsertTarget, insertOnce } from "./clickhouse/insert.ts";
import { identifier, literal, qualified } from "./clickhouse/sql.ts";
import type { ClaimBudget } from "./dedup/budget.ts";
import { tableClaims } from "./dedup/table-claims.ts";
import { DedupWindow } from "./dedup/window.ts";
import type { RowBatch } from "./records/row-batch.ts";
import { ID_SUFFIX_LENGTH } from "./records/row-ids.ts";
import type { Sink } from "./table-writer.ts";
import { type DesignedTable, rowsCanMove, type TableSpec } from "./tables/design.ts";
import { cancelMovedRows } from "./tables/moved-rows.ts";
import { Site } from "./tables/site.ts";
import { applyChange } from "./tables/steps.ts";

export interface TableSinkOptions extends Pick<InsertTarget, "format"> {
  site: Site;
  spec: Pick<TableSpec, "table" | "rowId">;
  definition: DesignedTable;
  window?: { windowMs: number; budget: ClaimBudget; isInTimeOrder: boolean };
}

/** Stores batches in one of Weir's tables: drops repeats, inserts once, and cancels rows that have moved. */
export class TableSink implements Sink {
  private readonly server: ClickHouse;
  private readonly target: InsertTarget;
  private readonly window: DedupWindow | undefined;

  constructor(private readonly options: TableSinkOptions) {
    const { site, spec, definition, format, window } = options;
    this.server = site.server;
    this.target = {
      table: spec.table,
      format,
      // A replicated table logs a token with its part in one transaction, and a replica that is asked may lag.
      trustsTokens: definition.replicated,
      dropLanded: dropLandedById(this.server, spec.table, spec.rowId, !definition.partitionBy && !site.sharded),
    };
    const claims = tableClaims(this.server, spec.table, { isInTimeOrder: window?.isInTimeOrder });
    this.window = window && new DedupWindow(window.windowMs, claims, window.budget);
  }

  /** A crash may have come between the last insert and its cancellations. */
  async recover(): Promise<void> {
    if (!rowsCanMove(this.options.definition)) return;
    const rowId = identifier(this.options.spec.rowId);
    const sql = `SELECT max(${rowId}) AS id FROM ${qualified(this.target.table)}`;
    const [{ id }] = await this.server.retrying(() => this.server.rows<{ id: string }>(sql));
    if (id) await this.cancelMoved(`endsWith(${rowId}, ${literal(id.slice(-ID_SUFFIX_LENGTH))})`);
  }

  prepare(batch: RowBatch): void {
    this.window?.tryInMemory(batch);
  }

  async store(batch: RowBatch, earlier: Promise<void>, attempt?: Attempt): Promise<void> {
    // `recover` looks at the last batch alone.
    if (rowsCanMove(this.options.definition)) await earlier;
    // A batch that has failed never ends its turn.
    if (this.window && !batch.isFiltered) await Promise.race([batch.turn.begun, earlier]);
    await this.window?.dropDuplicates(batch, earlier);
    batch.turn.end();
    if (batch.rowCount === 0) return;
    const inBatch = rowsCanMove(this.options.definition) && batchFilter(this.options.spec.rowId, batch);
    await insertOnce(this.server, this.target, batch, attempt);
    if (inBatch) await this.cancelMoved(inBatch);
  }

  /** Makes the table again, empty, if someone has dropped it. Says whether they had. */
  async recreate(): Promise<boolean> {
    const { site, spec, definition } = this.options;
    if (await this.server.retrying(() => site.find(spec.table))) return false;
    await applyChange(this.server, spec.table, async () => {
      const siteNow = await Site.open(this.server, site.database);
      return { steps: [...siteNow.createDatabase(), ...siteNow.create(spec.table, definition)] };
    });
    this.window?.forget();
    return true;
  }

  /** For the keys of the rows that `filter` picks. */
  async cancelMoved(filter: string): Promise<void> {
    const { site, spec, definition } = this.options;
    if (!rowsCanMove(definition)) return;
    const steps = [...site.catchUp(spec.table), cancelMovedRows(spec.table, definition, spec.rowId, filter)];
    await applyChange(this.server, spec.table, async () => ({ steps }));
  }
}
