import type { TimeRange } from "./claim-store.ts";

export const enum Slice {
  None,
  /** For a key with too many claims to note each. */
  AnyTime,
  First,
}

/** Gives small numbers to the slices of time that have claims. Time with none takes none, so bursts are cut finely. */
export class TimeSlices {
  private readonly starts: number[] = [0, 0];
  /** How many claims each has. */
  readonly counts: Int32Array;
  private readonly byStart = new Map<number, number>();
  private last = Slice.None;

  /** `unitMs` is each one's length, a power of two. Their numbers are less than `limit`. */
  constructor(
    readonly limit: number,
    readonly unitMs: number,
  ) {
    this.counts = new Int32Array(limit);
  }

  /** The shortest slices that leave a quarter of the numbers unused by these times. */
  static fitting(limit: number, timesMs: readonly number[], leastUnitMs = 1): TimeSlices {
    const sorted = Float64Array.from(timesMs).sort();
    for (let unitMs = leastUnitMs; ; unitMs *= 2) {
      let used = 1;
      for (let index = 1; index < sorted.length; index++)
        if (Math.floor(sorted[index] / unitMs) !== Math.floor(sorted[index - 1] / unitMs)) used++;
      if (used <= (limit * 3) / 4) return new TimeSlices(limit, unitMs);
    }
  }

  /** None, if the numbers have run out. */
  at(timeMs: number): number {
    const { starts, last, unitMs } = this;
    if (last !== Slice.None && timeMs >= starts[last] && timeMs < starts[last] + unitMs) return last;
    const startMs = Math.floor(timeMs / unitMs) * unitMs;
    if (!this.byStart.has(startMs) && starts.length < this.limit) this.byStart.set(startMs, starts.push(startMs) - 1);
    this.last = this.byStart.get(startMs) ?? Slice.None;
    return this.last;
  }

  rangeOf(slice: number): TimeRange {
    return [this.starts[slice], this.starts[slice] + this.unitMs];
  }

  countBefore(timeMs: number): number {
    let count = 0;
    for (const [startMs, slice] of this.byStart) if (startMs + this.unitMs <= timeMs) count += this.counts[slice];
    return count;
  }

  /** The earliest time before which there are `count` claims, or all of them. */
  timeAfter(count: number): number {
    let [timeMs, left] = [Number.NEGATIVE_INFINITY, count];
    for (const [startMs, slice] of [...this.byStart].sort(([a], [b]) => a - b)) {
      if (left <= 0) break;
      left -= this.counts[slice];
      timeMs = startMs + this.unitMs;
    }
    return timeMs;
  }

  /** Slices for the claims from `floorMs` on, with numbers to spare and no counts, and the new number of each old one. */
  renumber(floorMs: number, leastUnitMs: number): { slices: TimeSlices; numbers: Int32Array } {
    const kept = [...this.byStart].filter(([startMs]) => startMs + this.unitMs > floorMs);
    const startsMs = kept.map(([startMs]) => startMs);
    const slices = TimeSlices.fitting(this.limit, startsMs, Math.max(this.unitMs, leastUnitMs));
    const numbers = new Int32Array(this.limit);
    numbers[Slice.AnyTime] = Slice.AnyTime;
    for (const [startMs, slice] of kept) numbers[slice] = slices.at(startMs);
    return { slices, numbers };
  }
}
