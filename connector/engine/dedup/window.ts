import { viewOf } from "../records/byte-writer.ts";
import type { RowBatch } from "../records/row-batch.ts";
import { Allowance } from "./allowance.ts";
import type { ClaimBudget } from "./budget.ts";
import type { ClaimStore } from "./claim-store.ts";
import { FarClaims } from "./far-claims.ts";
import { Claim, claimTime, hasKey, PREFETCH_CLAIMS, WindowIndex } from "./window-index.ts";

/** A table that is kept sparse, and grows in large steps, takes a third less time. Both are multiples of its claims. */
const TABLE_ROOM_MIN = 2;
const TABLE_ROOM_NEW = 8;

/**
 * Drops each row whose key a kept row has at a time less than the window away. The first row wins, and a duplicate does
 * not extend the window. Memory is only a cache of the store, so the answer is exact however late a record comes.
 */
export class DedupWindow {
  private readonly allowance: Allowance;
  private index: WindowIndex;
  /** Every stored claim from this time on is in the index. Beside a filter it promises none, so that the filter sees each batch. */
  private floorMs = Number.POSITIVE_INFINITY;
  /** Whether the index has every kept claim that is still on its way. If so, the store can be asked meanwhile. */
  private hasAllUnstored = false;
  private readonly far: FarClaims;
  /** How far back the last batch had to look, and the open one so far. */
  private neededFromMs = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  /** A batch that has to wait for the store. */
  private deferred: RowBatch | undefined;
  /** While it counts on its memory across a wait. */
  private work: { mustForget: boolean } | undefined;

  constructor(
    private readonly windowMs: number,
    private readonly store: ClaimStore,
    budget: ClaimBudget,
  ) {
    this.index = new WindowIndex(windowMs);
    this.allowance = new Allowance(budget, {
      indexSize: () => this.index.size,
      filterBytes: () => this.far.bytes,
      forget: () => this.forget(),
    });
    this.far = new FarClaims(windowMs, store, {
      bytesMax: () => this.allowance.filterBytesMax,
      take: (bytes) => this.makeWayForFilter(bytes),
    });
  }

  /** How many claims it has in memory, whole or in the filter. */
  get held(): number {
    return Math.max(this.index.size, this.far.size);
  }

  /** It must be done with every earlier batch by now. `earlier` resolves once those are stored too. */
  async dropDuplicates(batch: RowBatch, earlier: PromiseLike<void> = Promise.resolve()): Promise<void> {
    this.deferred = undefined;
    if (this.tryInMemory(batch)) return;
    const neededFromMs = Math.min(...this.neededFromMs);
    await this.working(async () => {
      if (!this.hasAllUnstored) await earlier;
      this.hasAllUnstored = true;
      await this.recall(batch, earlier);
      // The rows that passed earlier are not in the store yet, and memory may have been emptied since.
      this.remember(batch.claims.bytes.subarray(0, batch.filteredCount * Claim.Bytes));
      this.deferred = undefined;
      this.sift(batch);
      await this.far.add(viewOf(batch.claims.written()), neededFromMs);
    });
  }

  /**
   * Drops the duplicates among the batch's new rows, if memory can tell them all. That needs no earlier batch to be
   * stored yet, only filtered.
   */
  tryInMemory(batch: RowBatch): boolean {
    if (batch.isFiltered || batch === this.deferred) return batch.isFiltered;
    const fromMs = earliestMs(batch) - this.windowMs + 1;
    const [before, latest] = this.neededFromMs;
    this.neededFromMs = batch.filteredCount === 0 ? [latest, fromMs] : [before, Math.min(latest, fromMs)];
    this.allowance.noteUse();
    if (Number.isFinite(fromMs)) this.makeRoom(batch.rowCount - batch.filteredCount, Math.min(...this.neededFromMs));
    if (fromMs >= this.floorMs) this.sift(batch);
    else this.deferred = batch;
    return batch.isFiltered;
  }

