/** Each record that is read adds to exactly one of the next seven. The other optional ones say more about some of them. */
export interface Counts {
  read: number;
  written: number;
  duplicates: number;
  filtered: number;
  dead_letters: number;
  /** How many left records of a join wait now. It is not added up. */
  waiting: number;
  expired: number;
  /** Those that a join has kept for left ones to meet. */
  right_records?: number;
  /** Left records that a left join has let through with no match. */
  unmatched?: number;
  /** Messages with no value: deletes in dedupe mode, and otherwise filtered. */
  tombstones?: number;
  /** Values that no column takes. */
  ignored_values?: number;
  /** Records that lack the window's key. */
  keyless?: number;
  /** Records so old that the keys around their time have expired. */
  late?: number;
  /** Batches that were sent again because the table could not tell whether it had them. */
  unverified_batches?: number;
}

export const noCounts = (): Counts => ({
  read: 0,
  written: 0,
  duplicates: 0,
  filtered: 0,
  dead_letters: 0,
  waiting: 0,
  expired: 0,
});

/** For counting records one by one. A spread would give each such object a shape of its own, and V8 no fast code for any. */
export const noCountsWith = <More extends Partial<Counts>>(more: More) => Object.assign(noCounts(), more);

export function sumCounts(...all: Partial<Counts>[]): Counts {
  const sum = noCounts();
  for (const counts of all) {
    for (const name of Object.keys(counts) as (keyof Counts)[])
      if (counts[name]) sum[name] = (sum[name] ?? 0) + counts[name];
  }
  return sum;
}
