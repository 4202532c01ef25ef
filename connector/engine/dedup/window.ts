import { ByteWriter } from "../records/byte-writer.ts";
import type { RowBatch } from "../records/row-batch.ts";
import { Claim, claimTime, hasKey, WindowIndex } from "./window-index.ts";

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

  /** Six million take about 210 MB. */
  constructor(readonly claimsMax = 6_000_000) {}

  /** Empties idle windows until `count` more claims fit. Says whether they do. */
  free(count: number): boolean {
    for (const window of this.idle) if (this.held + count > this.claimsMax) window.forget();
    return this.held + count <= this.claimsMax;
  }
}

const PREFETCH_ROWS = 64;

/**
 * Drops each row whose key a kept row has at a time less than the window away. The first row wins, and a duplicate does
 * not extend the window. Memory is only a cache of the store, so the answer is exact however late a record comes.
 */
export class DedupWindow {
  private index: WindowIndex;
  /** Every stored claim from this time on is in the index. */
  private floorMs = Number.POSITIVE_INFINITY;
  private held = 0;

  constructor(
    private readonly windowMs: number,
    private readonly store: ClaimStore,
    private readonly budget: ClaimBudget,
  ) {
    this.index = new WindowIndex(windowMs);
  }

  /** Every earlier batch must be stored by now. */
  async dropDuplicates(batch: RowBatch): Promise<void> {
    if (this.tryInMemory(batch)) return;
    const [earliestMs, latestMs] = timeRange(batch);
    await this.recall(batch, earliestMs - this.windowMs + 1, latestMs + this.windowMs);
    this.filter(batch);
  }

  /** Drops the duplicates if memory can tell them all. That needs no earlier batch to be stored yet, only filtered. */
  tryInMemory(batch: RowBatch): boolean {
    if (batch.isFiltered) return true;
    const fromMs = timeRange(batch)[0] - this.windowMs + 1;
    if (!Number.isFinite(fromMs)) return true;
    this.budget.idle.delete(this);
    this.makeRoom(batch.rowCount, fromMs);
    if (fromMs >= this.floorMs) this.filter(batch);
    return batch.isFiltered;
  }

  private filter(batch: RowBatch): void {
    const { rowCount } = batch;
    const { view, length } = batch.claims;
    const { index } = this;
    index.reserve(rowCount);
    batch.keep((row) => {
      const at = row * Claim.Bytes;
      if (row % PREFETCH_ROWS === 0) index.prefetch(view, at, Math.min(length, at + PREFETCH_ROWS * Claim.Bytes));
      return !hasKey(view, at) || index.claim(view, at);
    });
    batch.duplicates += rowCount - batch.rowCount;
    batch.isFiltered = true;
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

  private makeRoom(count: number, neededFromMs: number): void {
    const isOverBudget = this.budget.held + count > this.budget.claimsMax;
    if ((isOverBudget || !this.index.hasRoom(count)) && this.index.evictBefore(neededFromMs)) {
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
    for (let at = 0; at < claims.length; at += Claim.Bytes) this.index.add(view, at);
  }

  private keysBelowFloor({ claims }: RowBatch): Buffer {
    const keys = new ByteWriter();
    for (let at = 0; at < claims.length; at += Claim.Bytes) {
      if (hasKey(claims.view, at) && claimTime(claims.view, at) - this.windowMs < this.floorMs) {
        for (let offset = 0; offset < 16; offset += 4) keys.int32(claims.view.getInt32(at + offset, true));
      }
    }
    return keys.written();
  }
}

function timeRange({ claims }: RowBatch): [number, number] {
  let earliestMs = Number.POSITIVE_INFINITY;
  let latestMs = Number.NEGATIVE_INFINITY;
  for (let at = 0; at < claims.length; at += Claim.Bytes) {
    if (!hasKey(claims.view, at)) continue;
    const timeMs = claimTime(claims.view, at);
    if (timeMs < earliestMs) earliestMs = timeMs;
    if (timeMs > latestMs) latestMs = timeMs;
  }
  return [earliestMs, latestMs];
}
