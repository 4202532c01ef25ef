import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { serverErrorType } from "../../connector/engine/clickhouse/errors.ts";
import { type RowFormat, sendRows } from "../../connector/engine/clickhouse/insert.ts";
import { qualified, type TableName, unquote } from "../../connector/engine/clickhouse/sql.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import { formatColumn, splitComment } from "../../connector/engine/tables/definition.ts";
import { STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";
import type { FoundTable } from "./found-table.ts";

/** What the server says when a default, a computed column or a JSON column cannot take one row's values. */
const ROW_FAULTS =
  /^(CANNOT_(PARSE|CONVERT|INSERT_NULL)|FUNCTION_THROW_IF|ILLEGAL_DIVISION|INCORRECT_DATA|DECIMAL_OVERFLOW|ARGUMENT_OUT_OF|VALUE_IS_OUT_OF|BAD_ARGUMENTS|UNKNOWN_ELEMENT_OF_ENUM|TOO_LARGE_(STRING|ARRAY)|TOO_DEEP_RECURSION|SIZES_OF_ARRAYS|VIOLATED_CONSTRAINT)/;

export const isRowFault = (error: unknown) => ROW_FAULTS.test(serverErrorType(error) ?? "");

/** Row and reason. */
export type Refusal = [number, string];

/** A scratch table with the columns of another, in which a batch can be examined without being stored. */
export class Trial {
  constructor(
    private readonly server: ClickHouse,
    private readonly table: TableName,
    private readonly found: FoundTable,
    private readonly format: RowFormat | undefined,
  ) {}

  private command(sql: string): Promise<void> {
    return this.server.command(sql, { settings: STEP_SETTINGS, exclusiveTo: this.table });
  }

  private async using<Result>(engine: string, action: () => Promise<Result>): Promise<Result> {
    const columns = this.found.definition.columns.map((column) =>
      formatColumn({ ...column, clauses: splitComment(column.clauses).before }),
    );
    // Keys and indexes are computed from each row too.
    const { partitionBy, orderBy, extras } = this.found.storage.definition;
    const indexed = extras.flatMap((extra) => /^INDEX (?:`(?:[^`\\]|\\.)*`|\S+) (.*) TYPE /s.exec(extra)?.[1] ?? []);
    if (engine === "Null")
      columns.push(
        `_weir_keys UInt64 MATERIALIZED cityHash64(toString(tuple(${[0, partitionBy ?? 0, ...orderBy, ...indexed].join(", ")})))`,
      );
    const drop = `DROP TABLE IF EXISTS ${qualified(this.table)} SYNC`;
    await this.command(drop);
    await this.command(`CREATE TABLE ${qualified(this.table)} (${columns.join(", ")}) ENGINE = ${engine}`);
    try {
      return await action();
    } finally {
      await this.command(drop);
    }
  }

  private send(batch: RowBatch): Promise<void> {
    return sendRows(this.server, { table: this.table, format: this.format }, batch);
  }

  /** Stores the batch as one unsorted part, so that `_part_offset` is a row's number, and asks about it. */
  examine<Result>(batch: RowBatch, ask: (table: string) => Promise<Result>): Promise<Result> {
    return this.using("MergeTree ORDER BY tuple()", async () => {
      await this.send(batch);
      return ask(qualified(this.table));
    });
  }

  /** The rows that the table would refuse. */
  async refusals(batch: RowBatch): Promise<Refusal[]> {
    const faulty = await this.using("Null", () => this.bisect(batch, 0, batch.rowCount));
    const faultyRows = new Set(faulty.map(([row]) => row));
    const sound = Array.from({ length: batch.rowCount }, (_, row) => row).filter((row) => !faultyRows.has(row));
    const checks = [...this.found.definition.extras, ...this.found.storage.definition.extras].flatMap((extra) => {
      const [, name, condition] = /^CONSTRAINT (`(?:[^`\\]|\\.)*`|\S+) CHECK (.*)$/s.exec(extra) ?? [];
      return name ? [{ name: unquote(name), condition }] : [];
    });
    if (checks.length === 0 || sound.length === 0) return faulty;
    const rest = batch.slice(0, batch.rowCount);
    rest.keep((row) => !faultyRows.has(row));
    const firstBroken = `indexOf([${checks.map(({ condition }) => `toUInt8(ifNull((${condition}) != 0, 0))`).join(", ")}], 0)`;
    const broken = await this.examine(rest, (table) =>
      this.server.rows<{ _weir_at: number; _weir_check: number }>(
        `SELECT toUInt32(_part_offset) AS _weir_at, toUInt32(${firstBroken}) AS _weir_check FROM ${table} WHERE _weir_check > 0`,
      ),
    );
    return [
      ...faulty,
      ...broken.map(
        ({ _weir_at, _weir_check }): Refusal => [
          sound[_weir_at],
          `it breaks the table's constraint ${checks[_weir_check - 1].name}`,
        ],
      ),
    ];
  }

  private async bisect(batch: RowBatch, first: number, end: number): Promise<Refusal[]> {
    try {
      await this.send(batch.slice(first, end));
      return [];
    } catch (error) {
      if (!isRowFault(error)) throw error;
      // The server's own words quote the row.
      if (end - first === 1) return [[first, `ClickHouse refused it with ${serverErrorType(error)}`]];
      const middle = (first + end) >> 1;
      return [...(await this.bisect(batch, first, middle)), ...(await this.bisect(batch, middle, end))];
    }
  }
}
