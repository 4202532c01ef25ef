import { higher, type Placed, type Snapshots } from "./snapshots.ts";

/** The members of a Debezium event's `source` that say which log it is from, and where in that it is. */
export const POSITION_FIELDS = [
  "lsn",
  "sequence",
  "file",
  "pos",
  "row",
  "commit_lsn",
  "name",
  "db",
  "snapshot",
  "ts_ms",
] as const;
export type PositionFields = Partial<Record<(typeof POSITION_FIELDS)[number], string>>;

/** It is the widest number that a table's version takes whole. */
export const POSITION_TYPE = "Decimal(38, 0)";
const HALF = 10n ** 19n;
const ROWS_PER_EVENT = 10n ** 7n;
const PER_COMMIT = 10n;

const whole = (text = "") => (/^\d{1,19}$/.test(text) ? BigInt(text) : 0n);

/** An event's own LSN, and the later of that and the commit before it. An incremental snapshot has its LSN only in `sequence`. */
function lsnsOf({ lsn, sequence }: PositionFields) {
  const [lastCommit = 0n, current = 0n] = sequence?.match(/\d+|null/g)?.map(whole) ?? [];
  const own = whole(lsn) || current;
  return { own, major: higher(lastCommit, own) };
}

/** Whether it is a row of a Postgres snapshot that the changes after it are raised to. */
export const raisesChanges = ({ lsn, sequence }: PositionFields, isRead: boolean) => Boolean(isRead && lsn && sequence);

/**
 * Changes come in the order of their commits, so one from before a snapshot's LSN may follow that snapshot. It ranks no
 * lower than that snapshot, nor than the commit before its own. An incremental snapshot is always followed by a commit.
 */
function postgresPosition(source: PositionFields, isRead: boolean, snapshots: Snapshots, event: Placed) {
  const { own, major } = lsnsOf(source);
  if (major === 0n) return undefined;
  if (raisesChanges(source, isRead)) snapshots.note(event, major);
  return isRead ? major * HALF : snapshots.raise(event, major) * HALF + own;
}

function binlogPosition({ file = "", pos, row }: PositionFields, isRead: boolean): bigint | undefined {
  const number = /\.(\d+)$/.exec(file)?.[1];
  if (number === undefined) return undefined;
  return whole(number) * HALF + whole(pos) * ROWS_PER_EVENT + (isRead ? 0n : whole(row) + 1n);
}

/** There is no room for `change_lsn` too, so one transaction's changes to a row go by arrival. */
function sqlServerPosition({ commit_lsn = "" }: PositionFields, isRead: boolean): bigint | undefined {
  if (!/^[\da-f]{8}:[\da-f]{8}:[\da-f]{4}$/i.test(commit_lsn)) return undefined;
  return BigInt(`0x${commit_lsn.replaceAll(":", "")}`) * PER_COMMIT + (isRead ? 0n : 1n);
}

/** One number that orders a row's changes. What a snapshot has read goes before a change at the same place. */
export const logPosition = (source: PositionFields, isRead: boolean, snapshots: Snapshots, event: Placed) =>
  binlogPosition(source, isRead) ??
  sqlServerPosition(source, isRead) ??
  postgresPosition(source, isRead, snapshots, event);

/** The part of a position that never falls in a sound log. The rest does, as for a snapshot that is taken in mid-stream. */
export function placeInLog(position: bigint, source: PositionFields): bigint {
  if (source.file) return position / ROWS_PER_EVENT;
  // A position that is raised to an old snapshot would hide a fall.
  return source.commit_lsn ? position / PER_COMMIT : lsnsOf(source).major;
}
