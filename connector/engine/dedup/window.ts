import { ByteWriter } from "../records/byte-writer.ts";
import type { RowBatch } from "../records/row-batch.ts";
import { Claim, claimTime, hasKey, PREFETCH_CLAIMS, WindowIndex } from "./window-index.ts";

/** The claims of every stored row. Ranges include `fromMs` and exclude `toMs`. */
export interface ClaimStore {
  count(fromMs: number, toMs: number): Promise<number>;
  /** The claims in a range, end to end: all of them, or those whose fingerprint is in `keys`. */
  load(fromMs: number, toMs: number, keys?: Buffer): Promise<Buffer>;
}

/** How many claims all windows of a process may hold in memory together. */
export class ClaimBudget {
  held = 0;
  /** The windows that are between batches, the longest idle first. */
  readonly idle = new Set<{ forget(): void }>();

  constructor(readonly claimsMax = 6_000_000) {}

  /** Six million take about 180 MB. */
  static ofMegabytes(megabytes: number): ClaimBudget {
    return new ClaimBudget(Math.round((megabytes * 6_000_000) / 180));
  }

  /** Empties idle windows until `count` more claims fit. Says whether they do. */
  free(count: number): boolean {
    for (const window of this.idle) if (this.held + count > this.claimsMax) window.forget();
    return this.held + count <= this.claimsMax;
  }
}

/**
 * Drops each row whose key a kept row has at a time less than the window away. The first row wins, and a duplicate does
 * not extend the window. Memory is only a cache of the store, so the answer is exact however late a record comes.
 */
export class DedupWindow {
  private index: WindowIndex;
  /** Every stored claim from this time on is in the index. */
  private floorMs = Number.POSITIVE_INFINITY;
  /** How many claims it has in memory. */
  held = 0;
  /** How far back the last batch had to look, and the open one so far. */
  private neededFromMs = [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY];
  /** A batch that has to wait for the store. */
  private deferred: RowBatch | undefined;

  constructor(
    private readonly windowMs: number,
    private readonly store: ClaimStore,
    private readonly budget: ClaimBudget,
  ) {
    this.index = new WindowIndex(windowMs);
  }

  /** Every earlier batch must be stored by now. */
  async dropDuplicates(batch: RowBatch): Promise<void> {
    this.deferred = undefined;
    if (this.tryInMemory(batch)) return;
    await this.recall(batch, earliestMs(batch) - this.windowMs + 1, latestMs(batch) + this.windowMs);
    // The rows that passed earlier are not in the store yet, and memory may have been emptied since.
    this.remember(batch.claims.bytes.subarray(0, batch.filteredCount * Claim.Bytes));
    this.deferred = undefined;
    this.filter(batch);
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
    this.budget.idle.delete(this);
    if (Number.isFinite(fromMs)) this.makeRoom(batch.rowCount - batch.filteredCount, Math.min(...this.neededFromMs));
    if (fromMs >= this.floorMs) this.filter(batch);
    else this.deferred = batch;
    return batch.isFiltered;
  }

  private filter(batch: RowBatch): void {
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
    this.budget.idle.add(this);
  }

  /** Empties the cache. The store still knows what was stored. */
  forget(): void {
    this.index = new WindowIndex(this.windowMs);
    this.floorMs = Number.POSITIVE_INFINITY;
    this.account();
  }

  /** Gives its memory back to the budget. */
  close(): void {
    this.forget();
    this.budget.idle.delete(this);
  }

  private account(): void {
    this.budget.held += this.index.size - this.held;
    this.held = this.index.size;
  }

  /** Room for `count` more claims, and for up to `times` as many in all if the budget would bear that in every window. */
  private roomFor(count: number, times: number): number {
    const { size } = this.index;
    return (size + count) * Math.max(1, Math.min(times, this.budget.claimsMax / (this.budget.held + count))) - size;
  }

  /** A table that is kept sparse, and grows in large steps, takes a third less time. */
  private isCrowded(count: number): boolean {
    return !this.index.hasRoom(this.roomFor(count, 2));
  }

  private makeRoom(count: number, neededFromMs: number): void {
    const isOverBudget = this.budget.held + count > this.budget.claimsMax;
    if ((isOverBudget || this.isCrowded(count)) && this.index.evictBefore(neededFromMs)) {
      this.floorMs = Math.max(this.floorMs, neededFromMs);
      this.account();
    }
    if (!this.budget.free(count)) this.forget();
  }

  /** Brings in what the batch needs from below the floor: all of it if that fits, else only its own keys. */
  private async recall(batch: RowBatch, fromMs: number, toMs: number): Promise<void> {
    const stored = await this.store.count(fromMs, this.floorMs);
    // With room to spare, or it would all be forgotten again a batch later.
    const needed = stored + this.budget.claimsMax / 6;
    const fits = this.held + needed <= this.budget.claimsMax && this.budget.free(needed);
    if (!fits) this.remember(await this.store.load(fromMs, Math.min(toMs, this.floorMs), this.keysBelowFloor(batch)));
    else if (stored > 0) this.remember(await this.store.load(fromMs, this.floorMs));
    if (fits) this.floorMs = fromMs;
  }

  private remember(claims: Buffer): void {
    const view = new DataView(claims.buffer, claims.byteOffset, claims.length);
    this.index.reserve(claims.length / Claim.Bytes);
    for (let at = 0; at < claims.length; at += Claim.Bytes) if (hasKey(view, at)) this.index.add(view, at);
  }

  private keysBelowFloor({ claims, filteredCount }: RowBatch): Buffer {
    const keys = new ByteWriter();
    for (let at = filteredCount * Claim.Bytes; at < claims.length; at += Claim.Bytes) {
      if (hasKey(claims.view, at) && claimTime(claims.view, at) - this.windowMs < this.floorMs) {
        for (let offset = 0; offset < 16; offset += 4) keys.int32(claims.view.getInt32(at + offset, true));
      }
    }
    return keys.written();
  }
}

const earliestMs = (batch: RowBatch) => leastTime(batch, 1);
const latestMs = (batch: RowBatch) => -leastTime(batch, -1);

/** Of the rows that are not filtered yet, each times `sign`. Returning both ends as a pair makes V8 deoptimise on every call. */
function leastTime({ claims, filteredCount }: RowBatch, sign: 1 | -1): number {
  let least = Number.POSITIVE_INFINITY;
  for (let at = filteredCount * Claim.Bytes; at < claims.length; at += Claim.Bytes) {
    if (hasKey(claims.view, at)) least = Math.min(least, sign * claimTime(claims.view, at));
  }
  return least;
}
