import type { ClickHouse } from "../../../connector/engine/clickhouse/client.ts";
import type { TableName } from "../../../connector/engine/clickhouse/sql.ts";
import type { ClaimStore } from "../../../connector/engine/dedup/claim-store.ts";
import { tableClaims } from "../../../connector/engine/dedup/table-claims.ts";
import { Claim } from "../../../connector/engine/dedup/window-index.ts";
import { ByteWriter, viewOf } from "../../../connector/engine/records/byte-writer.ts";
import { WINDOW_KEY, WINDOW_TIME } from "../../../connector/engine/tables/layout.ts";
import { STEP_SETTINGS } from "../../../connector/engine/tables/steps.ts";
import { copyFrame, endOf, Frame, idOf, Role, roleOf, timeOf } from "./frame.ts";
import { INDEX_BYTES, type JoinMemory } from "./join-memory.ts";
import { JoinTable } from "./join-table.ts";
import type { SegmentId } from "./outbox.ts";

const COLUMNS = {
  role: "UInt8",
  [WINDOW_KEY]: "UInt128",
  [WINDOW_TIME]: "Int64",
  id: "UInt64",
  size: "UInt32",
  frame: "String",
};
const INPUT = Object.entries(COLUMNS).map((column) => column.join(" "));
const BESIDE_ID = Object.keys(COLUMNS)
  .filter((name) => name !== "id")
  .join();
const CLAIM_ROLES = [Role.LeftClaim, Role.RightClaim];
/** So many of a side's latest claims tell how far its time has come. */
const WATERMARK_CLAIMS = 1000;

/** SQL conditions that pick among the right records and the waiting ones. */
export interface Pick {
  rights: string;
  lefts: string;
}

export const ALL_LEFTS: Pick = { rights: "0", lefts: "1" };

function writeNote(segment: number, role: Role, id: number, out: ByteWriter, claims?: DataView, at = 0): void {
  out.int64(segment);
  out.byte(role);
  if (claims) out.copyWords(claims, at, Claim.Bytes);
  else out.zeros(Claim.Bytes);
  out.int64(id);
  out.zeros(5);
}

/** A segment's rows: what has changed in `memory`, and each side's claims. */
export function writeChanges(segment: number, memory: JoinMemory, claims: readonly Buffer[], out: ByteWriter): void {
  const { from, goneIds } = memory.takeChanges();
  const { view, length } = memory.arena;
  writeNote(segment, Role.Segment, 0, out);
  for (let at = from; at < length; at = endOf(view, at)) {
    const isCopy = roleOf(view, at) === Role.Right && view.getInt32(at + Frame.Naming, true) !== 0;
    if (roleOf(view, at) === Role.None || isCopy) continue;
    out.int64(segment);
    out.byte(roleOf(view, at));
    out.copyWords(view, at, 16);
    out.int64(timeOf(view, at));
    out.int64(idOf(view, at));
    out.int32(endOf(view, at) - at);
    out.varint(endOf(view, at) - at);
    copyFrame(view, at, out);
  }
  for (const id of goneIds) writeNote(segment, Role.Gone, id, out);
  for (const [hand, bytes] of claims.entries()) {
    const claimsView = viewOf(bytes);
    for (let at = 0; at < bytes.length; at += Claim.Bytes)
      writeNote(segment, CLAIM_ROLES[hand], 0, out, claimsView, at);
  }
}

/** A join's state in ClickHouse. Rows are only added. Of each segment, those of its last attempt count. */
export class StateTable {
  private constructor(private readonly table: JoinTable) {}

  static async open(server: ClickHouse, table: TableName): Promise<StateTable> {
    return new StateTable(await JoinTable.open(server, table, COLUMNS));
  }

  write(attempt: number, changes: Buffer): Promise<void> {
    return this.table.insert(
      `SELECT segment, ${attempt}, ${Object.keys(COLUMNS)} FROM input('segment UInt64, ${INPUT}')`,
      changes,
    );
  }

  private countsUpTo(segment: number): string {
    return `(segment, attempt) GLOBAL IN (SELECT segment, max(attempt) FROM ${this.table.name} WHERE role = ${Role.Segment} AND segment <= ${segment} GROUP BY segment)`;
  }

  claims(hand: number, upTo: () => number, ready: () => Promise<void>): ClaimStore {
    const { site, table } = this.table;
    const isValid = () => `role = ${CLAIM_ROLES[hand]} AND ${this.countsUpTo(upTo())}`;
    return tableClaims(site.server, table, { isValid, ready });
  }

  private latestRights(segment: number, condition: string): string {
    return `SELECT argMax(id, (${WINDOW_TIME}, id)) FROM ${this.table.name}
      WHERE ${this.countsUpTo(segment)} AND role = ${Role.Right} AND (${condition}) GROUP BY ${WINDOW_KEY}`;
  }

  async has([segment, attempt]: SegmentId): Promise<boolean> {
    const sql = `SELECT 1 FROM ${this.table.name} WHERE segment = ${segment} AND attempt = ${attempt} LIMIT 1`;
    return segment === 0 || (await this.table.rows(sql)).length > 0;
  }

  /** Notes a segment with no changes. */
  mark([segment, attempt]: SegmentId): Promise<void> {
    const row = new ByteWriter();
    writeNote(segment, Role.Segment, 0, row);
    return this.write(attempt, row.written());
  }

