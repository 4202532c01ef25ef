import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";

/** Where a frame's parts lie. A join holds every record as a frame: on its way in, in memory, in ClickHouse and on its way out. */
export const enum Frame {
  /** A fingerprint of 16 bytes. */
  Key = 0,
  Time = 16,
  /** On the way in, how far time has come. */
  Clock = 24,
  /** Once it is kept, its number in order of arrival. */
  Id = Clock,
  Offset = 32,
  Partition = 40,
  Role = 44,
  RecordSize = 48,
  MetaSize = 52,
  /** In memory, the left frame with the same key that came before it, plus one. */
  Earlier = 56,
  /** In memory, the naming under which a right frame has its fields, ready to be copied, in place of meta. Zero if it has not. */
  Naming = Earlier,
  /** On the way out, how many of the record's first bytes are those of a left record of the same round. */
  Omitted = Earlier,
  /** Its meta follows it. */
  Record = 60,
}

/** These numbers are stored. */
export const enum Role {
  /** On the way in it only moves the clock, and in memory it is no longer held. */
  None = 0,
  Left = 1,
  Right = 2,
  /** A left record with no key. */
  Lone = 3,
  /** Only in ClickHouse: the left record with this id waits no more. */
  Gone = 4,
  LeftClaim = 5,
  RightClaim = 6,
  /** Only in ClickHouse: a segment was written. */
  Segment = 7,
}

export const roleOf = (view: DataView, at: number): Role => view.getInt32(at + Frame.Role, true);
export const setRole = (view: DataView, at: number, role: Role) => view.setInt32(at + Frame.Role, role, true);
export const timeOf = (view: DataView, at: number) => view.getFloat64(at + Frame.Time, true);
export const clockOf = (view: DataView, at: number) => view.getFloat64(at + Frame.Clock, true);
export const idOf = (view: DataView, at: number) => view.getFloat64(at + Frame.Id, true);
export const offsetOf = (view: DataView, at: number) => view.getFloat64(at + Frame.Offset, true);
export const partitionOf = (view: DataView, at: number) => view.getInt32(at + Frame.Partition, true);
export const recordEndOf = (view: DataView, at: number) =>
  at + Frame.Record + view.getInt32(at + Frame.RecordSize, true);
export const endOf = (view: DataView, at: number) => recordEndOf(view, at) + view.getInt32(at + Frame.MetaSize, true);

export function copyMeta(view: DataView, at: number, out: ByteWriter): void {
  if (view.getInt32(at + Frame.MetaSize, true) > 0) out.copyRange(view, recordEndOf(view, at), endOf(view, at));
}

export function copyFrame(view: DataView, at: number, out: ByteWriter): void {
  out.copyRange(view, at, endOf(view, at));
}
