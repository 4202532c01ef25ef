/** A key's 16-byte fingerprint, then its time in milliseconds as an Int64: how rows and queries both carry a claim. */
export const CLAIM_BYTES = 24;

export const claimTime = (view: DataView, at: number) =>
  view.getInt32(at + 20, true) * 2 ** 32 + view.getUint32(at + 16, true);

/** A row with no key has a fingerprint of zeros. */
export const hasKey = (view: DataView, at: number) =>
  (view.getInt32(at, true) |
    view.getInt32(at + 4, true) |
    view.getInt32(at + 8, true) |
    view.getInt32(at + 12, true)) !==
  0;

/**
 * Claims are filed under their key and a bucket of time. A key has at most this many in a bucket, which bounds a probe
 * however often the key returns; and most lookups touch one bucket.
 */
const BUCKET_WINDOWS = 16;
const PAGE_BITS = 13;
const PAGE_MASK = (1 << PAGE_BITS) - 1;
const WORDS = CLAIM_BYTES / 4;

interface Page {
  words: Int32Array;
  times: Float64Array;
}

/** The keys of kept records with their times, in typed arrays: 24 bytes for each, and 11 to 22 of hash table. */
export class WindowIndex {
  size = 0;
  /** Claims in order of arrival. Pages let it grow without copying. */
  private pages: Page[] = [];
  /** Pairs of hash and claim number + 1, so that a miss never touches a page. */
  private slots = new Int32Array(2 * 1024);
  private readonly bucketMs: number;
  /** Keeps `prefetch`'s reads from being optimised away. */
  touched = 0;

  constructor(private readonly windowMs: number) {
    this.bucketMs = windowMs * BUCKET_WINDOWS;
  }

  private hash(firstWord: number, timeMs: number): number {
    return firstWord ^ Math.imul(Math.floor(timeMs / this.bucketMs) | 0, 0x9e3779b1);
  }

  /** Whether `count` more claims fit without a larger table. */
  hasRoom(count: number): boolean {
    return this.size + count <= this.slots.length * 0.375;
  }

  /** Called for several claims in a row, this lets their cache misses overlap. */
  prefetch(view: DataView, at: number): void {
    const hash = this.hash(view.getInt32(at, true), claimTime(view, at));
    this.touched ^= this.slots[(hash << 1) & (this.slots.length - 1)];
  }

  /** Whether the claim at `at` has the key of a known one, and a time less than the window away. */
  conflicts(view: DataView, at: number): boolean {
    const timeMs = claimTime(view, at);
    const firstWord = view.getInt32(at, true);
    const earlier = this.hash(firstWord, timeMs - this.windowMs);
    const later = this.hash(firstWord, timeMs + this.windowMs);
    return this.probe(earlier, view, at, timeMs) || (later !== earlier && this.probe(later, view, at, timeMs));
  }

  private probe(hash: number, view: DataView, at: number, timeMs: number): boolean {
    const { slots } = this;
    const mask = slots.length - 1;
    for (let slot = (hash << 1) & mask; slots[slot + 1] !== 0; slot = (slot + 2) & mask) {
      if (slots[slot] !== hash) continue;
      const claim = slots[slot + 1] - 1;
      const { words, times } = this.pages[claim >> PAGE_BITS];
      const base = (claim & PAGE_MASK) * WORDS;
      let difference = 0;
      for (let word = 0; word < 4; word++) difference |= words[base + word] ^ view.getInt32(at + word * 4, true);
      if (difference === 0 && Math.abs(times[(base >> 1) + 2] - timeMs) < this.windowMs) return true;
    }
    return false;
  }

  add(view: DataView, at: number): void {
    if (!this.hasRoom(1)) this.grow();
    const claim = this.size++;
    if (claim >> PAGE_BITS === this.pages.length) {
      const buffer = new ArrayBuffer(CLAIM_BYTES << PAGE_BITS);
      this.pages.push({ words: new Int32Array(buffer), times: new Float64Array(buffer) });
    }
    const { words, times } = this.pages[claim >> PAGE_BITS];
    const base = (claim & PAGE_MASK) * WORDS;
    const timeMs = claimTime(view, at);
    for (let word = 0; word < 4; word++) words[base + word] = view.getInt32(at + word * 4, true);
    times[(base >> 1) + 2] = timeMs;
    this.file(this.hash(words[base], timeMs), claim + 1);
  }

  private file(hash: number, reference: number): void {
    const { slots } = this;
    const mask = slots.length - 1;
    let slot = (hash << 1) & mask;
    while (slots[slot + 1] !== 0) slot = (slot + 2) & mask;
    slots[slot] = hash;
    slots[slot + 1] = reference;
  }

  private grow(): void {
    const old = this.slots;
    this.slots = new Int32Array(old.length * 2);
    for (let slot = 0; slot < old.length; slot += 2) if (old[slot + 1] !== 0) this.file(old[slot], old[slot + 1]);
  }

  /** Forgets the claims from before `floorMs`, if they are a quarter of all or more. Says whether it did. */
  evictBefore(floorMs: number): boolean {
    const { pages, size } = this;
    const timeOf = (claim: number) => pages[claim >> PAGE_BITS].times[(claim & PAGE_MASK) * 3 + 2];
    let expired = 0;
    for (let claim = 0; claim < size; claim++) if (timeOf(claim) < floorMs) expired++;
    if (expired === 0 || expired < size / 4) return false;
    this.slots.fill(0);
    this.size = 0;
    for (let claim = 0; claim < size; claim++) {
      const timeMs = timeOf(claim);
      if (timeMs < floorMs) continue;
      const from = pages[claim >> PAGE_BITS].words;
      const to = pages[this.size >> PAGE_BITS].words;
      const fromBase = (claim & PAGE_MASK) * WORDS;
      const toBase = (this.size & PAGE_MASK) * WORDS;
      for (let word = 0; word < WORDS; word++) to[toBase + word] = from[fromBase + word];
      this.file(this.hash(to[toBase], timeMs), ++this.size);
    }
    pages.length = (this.size + PAGE_MASK) >> PAGE_BITS;
    return true;
  }
}