  /** The picked records that are held after a segment. */
  private held(segment: number, { rights, lefts }: Pick, columns: string): string {
    const from = `FROM ${this.table.name} WHERE ${this.countsUpTo(segment)}`;
    const gone = `SELECT id ${from} AND role = ${Role.Gone}`;
    return `SELECT id, ${columns} ${from} AND (role = ${Role.Right} AND id GLOBAL IN (${this.latestRights(segment, rights)})
      OR role = ${Role.Left} AND (${lefts}) AND id GLOBAL NOT IN (${gone})) LIMIT 1 BY id`;
  }

  /** Adds the rows that a query on another join's table gives, as a part of one segment. */
  copy([segment, attempt]: SegmentId, rows: string): Promise<void> {
    const columns = Object.keys(COLUMNS);
    return this.table.insert(`SELECT ${segment}, ${attempt}, ${columns} FROM (${rows})`);
  }

  heldRights(segment: number): string {
    return this.held(segment, { rights: "1", lefts: "0" }, BESIDE_ID);
  }

  /** Numbered anew from `firstId` on, in their order. */
  waitingRows(segment: number, firstId: number): string {
    const rows = `SELECT *, ${firstId - 1} + row_number() OVER (ORDER BY id) AS new_id FROM (${this.held(segment, ALL_LEFTS, BESIDE_ID)})`;
    const frame = `concat(substring(frame, 1, ${Frame.Id}), reinterpretAsFixedString(toFloat64(new_id)), substring(frame, ${Frame.Id + 9}))`;
    return `SELECT * REPLACE (new_id AS id, ${frame} AS frame) FROM (${rows})`;
  }

  claimRows(segment: number, role: Role, condition: string): string {
    return `SELECT * FROM ${this.table.name} WHERE ${this.countsUpTo(segment)} AND role = ${role} AND ${condition}`;
  }

  async measure(segment: number, pick: Pick) {
    const [size] = await this.table.rows<{ bytes: number; lefts: number; firstLeftId: number; earliestLeftMs: number }>(
      `SELECT toFloat64(sum(size + ${INDEX_BYTES})) AS bytes, toFloat64(countIf(role = ${Role.Left})) AS lefts,
        toFloat64(minIf(id, role = ${Role.Left})) AS firstLeftId, toFloat64(minIf(${WINDOW_TIME}, role = ${Role.Left})) AS earliestLeftMs
        FROM (${this.held(segment, pick, `role, size, ${WINDOW_TIME}`)})`,
    );
    return size;
  }

  /** Puts the picked records in place of what `memory` has: all, or the first `countMax`. */
  async load(segment: number, pick: Pick, memory: JoinMemory, countMax?: number): Promise<void> {
    const { server } = this.table.site;
    const page = countMax === undefined ? "" : `ORDER BY id LIMIT ${countMax}`;
    const sql = `SELECT frame FROM (${this.held(segment, pick, "frame")}) ${page} FORMAT RawBLOB`;
    await server.retrying(async () => {
      memory.arena.length = 0;
      for await (const piece of await server.read(sql, { settings: STEP_SETTINGS })) memory.arena.copyBytes(piece);
    });
    memory.compact(Number.NEGATIVE_INFINITY);
  }

  /**
   * Deletes what no segment after a committed one needs. A note that something is gone, or was superseded, is deleted
   * only once the rows that it speaks of are. Returns from when on claims are kept. That and `claimsKeptMs` are by hand.
   */
  async sweep(segment: number, nextId: number, rightsFromMs: number, claimsKeptMs: number[]): Promise<number[]> {
    const { table } = this;
    const { lefts, firstLeftId } = await this.measure(segment, ALL_LEFTS);
    const watermarks = CLAIM_ROLES.map(
      (role) => `(SELECT quantileExact(0.05)(${WINDOW_TIME}) FROM (SELECT ${WINDOW_TIME} FROM ${table.name}
        WHERE role = ${role} AND segment <= ${segment} AND ${WINDOW_KEY} != 0 ORDER BY segment DESC LIMIT ${WATERMARK_CLAIMS}))`,
    );
    const [{ leftId, firstSegment, claimsMs }] = await table.rows<{
      leftId: number;
      firstSegment: number;
      claimsMs: number[];
    }>(
      `SELECT toFloat64(minIfOrNull(id, role = ${Role.Left})) AS leftId, toFloat64(minIfOrNull(segment, role != ${Role.Segment})) AS firstSegment,
        [${watermarks.map((sql) => `toFloat64(${sql})`)}] AS claimsMs FROM ${table.name}`,
    );
    const floorsMs = claimsMs.map((watermarkMs, hand) => Math.min(watermarkMs, Date.now()) - claimsKeptMs[hand]);
    const spent = [
      // A mutation cannot ask other shards.
      ...(table.site.sharded ? [] : [`role = ${Role.Right} AND id NOT IN (${this.latestRights(segment, "1")})`]),
      `role = ${Role.Right} AND ${WINDOW_TIME} < ${rightsFromMs}`,
      `role = ${Role.Left} AND id < ${lefts > 0 ? firstLeftId : nextId}`,
      `role = ${Role.Gone} AND id < ${leftId ?? nextId}`,
      `role = ${Role.Segment} AND segment < ${Math.min(firstSegment ?? segment, segment)}`,
      ...CLAIM_ROLES.map((role, hand) => `role = ${role} AND ${WINDOW_TIME} < ${floorsMs[hand]}`),
    ];
    const where = `WHERE segment <= ${segment} AND (${spent.join(" OR ")})`;
    if ((await table.rows(`SELECT 1 FROM ${table.name} ${where} LIMIT 1`)).length > 0)
      await table.alter([`DELETE ${where}`]);
    return floorsMs;
  }
}
