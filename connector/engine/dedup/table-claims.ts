import { buffer } from "node:stream/consumers";
import type { ClickHouse } from "../clickhouse/client.ts";
import { identifier, qualified, type TableName } from "../clickhouse/sql.ts";
import { WINDOW_KEY, WINDOW_TIME } from "../tables/layout.ts";
import type { ClaimStore } from "./window.ts";

/** SQL that picks the rows whose key is one of some fingerprints, which lie end to end. */
export const keyIsAmong = (keys: Buffer) =>
  `${WINDOW_KEY} GLOBAL IN (
     SELECT reinterpretAsUInt128(substring(unhex('${keys.toString("hex")}'), number * 16 + 1, 16))
     FROM numbers(${keys.length / 16}))`;

/** The claims in a table's window columns. `isValid` gives SQL that picks those that count. */
export function tableClaims(server: ClickHouse, table: TableName, isValid = () => "1"): ClaimStore {
  const inRange = (fromMs: number, toMs: number) =>
    `FROM ${qualified(table)} WHERE ${isValid()} AND ${WINDOW_KEY} != 0 AND ${WINDOW_TIME} >= ${fromMs}` +
    (Number.isFinite(toMs) ? ` AND ${WINDOW_TIME} < ${toMs}` : "");
  return {
    async count(fromMs, toMs) {
      const sql = `SELECT toFloat64(count()) AS claims ${inRange(fromMs, toMs)}`;
      return server.retrying(async () => {
        await server.awaitLanes(table);
        return (await server.rows<{ claims: number }>(sql))[0].claims;
      });
    },
    load(fromMs, toMs, keys) {
      const sql = `SELECT ${WINDOW_KEY}, ${WINDOW_TIME} ${inRange(fromMs, toMs)} ${keys ? `AND ${keyIsAmong(keys)}` : ""} FORMAT RowBinary`;
      return server.retrying(async () => buffer(await server.read(sql)));
    },
  };
}

/** SQL for the ids of the rows of `newer` that repeat a row of `older`. */
export function repeatsOf(newer: TableName, older: TableName, rowId: string, windowMs: number): string {
  const keys = `SELECT ${WINDOW_KEY} FROM ${qualified(newer)} WHERE ${WINDOW_KEY} != 0`;
  const claims = `SELECT ${WINDOW_KEY}, ${WINDOW_TIME} AS claimed FROM ${qualified(older)} WHERE ${WINDOW_KEY} GLOBAL IN (${keys})`;
  return `SELECT ${identifier(rowId)} FROM ${qualified(newer)} GLOBAL JOIN (${claims}) AS claims USING (${WINDOW_KEY})
    WHERE abs(${WINDOW_TIME} - claimed) < ${windowMs}`;
}
