// A table that is copied, or rewritten as by a change of type, no longer says which transaction wrote each row. Only the
// cursor can then tell an append stream's new rows, and counts from the last pass show whether it would miss some.
import pg from "pg";
import { SourceGapError } from "../../errors.ts";
import { sqlName } from "./catalog.ts";
import { type Horizon, isReplaced, liesIn, rewrittenBetween, writtenSince } from "./horizon.ts";
import type { TableJob } from "./table-jobs.ts";

/** `edge` counts the rows whose cursor is the highest or null. A trusted cursor spares the scan for `total`. */
interface Tally {
  total?: number;
  edge: number;
}

/** The rows that were there at a horizon. */
export interface Census {
  cursor: string;
  high: string | null;
  /** By the oid of the table or partition, in append mode. */
  tallies?: Record<string, Tally>;
}

export type CountedHorizon = Horizon & { census?: Census };

/** By the oid of a table or partition, the last transaction that may have stamped its old rows as its own. */
export type Restamps = Record<string, string>;

export const cursorSql = (cursor: string) => `source.${pg.escapeIdentifier(cursor)}`;

function isAtEdge({ cursor, high }: Census): string {
  const isNull = `${cursorSql(cursor)} is null`;
  return high === null ? isNull : `(${isNull} or ${cursorSql(cursor)} = ${pg.escapeLiteral(high)})`;
}

/** Absent where the cursor plays no part. */
export async function takeCensus(client: pg.Client, job: TableJob, horizon: Horizon): Promise<Census | undefined> {
  const { cursor, mode } = job.stream;
  if (!cursor || !job.isIncremental || (mode !== "append" && !job.trustsCursor)) return undefined;
  const oids = Object.keys(horizon.files);
  const rows = `${sqlName(job.table)} as source where ${liesIn(oids)} and not ${writtenSince(horizon)}`;
  const value = cursorSql(cursor);
  const highest = await client.query(
    `select (select ${value} from ${rows} and ${value} is not null order by 1 desc limit 1)::text as high`,
  );
  const census = { cursor, high: highest.rows[0].high };
  if (mode !== "append") return census;
  const counted = await client.query(
    `select source.tableoid::text as oid, count(*)::float8 as total, count(*) filter (where ${isAtEdge(census)})::float8 as edge
     from ${rows} and ${job.trustsCursor ? isAtEdge(census) : "true"} group by source.tableoid`,
  );
  const byOid = new Map(counted.rows.map((row) => [row.oid, row]));
  function tallyOf(oid: string): Tally {
    const { total = 0, edge = 0 } = byOid.get(oid) ?? {};
    return job.trustsCursor ? { edge } : { total, edge };
  }
  return { ...census, tallies: Object.fromEntries(oids.map((oid) => [oid, tallyOf(oid)])) };
}

/** A stamp goes on every row, so one old row shows that a rewrite kept the ids, as VACUUM FULL and CLUSTER do. */
export async function findRestamps(
  client: pg.Client,
  job: TableJob,
  done: CountedHorizon,
  to: Horizon,
): Promise<Restamps> {
  const oids = rewrittenBetween(done, to).filter((oid) => done.census?.tallies?.[oid]?.total !== 0);
  if (oids.length === 0 || isReplaced(done, to)) return {};
  const { rows } = await client.query(
    `select oid::text, xmin::text from pg_class where oid = any($1::oid[]) and oid not in (
       select distinct source.tableoid from ${sqlName(job.table)} as source where ${liesIn(oids)} and not ${writtenSince(done)})`,
    [oids],
  );
  return Object.fromEntries(rows.map(({ oid, xmin }) => [oid, xmin]));
}

/** SQL for the rows that may be copies of loaded ones, and whose cursor does not show them to be new. Absent if none can be. */
export function takenAsLoaded(
  job: TableJob,
  done: CountedHorizon,
  to: Horizon,
  restamps: Restamps,
): string | undefined {
  const { census } = done;
  const cases = Object.entries(restamps).map(([oid, xid]) => `when ${oid} then age(source.xmin) >= age('${xid}'::xid)`);
  const wasEmpty = census?.tallies && Object.values(census.tallies).every(({ total }) => total === 0);
  if (wasEmpty || (cases.length === 0 && !isReplaced(done, to))) return undefined;
  const mayBeCopy = cases.length > 0 ? `case source.tableoid ${cases.join(" ")} else false end` : "true";
  if (!census || census.cursor !== job.stream.cursor) return mayBeCopy;
  const isPastHigh = census.high === null ? "is not null" : `> ${pg.escapeLiteral(census.high)}`;
  return `(${mayBeCopy} and (${cursorSql(census.cursor)} ${isPastHigh}) is not true)`;
}

/** Fails if the rows that are taken as loaded cannot all be those that were counted. */
export async function checkForGap(
  client: pg.Client,
  job: TableJob,
  done: CountedHorizon,
  to: Horizon,
  restamps: Restamps,
): Promise<void> {
  const skipped = takenAsLoaded(job, done, to, restamps);
  if (!skipped) return;
  const { census } = done;
  const isWhole = isReplaced(done, to);
  const edge = census && census.cursor === job.stream.cursor ? isAtEdge(census) : "true";
  const { rows } = await client.query(
    `select ${isWhole ? "null" : "source.tableoid"}::text as oid, count(*)::float8 as total, count(*) filter (where ${edge})::float8 as edge
     from ${sqlName(job.table)} as source where ${skipped} and not ${writtenSince(to)} group by 1`,
  );
  for (const found of rows) {
    const known = Object.entries(census?.tallies ?? {}).filter(([oid]) => isWhole || oid === found.oid);
    const sum = (key: keyof Tally) =>
      known.reduce((all, [, tally]) => all + (tally[key] ?? Number.POSITIVE_INFINITY), 0);
    if (found.total > sum("total") || (found.edge > 0 && found.edge !== sum("edge")))
      throw new SourceGapError(
        `${sqlName(job.table)} was ${isWhole ? "replaced" : "rewritten"}, and its cursor cannot tell all of its new rows from those that are loaded. To load it anew: scheduler reset NAME --truncate. To go on without those rows: scheduler seek NAME --to available`,
      );
  }
}
