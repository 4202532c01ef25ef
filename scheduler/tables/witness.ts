import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { serverErrorType, verdictFor } from "../../connector/engine/clickhouse/errors.ts";
import { identifiers, literal, qualified } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { findColumn, splitComment } from "../../connector/engine/tables/definition.ts";
import type { FoundTable } from "./found-table.ts";
import type { Trial } from "./trial.ts";

/** How far a table had come: the highest block of each partition, or else its number of rows. */
export type Marks = Record<string, number>;

const ROWS = "rows";
const COUNTED_ENGINES = /^(TinyLog|StripeLog|Log|Memory)$/;
/** Their merges add rows up or cancel them, so a batch that has landed may no longer be recognised. */
const REWRITING_ENGINES = /Summing|Aggregating|Collapsing|Coalescing|Graphite/;
const CONSTANT_DEFAULT = /^DEFAULT (-?[\d.]+|true|false|NULL|'(?:[^'\\]|\\.)*'|\[\])$/;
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
    for (const { present, size } of await trial.examine(batch, (copy) =>
      this.compare(batch, copy, before, defaulted),
    )) {
      // A group lands whole. If it is partly there, it has lost rows since, or else a few equal rows are someone else's.
      if (present.length * 2 > size || losesRows) for (const row of present) landed.add(row);
      if (present.length > 0 && present.length < size && !losesRows) isSure = false;
    }
    batch.keep((row) => !landed.has(row));
    return batch.rowCount === 0 || (isSure && this.doubt === undefined);
  }

  /** For each group of rows that land together, those that the table has. */
  private async compare(
    batch: RowBatch,
    trial: string,
    before: Marks,
    defaulted: string[],
  ): Promise<{ present: number[]; size: number }[]> {
    const { definition, engine, table } = this.found;
    const compared = batch.columns
      .map(({ name }) => name)
      .filter((name) => {
        const clauses = findColumn(definition, name)?.clauses ?? "";
        // A function may give another default each time, and a TTL may have emptied its column.
        const mayVary = defaulted.includes(name) && !CONSTANT_DEFAULT.test(splitComment(clauses).before.trim());
        return !mayVary && !/^EPHEMERAL\b|\bTTL /.test(clauses);
      });
    const hash = `hex(sipHash128(toString(tuple(${compared.length > 0 ? identifiers(compared) : "0"}))))`;
    // The rows of one partition land together. Those for a Distributed table may land in any way.
    const group =
      engine === "Distributed" ? "toString(_part_offset)" : `toString(tuple(${definition.partitionBy ?? "0"}))`;
    const sent = await this.server.rows<{ _weir_at: number; _weir_hash: string; _weir_group: string }>(
      `SELECT toUInt32(_part_offset) AS _weir_at, ${hash} AS _weir_hash, ${group} AS _weir_group FROM ${trial}`,
    );
    const places = Object.keys(before);
    const mark =
      places.length === 0
        ? "-1"
        : `transform(${this.place}, [${places.map(literal).join(", ")}], CAST([${Object.values(before).join(", ")}], 'Array(Int64)'), toInt64(-1))`;
    const stored = await this.server.rows<{ _weir_hash: string; _weir_copies: number }>(
      `SELECT ${hash} AS _weir_hash, toFloat64(count()) AS _weir_copies FROM ${qualified(table)}
       WHERE ${this.method === "blocks" ? `${LAST_BLOCK} > ${mark} AND` : ""} _weir_hash GLOBAL IN (SELECT ${hash} FROM ${trial}) GROUP BY _weir_hash`,
    );
    const copies = new Map(stored.map((row) => [row._weir_hash, row._weir_copies]));
    const groups = new Map<string, { present: number[]; size: number }>();
    for (const { _weir_at, _weir_hash, _weir_group } of sent) {
      const group = groups.get(_weir_group) ?? { present: [], size: 0 };
      groups.set(_weir_group, group);
      group.size++;
      const left = copies.get(_weir_hash) ?? 0;
      if (left > 0) group.present.push(_weir_at);
      copies.set(_weir_hash, left - 1);
    }
    return [...groups.values()];
  }
}
