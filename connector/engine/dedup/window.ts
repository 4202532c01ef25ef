import { viewOf } from "../records/byte-writer.ts";
import type { RowBatch } from "../records/row-batch.ts";
import type { ClaimBudget, Holder } from "./budget.ts";
import type { ClaimStore } from "./claim-store.ts";
import { FarClaims } from "./far-claims.ts";
import { Claim, claimTime, hasKey, PREFETCH_CLAIMS, WindowIndex } from "./window-index.ts";

const INDEX_BYTES_PER_CLAIM = 32;
/** A larger index would hold up the event loop when it grows. */
const INDEX_CLAIMS_MAX = 6_000_000;
/** Of a window's memory, what a filter leaves to the index, for the latest claims. */
const RECENT_SHARE = 1 / 16;

/**
 * Drops each row whose key a kept row has at a time less than the window away. The first row wins, and a duplicate does
 * not extend the window. Memory is only a cache of the store, so the answer is exact however late a record comes.
 */
export class DedupWindow implements Holder {
  heldBytes = 0;
  usedAtMs = 0;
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
  private work: { mustForget: boolean; filterBytes: number } | undefined;

  constructor(
    private readonly windowMs: number,
    private readonly store: ClaimStore,
    private readonly budget: ClaimBudget,
  ) {
    this.index = new WindowIndex(windowMs);
    this.far = new FarClaims(windowMs, store, {
      bytesMax: () => budget.roomOf(this) * (1 - RECENT_SHARE),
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
    this.usedAtMs = Date.now();
    this.budget.holders.add(this);
    if (Number.isFinite(fromMs)) this.makeRoom(batch.rowCount - batch.filteredCount, Math.min(...this.neededFromMs));
    if (fromMs >= this.floorMs) this.sift(batch);
    else this.deferred = batch;
    return batch.isFiltered;
  }

  private sift(batch: RowBatch): void {
    const { rowCount, filteredCount } = batch;
    const { view, length } = batch.claims;
    const { index } = this;
    if (this.isCrowded(rowCount - filteredCount)) index.reserve(this.roomFor(rowCount - filteredCount, 8));
    batch.keep((row) => {
      const at = row * Claim.Bytes;
      if ((row - filteredCount) % PREFETCH_CLAIMS === 0)
        index.prefetch(view, at, Math.min(length, at + PREFETCH_CLAIMS * Claim.Bytes));
      return !hasKey(view, at) || index.claim(view, at);
    }, filteredCount);
    batch.duplicates += rowCount - batch.rowCount;
    batch.filteredCount = batch.rowCount;
    this.account();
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
    this.index.refile(floorMs);
    this.raiseFloor(floorMs);
    if (this.index.size === 0) this.index = new WindowIndex(this.windowMs);
    await this.working(() => this.far.shrink(floorMs));
  }

  /** Gives its memory back to the budget. */
  close(): void {
    this.forget();
    this.budget.holders.delete(this);
  }

  private async working(action: () => Promise<void>): Promise<void> {
    const work = { mustForget: false, filterBytes: 0 };
    this.work = work;
    try {
      await action();
    } finally {
      this.work = undefined;
      if (work.mustForget) this.forget();
      this.account();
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
    this.account();
  }

  private makeWayForFilter(bytes: number): boolean {
    if (!this.work || !this.budget.free(this, bytes)) return false;
    this.work.filterBytes = bytes;
    this.emptyIndex();
    return true;
  }

  /** With `count` more claims in the index. */
  private bytesWith(count: number): number {
    return (this.index.size + count) * INDEX_BYTES_PER_CLAIM + Math.max(this.far.bytes, this.work?.filterBytes ?? 0);
  }

  private account(): void {
    this.budget.heldBytes += this.bytesWith(0) - this.heldBytes;
    this.heldBytes = this.bytesWith(0);
  }

  private get claimsMax(): number {
    const bytes = this.far.bytes > 0 ? this.far.bytes * RECENT_SHARE : this.budget.bytesMax;
    return Math.min(INDEX_CLAIMS_MAX, bytes / INDEX_BYTES_PER_CLAIM);
  }

  /** How many times over the index could have `count` more claims, if every window grew alike. */
  private slack(count: number): number {
    const { bytesMax, heldBytes } = this.budget;
    return Math.min(this.claimsMax / (this.index.size + count), bytesMax / (heldBytes + count * INDEX_BYTES_PER_CLAIM));
  }

  /** Room for `count` more claims, and for up to `times` as many in all. */
  private roomFor(count: number, times: number): number {
    const { size } = this.index;
    return (size + count) * Math.max(1, Math.min(times, this.slack(count))) - size;
  }

  /** A table that is kept sparse, and grows in large steps, takes a third less time. */
  private isCrowded(count: number): boolean {
    return !this.index.hasRoom(this.roomFor(count, 2));
  }

  private canHold(count: number): boolean {
    return this.index.size + count <= this.claimsMax && this.budget.free(this, this.bytesWith(count));
  }

  private makeRoom(count: number, neededFromMs: number): void {
    if ((this.slack(count) < 1 || this.isCrowded(count)) && this.index.evictBefore(neededFromMs))
      this.raiseFloor(neededFromMs);
    if (!this.canHold(count)) this.emptyIndex();
  }

  /** Brings in what the batch needs from below the floor: all of it if that fits, else only what may conflict. */
  private async recall(batch: RowBatch, earlier: PromiseLike<void>): Promise<void> {
    const { store, far } = this;
    const fromMs = earliestMs(batch) - this.windowMs + 1;
    const stored = far.bytes > 0 ? Number.POSITIVE_INFINITY : await store.count([fromMs, this.floorMs]);
    // With room to spare, or it would all be forgotten again a batch later.
    if (this.canHold(stored + Math.min(this.claimsMax, this.budget.roomOf(this) / INDEX_BYTES_PER_CLAIM) / 6)) {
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
