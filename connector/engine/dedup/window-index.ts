/** A key's 16-byte fingerprint, then its time in milliseconds as an Int64: how rows and queries both carry a claim. */
export const enum Claim {
  Bytes = 24,
}

export const claimTime = (view: DataView, at: number) =>
  view.getInt32(at + 20, true) * 2 ** 32 + view.getUint32(at + 16, true);

/** A row with no key has a fingerprint of zeros. */
export const hasKey = (view: DataView, at: number) =>
  view.getInt32(at, true) !== 0 ||
  (view.getInt32(at + 4, true) | view.getInt32(at + 8, true) | view.getInt32(at + 12, true)) !== 0;

const enum Page {
  Bits = 15,
  Mask = (1 << Bits) - 1,
}

/** How many claims to prefetch at a time. It divides a page. */
export const PREFETCH_CLAIMS = 64;

/** What a probe found. */
const enum Found {
  Nothing,
  Key,
  Conflict,
}

/**
 * The keys of kept records with their times, in typed arrays: 24 bytes for each, and at least 5 of hash table.
 *
 * A key's first claim is filed under the key alone, so a new key costs one probe. Its later claims are filed under the
 * key and a bucket of time, which keeps probes short however often a key returns.
 */
export class WindowIndex {
  size = 0;
  /** Claims in order of arrival. Pages let it grow without copying. */
  private readonly pages: DataView[] = [];
  /**
   * A slot has a claim's number + 1 in as many low bits as pick the slot, and its hash in the rest, so that a miss seldom
   * touches a page. Most of a probe's time goes to reaching its slot, and that grows with the table's size.
   */
  private slots = new Int32Array(1024);
  private freeSlot = 0;
  private freeTag = 0;
  /** Keeps `prefetch`'s reads from being optimised away. */
  touched = 0;

  constructor(private readonly windowMs: number) {}

  /** Whether `count` more claims fit without a larger table. */
  hasRoom(count: number): boolean {
    return (this.size + count) * 4 <= this.slots.length * 3;
  }

  /** Makes room for `count` more claims. */
  reserve(count: number): void {
    if (this.hasRoom(count)) return;
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(((this.size + count) * 4) / 3)));
    this.refile(Number.NEGATIVE_INFINITY);
  }

  /** Touches the slots of the claims between two offsets, so that their cache misses overlap. */
  prefetch(view: DataView, from: number, to: number): void {
    const { slots } = this;
    const mask = slots.length - 1;
    let touched = 0;
    for (let at = from; at < to; at += Claim.Bytes) touched ^= slots[view.getInt32(at, true) & mask];
    this.touched = touched & 1;
  }

  /** Adds the claim at `at`, unless a known one has its key and a time less than the window away. */
  claim(view: DataView, at: number): boolean {
    if (this.conflicts(view, at)) return false;
    this.append(view, at);
    return true;
  }

  /** If not, the last probe has ended where the claim belongs. */
  conflicts(view: DataView, at: number): boolean {
    const found = this.probe(view.getInt32(at, true), view, at);
    if (found !== Found.Key) return found === Found.Conflict;
    for (const shift of [-1, 1, 0]) {
      if (this.probe(this.bucketHash(view, at, shift), view, at) === Found.Conflict) return true;
    }
    return false;
  }

  /** Adds a claim that is already stored. It may conflict with others, if the window has grown since. */
  add(view: DataView, at: number): void {
    if (this.probe(view.getInt32(at, true), view, at) !== Found.Nothing)
      this.probe(this.bucketHash(view, at, 0), view, at);
    this.append(view, at);
  }

  private bucketHash(view: DataView, at: number, shift: number): number {
    const bucket = Math.floor(claimTime(view, at) / this.windowMs) + shift;
    return view.getInt32(at + 4, true) ^ Math.imul(bucket, 0x9e3779b1);
  }

  /** Leaves `freeSlot` and `freeTag` ready for a claim with this hash. */
  private probe(hash: number, view: DataView, at: number): Found {
    const { slots } = this;
    const mask = slots.length - 1;
    let found = Found.Nothing;
    const tag = hash & ~mask;
    let slot = hash & mask;
    for (; slots[slot] !== 0; slot = (slot + 1) & mask) {
      if ((slots[slot] & ~mask) === tag) found = Math.max(found, this.compare((slots[slot] & mask) - 1, view, at));
    }
    this.freeTag = tag;
    this.freeSlot = slot;
    return found;
  }

  private compare(claim: number, view: DataView, at: number): Found {
    const page = this.pages[claim >> Page.Bits];
    const base = (claim & Page.Mask) * Claim.Bytes;
    for (let offset = 0; offset < 16; offset += 4) {
      if (page.getInt32(base + offset, true) !== view.getInt32(at + offset, true)) return Found.Nothing;
    }
    return Math.abs(claimTime(page, base) - claimTime(view, at)) < this.windowMs ? Found.Conflict : Found.Key;
  }

  /** Files the claim where the last probe ended. */
  private append(view: DataView, at: number): void {
    const claim = this.size++;
    if (claim >> Page.Bits === this.pages.length)
      this.pages.push(new DataView(new ArrayBuffer(Claim.Bytes << Page.Bits)));
    const page = this.pages[claim >> Page.Bits];
    const base = (claim & Page.Mask) * Claim.Bytes;
    for (let offset = 0; offset < Claim.Bytes; offset += 8) {
      page.setInt32(base + offset, view.getInt32(at + offset, true), true);
      page.setInt32(base + offset + 4, view.getInt32(at + offset + 4, true), true);
    }
    this.slots[this.freeSlot] = this.freeTag | (claim + 1);
  }

  private timeOf(claim: number): number {
    return claimTime(this.pages[claim >> Page.Bits], (claim & Page.Mask) * Claim.Bytes);
  }

  forgetBefore(floorMs: number): void {
    let claim = 0;
    while (claim < this.size && this.timeOf(claim) >= floorMs) claim++;
    if (claim < this.size) this.refile(floorMs);
  }

  /** Forgets the claims from before `floorMs`, if they are about a quarter of all or more. Says whether it did. */
  evictBefore(floorMs: number): boolean {
    const { size } = this;
    const stride = 1 + (size >> 10);
    let expired = 0;
    for (let claim = 0; claim < size; claim += stride) {
      if (this.timeOf(claim) < floorMs) expired += stride;
    }
    if (expired === 0 || expired < size / 4) return false;
    this.refile(floorMs);
    return true;
  }

  /** Files the claims from `floorMs` on anew, and forgets the rest. */
  private refile(floorMs: number): void {
    const { pages, size } = this;
    // A new table too: a fresh page that is read before it is written faults twice.
    this.slots.fill(0);
    this.size = 0;
    for (let first = 0; first < size; first += PREFETCH_CLAIMS) {
      const page = pages[first >> Page.Bits];
      const from = (first & Page.Mask) * Claim.Bytes;
      const to = from + Math.min(PREFETCH_CLAIMS, size - first) * Claim.Bytes;
      this.prefetch(page, from, to);
      for (let at = from; at < to; at += Claim.Bytes) if (claimTime(page, at) >= floorMs) this.add(page, at);
    }
    pages.length = (this.size + Page.Mask) >> Page.Bits;
  }
}
