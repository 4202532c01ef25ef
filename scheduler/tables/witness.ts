import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { serverErrorType, verdictFor } from "../../connector/engine/clickhouse/errors.ts";
import { literal, qualified } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { findCopies } from "./copies.ts";
import type { FoundTable } from "./found-table.ts";
import type { Trial } from "./trial.ts";

/** How far a table had come: the highest block of each partition, or else its number of rows. */
export type Marks = Record<string, number>;

const ROWS = "rows";
const COUNTED_ENGINES = /^(TinyLog|StripeLog|Log|Memory)$/;
/** Their merges add rows up or cancel them, so a batch that has landed may no longer be recognised. */
const REWRITING_ENGINES = /Summing|Aggregating|Collapsing|Coalescing|Graphite/;
/** A part is named for its partition, its first and last block, and its level. */
const LAST_BLOCK = "toUInt64(splitByChar('_', _part)[3])";

/**
 * Finds out what has landed in a table that has no column for row ids. Before each batch it notes how far the table has
 * come. After an unclear outcome it looks for the batch's rows in what came later, so equal rows from before do not pass
 * for them.
 */
export class Witness {
  private readonly place: string;

  private constructor(
    private readonly server: ClickHouse,
    private readonly found: FoundTable,
    private method: "blocks" | "count" | "none",
  ) {
    this.place = found.engine === "Distributed" ? "concat(toString(shardNum()), '/', _partition_id)" : "_partition_id";
  }

  static async open(server: ClickHouse, found: FoundTable): Promise<Witness> {
    const hasParts = /MergeTree$|^Distributed$/.test(found.engine);
    const witness = new Witness(
      server,
      found,
      hasParts ? "blocks" : COUNTED_ENGINES.test(found.engine) ? "count" : "none",
    );
    await server
      .retrying(() => witness.marks())
      .catch((error) => {
        if (!serverErrorType(error) || verdictFor(error) === "retry") throw error;
        witness.method = "none";
      });
    return witness;
  }

  /** Why a crash could double rows in this table, if it could. */
  get doubt(): string | undefined {
    const { engine } = this.found.storage;
    if (this.method === "none")
      return `its rows cannot be read back, because of its engine (${engine}) or for lack of the SELECT grant`;
    return REWRITING_ENGINES.test(engine) ? `the merges of a ${engine} change its rows` : undefined;
  }

  async marks(): Promise<Marks> {
    if (this.method === "none") return {};
    const table = qualified(this.found.table);
    const sql =
      this.method === "count"
        ? `SELECT '${ROWS}' AS _weir_place, toFloat64(count()) AS _weir_mark FROM ${table}`
        : `SELECT ${this.place} AS _weir_place, toFloat64(max(${LAST_BLOCK})) AS _weir_mark FROM ${table} WHERE _part_offset = 0 GROUP BY _weir_place`;
    const rows = await this.server.rows<{ _weir_place: string; _weir_mark: number }>(sql, {
      exclusiveTo: this.found.table,
      settings: { apply_deleted_mask: 0 },
    });
    return Object.fromEntries(rows.map((row) => [row._weir_place, row._weir_mark]));
  }

  /** Drops the rows that have landed since `before`. Says whether it is sure of the rest. */
  async dropLanded(batch: RowBatch, before: Marks, trial: Trial, defaulted: string[]): Promise<boolean> {
    if (this.method === "none") return false;
    const now = await this.marks();
    const least = this.method === "count" ? batch.rowCount : 1;
    if (!Object.entries(now).some(([place, mark]) => mark - (before[place] ?? -1) >= least)) return true;
    const { definition, engine } = this.found.storage;
    const losesRows = definition.ttl !== undefined || engine.includes("Replacing");
    const landed = new Set<number>();
    let isSure = true;
    const { server, found } = this;
    const groups = await findCopies(batch, { server, found, trial, among: this.since(before), defaulted });
    for (const { present, size } of groups) {
      // A group lands whole. If it is partly there, it has lost rows since, or else a few equal rows are someone else's.
      if (present.length * 2 > size || losesRows) for (const row of present) landed.add(row);
      if (present.length > 0 && present.length < size && !losesRows) isSure = false;
    }
    batch.keep((row) => !landed.has(row));
    return batch.rowCount === 0 || (isSure && this.doubt === undefined);
  }

  /** SQL for the rows that may have come since `before`. */
  private since(before: Marks): string {
    const places = Object.keys(before);
    if (this.method !== "blocks" || places.length === 0) return "1";
    return `${LAST_BLOCK} > transform(${this.place}, [${places.map(literal).join(", ")}], CAST([${Object.values(before).join(", ")}], 'Array(Int64)'), toInt64(-1))`;
  }
}