  private sift(batch: RowBatch): void {
    const { rowCount, filteredCount } = batch;
    const { view, length } = batch.claims;
    const { index } = this;
    const count = rowCount - filteredCount;
    if (this.isCrowded(count)) index.reserve(this.roomFor(count, TABLE_ROOM_NEW));
    batch.keep((row) => {
      const at = row * Claim.Bytes;
      if ((row - filteredCount) % PREFETCH_CLAIMS === 0)
        index.prefetch(view, at, Math.min(length, at + PREFETCH_CLAIMS * Claim.Bytes));
      return !hasKey(view, at) || index.claim(view, at);
    }, filteredCount);
    batch.duplicates += rowCount - batch.rowCount;
    batch.filteredCount = batch.rowCount;
    this.allowance.report();
  }

  /** Empties the cache. The store still knows what was stored. */
  forget(): void {
    if (this.work) this.work.mustForget = true;
    else {
      this.far.forget();
      this.emptyIndex();
    }
  }

  /** From now on it knows of the claims before a time only what the store says. Call it between batches. */
  async forgetBefore(floorMs: number): Promise<void> {
    this.index.forgetBefore(floorMs);
    this.raiseFloor(floorMs);
    if (this.index.size === 0) this.index = new WindowIndex(this.windowMs);
    await this.working(() => this.far.shrink(floorMs));
  }

  /** Gives its memory back to the budget. */
  close(): void {
    this.forget();
    this.allowance.close();
  }

  private async working(action: () => Promise<void>): Promise<void> {
    const work = { mustForget: false };
    this.work = work;
    try {
      await action();
    } finally {
      this.work = undefined;
      this.allowance.endSettingAside();
      if (work.mustForget) this.forget();
      this.allowance.report();
    }
  }

  private emptyIndex(): void {
    this.index = new WindowIndex(this.windowMs);
    this.raiseFloor(Number.POSITIVE_INFINITY);
  }

  /** The index has let go of the claims before a time. */
  private raiseFloor(floorMs: number): void {
    this.floorMs = Math.max(this.floorMs, floorMs);
    this.hasAllUnstored = false;
    this.allowance.report();
  }

  private makeWayForFilter(bytes: number): boolean {
    if (!this.allowance.setAside(bytes)) return false;
    this.emptyIndex();
    return true;
  }

  /** For how many more claims the table needs room, to take `count` and then grow `times` over, as far as memory lets it. */
  private roomFor(count: number, times: number): number {
    const { size } = this.index;
    const growth = Math.max(1, Math.min(times, this.allowance.headroom(count)));
    return (size + count) * growth - size;
  }

  private isCrowded(count: number): boolean {
    return !this.index.hasRoom(this.roomFor(count, TABLE_ROOM_MIN));
  }

  private makeRoom(count: number, neededFromMs: number): void {
    const isTight = this.allowance.headroom(count) < 1 || this.isCrowded(count);
    if (isTight && this.index.evictBefore(neededFromMs)) this.raiseFloor(neededFromMs);
    if (!this.allowance.admit(count)) this.emptyIndex();
  }

  /** Brings in what the batch needs from below the floor: all of it if that fits, else only what may conflict. */
  private async recall(batch: RowBatch, earlier: PromiseLike<void>): Promise<void> {
    const { store, far } = this;
    const fromMs = earliestMs(batch) - this.windowMs + 1;
    const stored = far.bytes > 0 ? Number.POSITIVE_INFINITY : await store.count([fromMs, this.floorMs]);
    if (this.allowance.admitWithSpare(stored)) {
      if (stored > 0) this.remember(await store.load([fromMs, this.floorMs]));
      this.floorMs = fromMs;
      return;
    }
    const claims = viewOf(batch.claims.written().subarray(batch.filteredCount * Claim.Bytes));
    await far.cover(claims, fromMs, this.floorMs, earlier);
    this.remember(await far.conflictsOf(claims, this.index, this.floorMs));
  }

  private remember(claims: Buffer): void {
    const view = viewOf(claims);
    this.index.reserve(claims.length / Claim.Bytes);
    for (let at = 0; at < claims.length; at += Claim.Bytes) if (hasKey(view, at)) this.index.add(view, at);
  }
}

/** Of the rows that are not filtered yet. */
function earliestMs({ claims, filteredCount }: RowBatch): number {
  let least = Number.POSITIVE_INFINITY;
  for (let at = filteredCount * Claim.Bytes; at < claims.length; at += Claim.Bytes) {
    if (hasKey(claims.view, at)) least = Math.min(least, claimTime(claims.view, at));
  }
  return least;
}
