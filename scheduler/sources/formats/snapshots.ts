/** A partition, the offset at which a snapshot's rows begin in it, and that snapshot's LSN. */
export type SnapshotStart = [partition: number, offset: number, lsn: string];

/** A message that can say where it lies, as `topic/partition/offset`. */
export interface Placed {
  place(): string;
}

/** Older ones matter only to a dead letter that has waited as long. */
const KEPT_PER_PARTITION = 4;

export const higher = (a: bigint, b: bigint) => (a - b > 0n ? a : b);

/** Its partition and offset. */
export const numbersOf = (message: Placed) => message.place().split("/").slice(-2).map(Number);

/**
 * Where Postgres's snapshots begin in a topic. A transaction that was open during one has changes with lower LSNs, and
 * nothing in them says that it committed later: only that they follow the snapshot in their partition.
 */
export class Snapshots {
  /** By partition, in the order of their offsets. */
  private readonly starts = new Map<number, SnapshotStart[]>();
  private lsnMax = 0n;

  get all(): SnapshotStart[] {
    return [...this.starts.values()].flat();
  }

  private lsnAt(partition: number, offset: number): string | undefined {
    return this.starts.get(partition)?.findLast(([, first]) => first <= offset)?.[2];
  }

  add(start: SnapshotStart): void {
    const [partition, offset, lsn] = start;
    if (this.lsnAt(partition, offset) === lsn) return;
    const starts = [...(this.starts.get(partition) ?? []), start].sort((a, b) => a[1] - b[1]);
    this.starts.set(partition, starts.slice(-KEPT_PER_PARTITION));
    this.lsnMax = higher(this.lsnMax, BigInt(lsn));
  }

  note(row: Placed, lsn: bigint): void {
    const [partition, offset] = numbersOf(row);
    this.add([partition, offset, String(lsn)]);
  }

  /** `lsn`, or that of the snapshot which the change follows if it is higher. */
  raise(change: Placed, lsn: bigint): bigint {
    if (lsn >= this.lsnMax) return lsn;
    const [partition, offset] = numbersOf(change);
    return higher(lsn, BigInt(this.lsnAt(partition, offset) ?? 0));
  }
}
