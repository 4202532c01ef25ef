// A cursor cannot tell which rows are new: values tie, are null, and commit out of order. So a pass over a table picks
// its rows by the transaction that wrote them, which Postgres keeps with each row.
import { createHash } from "node:crypto";
import pg from "pg";
import { ConfigError } from "../../../spec/parse.ts";
import type { Stream } from "../stream.ts";
import { type PostgresTable, sqlName } from "./catalog.ts";

const XID_SPAN = 2 ** 32;

/** The transactions that had ended at some instant: all before `next`, but for those in `open`. */
export interface Horizon {
  next: number;
  open: number[];
  /** The highest cursor then, where that is needed. */
  high?: string | null;
  storage: string;
  columns: string;
}

/** One reading of a table. */
export interface Pass {
  to: Horizon;
  /** By the oid of the table or partition, the place of the last row that was read. */
  after: Record<string, string>;
}

export interface TableMark {
  /** All that these transactions wrote is loaded. */
  done?: Horizon;
  /** No row to come has a lower cursor, if the cursor is to be trusted. */
  floor?: string | null;
  pass?: Pass;
}

export interface TableJob {
  stream: Stream;
  table: PostgresTable;
  /** Otherwise each run reads every row. */
  isIncremental: boolean;
  trustsCursor: boolean;
}

const cursorOf = ({ stream }: TableJob) => (stream.cursor ? `source.${pg.escapeIdentifier(stream.cursor)}` : undefined);
const columnsOf = ({ table }: TableJob) =>
  createHash("sha256").update(JSON.stringify(table.columns)).digest("base64url").slice(0, 12);

/** txid_status also knows the subtransactions, which a snapshot leaves out. */
const HORIZON = `
  select txid_snapshot_xmax(snapshot)::float8 as next,
    array(select xid::float8 from generate_series(txid_snapshot_xmin(snapshot), txid_snapshot_xmax(snapshot) - 1) as xid where txid_status(xid) = 'in progress') as open
  from txid_current_snapshot() as snapshot`;

/** The pass that was cut short, or a new one. */
export async function beginPass(client: pg.Client, job: TableJob, { pass }: TableMark): Promise<Pass> {
  const { stream, table } = job;
  const isAppend = stream.mode === "append";
  if (pass?.to.storage === table.storage && (isAppend || pass.to.columns === columnsOf(job))) return pass;
  if (pass && isAppend && Object.keys(pass.after).length > 0) {
    throw new ConfigError(
      `${sqlName(table)} was rewritten while a load of it was unfinished, so the rest cannot be told from what is loaded. To load it anew: scheduler reset NAME --truncate`,
    );
  }
  const cursor = cursorOf(job);
  const needsHigh = cursor && job.isIncremental && (isAppend || job.trustsCursor);
  const high = needsHigh
    ? (
        await client.query(
          `select ${cursor}::text as high from ${sqlName(table)} as source where ${cursor} is not null order by ${cursor} desc limit 1`,
        )
      ).rows[0]?.high
    : undefined;
  const [{ next, open }] = (await client.query(HORIZON)).rows;
  return { to: { next, open, high, storage: table.storage, columns: columnsOf(job) }, after: {} };
}

export function endPass({ done, floor }: TableMark, { to }: Pass): TableMark {
  // A transaction that was open at both horizons may bring cursors from before either.
  const isHeld = done && to.open.some((xid) => xid < done.next);
  return { done: to, floor: isHeld ? floor : done?.high };
}

/** Rows keep 32 bits of their transaction's id, so ids are compared by their distance from a known one. */
const XID = "source.xmin::text::bigint";
const isAmong = (xids: number[]) => `${XID} = any('{${xids.map((xid) => xid % XID_SPAN).join()}}'::bigint[])`;

/** SQL for the rows that transactions wrote which were not over at `horizon`. */
function writtenSince({ next, open }: Horizon): string {
  const since = `((${XID} - ${next % XID_SPAN}) & ${XID_SPAN - 1}) < (select txid_snapshot_xmax(txid_current_snapshot()) - ${next})`;
  return open.length > 0 ? `(${since} or ${isAmong(open)})` : since;
}

/** The conditions for the rows that came since the last pass. */
function newRows(job: TableJob, { done, floor }: TableMark, { to }: Pass): string[] {
  if (!done || !job.isIncremental) return [];
  const cursor = cursorOf(job);
  const isOtherServer = to.next < done.next;
  const isAppend = job.stream.mode === "append";
  // Reading a row again does no harm in dedupe mode, and it brings the values of a new column.
  if (!isAppend && (isOtherServer || to.columns !== done.columns)) return [];
  const isPastHigh =
    typeof done.high === "string" ? `${cursor} > ${pg.escapeLiteral(done.high)}` : `${cursor} is not null`;
  if (isOtherServer) return [isPastHigh];
  const conditions = [writtenSince(done)];
  // A rewrite stamps every row with its own transaction.
  if (isAppend && to.storage !== done.storage) {
    conditions.push(`(${isPastHigh} or not source.xmin = (select xmin from ${sqlName(job.table)} limit 1))`);
  }
  // Once ids have wrapped around, an ancient row can look new.
  const usesFloor = job.trustsCursor || (isAppend && to.next >= XID_SPAN);
  if (usesFloor && typeof floor === "string")
    conditions.push(`(${cursor} >= ${pg.escapeLiteral(floor)} or ${cursor} is null)`);
  return conditions;
}

function notYetRead({ table }: TableJob, { after }: Pass): string[] {
  const places = Object.entries(after);
  if (places.length === 0) return [];
  if (table.kind === "table") return [`source.ctid > '${places[0][1]}'::tid`];
  return [
    `source.ctid > case source.tableoid ${places.map(([oid, place]) => `when ${oid} then '${place}'::tid`).join(" ")} else '(0,0)'::tid end`,
  ];
}

/** Each row, with its partition and its place there. They come in the order of their places. */
export function passQuery(job: TableJob, mark: TableMark, pass: Pass): string {
  const { table, stream } = job;
  // An append stream leaves what was written since its horizon to the next pass, which would read it again.
  const isBounded = job.isIncremental && stream.mode === "append";
  const conditions = [
    ...newRows(job, mark, pass),
    ...(isBounded ? [`not ${writtenSince(pass.to)}`] : []),
    ...notYetRead(job, pass),
  ];
  const place = table.kind === "view" ? "0::oid, '(0,0)'::tid" : "source.tableoid, source.ctid";
  return `copy (
    select ${place}, ${table.columns.map(({ selection }) => selection).join(", ")}
    from ${sqlName(table)} as source
    where ${conditions.join(" and ") || "true"}
  ) to stdout`;
}
