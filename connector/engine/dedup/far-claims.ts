import { ByteWriter } from "../records/byte-writer.ts";
import { type ClaimStore, powerOfTwoFrom, type TimeRange } from "./claim-store.ts";
import { KeyFilter, SHED_SHARE } from "./key-filter.ts";
import { TimeSlices } from "./time-slices.ts";
import { Claim, claimTime, hasKey, PREFETCH_CLAIMS, type WindowIndex } from "./window-index.ts";

/** A new filter has room for twice its claims. */
const BYTES_PER_CLAIM = 9;
/** ClickHouse reads 8,192 rows at least, so finer slices would spare it little. */
const CLAIMS_PER_SLICE = 2048;
/** Each bit of a slice's number doubles the false alarms. */
const SLICES_MIN = 2 ** 6;
const SLICES_MAX = 2 ** 16;
const SAMPLES_PER_SLICE = 3;
/** Loading a large filter costs as much as many scans, so each batch loads a part, the latest first, and scans the rest. */
const STEPS_MAX = 6;
/** A scan costs about as much as loading so many claims for each of its batch's, so a smaller step would not pay. */
const STEP_BATCHES_MIN = 32;
const SAMPLES_PER_STEP = 32;
/** A sync of one batch does without a filter. One that is lost doubles the wait. */
const SCANS_FIRST = 1;
const SCANS_MAX = 64;

/** The filter's part of the budget. */
export interface FilterRoom {
  bytesMax(): number;
  /** Sets so much aside until the batch is done. Says whether it could. */
  take(bytes: number): boolean;
}

/** The claims that a window's index lacks. They are in the store, and a filter tells which keys to ask it for, and where. */
export class FarClaims {
  private filter: KeyFilter | undefined;
  /** How many batches in a row have had to ask for most of their keys. */
  private scans = 0;
  private scansMax = SCANS_FIRST;
  /** To where each of the next batches lowers the filter's floor. */
  private stepsMs: number[] = [];

  constructor(
    private readonly windowMs: number,
    private readonly store: ClaimStore,
    private readonly room: FilterRoom,
  ) {}

  get bytes(): number {
    return this.filter?.bytes ?? 0;
  }

  get size(): number {
    return this.filter?.size ?? 0;
  }

  /**
   * Makes, extends or enlarges the filter, if most of `claims` need that. The index has all from `indexFloorMs` on, and the
   * store all others once `earlier` resolves.
   */
  async cover(claims: DataView, fromMs: number, indexFloorMs: number, earlier: PromiseLike<void>): Promise<void> {
    const isScan = isMostlyBefore(claims, (this.filter?.floorMs ?? indexFloorMs) + this.windowMs - 1);
    this.scans = isScan ? this.scans + 1 : 0;
    if (!isScan) this.stepsMs = [];
    if (!isScan || (!this.filter && this.scans <= this.scansMax)) return;
    await earlier;
    if (this.stepsMs.length === 0) await this.plan(fromMs, claims.byteLength / Claim.Bytes);
    const stepMs = this.stepsMs.shift();
    if (this.filter && stepMs !== undefined) await this.fill(this.filter, stepMs);
  }

  private async plan(fromMs: number, newCount: number): Promise<void> {
    const { filter, store } = this;
    const range = [fromMs, filter?.floorMs ?? Number.POSITIVE_INFINITY] as const;
    const missing = await store.count(range);
    const count = this.size + missing + newCount;
    const steps = Math.min(STEPS_MAX, Math.ceil(count / (newCount * STEP_BATCHES_MIN)));
    if (!filter || count > filter.capacity * (1 - SHED_SHARE)) {
      const bytes = Math.floor(Math.min(count * BYTES_PER_CLAIM, this.room.bytesMax()));
      if (bytes > this.bytes * (1 + 2 * SHED_SHARE) && this.room.take(bytes))
        await this.build(bytes, fromMs, count, steps);
    } else if (missing === 0) filter.floorMs = fromMs;
    else {
      const sample = await store.sample(range, Math.ceil(count / steps / SAMPLES_PER_STEP));
      this.stepsMs = stepsThrough(latestFirst(sample), SAMPLES_PER_STEP, fromMs);
    }
  }

  /** An empty filter, and the steps that fill it: with the latest claims, if not all fit. */
  private async build(bytes: number, fromMs: number, count: number, steps: number): Promise<void> {
    const { store } = this;
    this.drop();
    const capacity = KeyFilter.capacityOf(bytes);
    const wanted = store.isInTimeOrder ? powerOfTwoFrom(capacity / CLAIMS_PER_SLICE) : 0;
    const limit = Math.max(SLICES_MIN, Math.min(SLICES_MAX, wanted));
    const every = Math.ceil(Math.min(count, capacity) / limit / SAMPLES_PER_SLICE) || 1;
    const sample = latestFirst(await store.sample([fromMs, Number.POSITIVE_INFINITY], every));
    const fitting = sample.slice(0, Math.floor((capacity * (1 - SHED_SHARE)) / every));
    const floorMs = count > capacity && sample.length > fitting.length ? sample[fitting.length] + 1 : fromMs;
    this.filter = new KeyFilter(bytes, TimeSlices.fitting(limit, fitting), Number.POSITIVE_INFINITY);
    this.stepsMs = stepsThrough(fitting, Math.ceil(fitting.length / steps), floorMs);
  }

  private async fill(filter: KeyFilter, fromMs: number): Promise<void> {
    const range = [fromMs, filter.floorMs] as const;
    filter.floorMs = fromMs;
    try {
      await this.store.sketch(range, (claims, unitMs) => filter.add(claims, fromMs, unitMs));
    } catch (error) {
      this.forget();
      throw error;
    }
    if (filter.isBroken) this.forget();
  }

  /** The stored claims that may conflict with those of `claims` which the index cannot settle. */
  async conflictsOf(claims: DataView, index: WindowIndex, indexFloorMs: number): Promise<Buffer> {
    const { keys, ranges } = this.doubts(claims, index, indexFloorMs);
    return keys.length > 0 ? this.store.find(keys, ranges) : keys;
  }

  private doubts(view: DataView, index: WindowIndex, indexFloorMs: number) {
    const { filter, windowMs } = this;
    const end = view.byteLength;
    const floorMs = filter?.floorMs ?? indexFloorMs;
    const keys = new ByteWriter();
    const ranges = new Map<number, TimeRange>();
    const slices: number[] = [];
    // What has to be searched whole, below the floor and above it.
    const [below, above] = [new Hull(), new Hull()];
    for (let at = 0, count = 0; at < end; at += Claim.Bytes, count++) {
      if (count % PREFETCH_CLAIMS === 0) filter?.prefetch(view, at, end);
      if (!hasKey(view, at)) continue;
      filter?.locate(view, at, slices);
      const fromMs = claimTime(view, at) - windowMs + 1;
      if (fromMs >= floorMs && slices.length === 0) continue;
      const toMs = claimTime(view, at) + windowMs;
      const isSettled = index.conflicts(view, at);
      let isInDoubt = fromMs < floorMs && !isSettled;
      if (isInDoubt) below.add(fromMs, Math.min(toMs, floorMs));
      for (let slice = slices.pop(); filter && slice !== undefined; slice = slices.pop()) {
        const range = filter.rangeOf(slice);
        if (isSettled || range[1] <= fromMs || range[0] >= toMs) continue;
        isInDoubt = true;
        if (Number.isFinite(range[1])) ranges.set(slice, range);
        else above.add(Math.max(fromMs, floorMs), toMs);
      }
      if (isInDoubt) keys.copyWords(view, at, 16);
    }
    return { keys: keys.written(), ranges: [...ranges.values(), ...below.ranges, ...above.ranges] };
  }

  /** Notes claims that were kept. No batch has lately needed those from before `neededFromMs`. */
  async add(claims: DataView, neededFromMs: number): Promise<void> {
    await this.filter?.add(claims, neededFromMs);
    if (this.filter?.isBroken) this.forget();
    await this.shrink(neededFromMs);
  }

  /**
   * Sheds the claims from before a time, if they are half of all, or crowd a filter that slows as it fills. One that is then
   * mostly empty is given up.
   */
  async shrink(floorMs: number): Promise<void> {
    const { filter } = this;
    if (!filter) return;
    const crowd = Math.max(filter.capacity - filter.size, filter.capacity * SHED_SHARE);
    if (filter.countBefore(floorMs) <= Math.min(filter.size / 2, crowd)) return;
    await filter.shedBefore(floorMs);
    if (filter.size < filter.capacity / 4) this.drop();
  }

  forget(): void {
    if (this.filter) this.scansMax = Math.min(SCANS_MAX, this.scansMax * 2);
    this.drop();
  }

  private drop(): void {
    if (!this.filter) return;
    this.filter.release();
    this.filter = undefined;
    this.scans = 0;
    this.stepsMs = [];
  }
}

const latestFirst = (timesMs: number[]) => timesMs.sort((a, b) => b - a);

/** Every so many of some falling times, and last a floor. */
function stepsThrough(timesMs: readonly number[], every: number, floorMs: number): number[] {
  const steps = timesMs.filter((timeMs, index) => index > 0 && index % every === 0 && timeMs > floorMs);
  return [...new Set(steps), floorMs];
}

/** The least range that holds some others. */
class Hull {
  private fromMs = Number.POSITIVE_INFINITY;
  private toMs = Number.NEGATIVE_INFINITY;

  add(fromMs: number, toMs: number): void {
    this.fromMs = Math.min(this.fromMs, fromMs);
    this.toMs = Math.max(this.toMs, toMs);
  }

  /** It, unless it is empty. */
  get ranges(): TimeRange[] {
    return this.fromMs < this.toMs ? [[this.fromMs, this.toMs]] : [];
  }
}

function isMostlyBefore(claims: DataView, timeMs: number): boolean {
  let lead = 0;
  for (let at = 0; at < claims.byteLength; at += Claim.Bytes)
    if (hasKey(claims, at)) lead += claimTime(claims, at) < timeMs ? 1 : -1;
  return lead > 0;
}
