import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";

export const NO_FRAME = -1;
const CACHE_LINE = 64;

/** A hash table's pairs of hash and value, moved into one of `length` numbers, a power of two. A value of zero is an empty slot. */
function rehashed(old: Int32Array, length: number): Int32Array<ArrayBuffer> {
  // Filled at once: a fresh page that is read before it is written faults twice.
  const slots = new Int32Array(length).fill(0);
  const mask = length - 1;
  for (let from = 0; from < old.length; from += 2) {
    if (old[from + 1] === 0) continue;
    let to = (old[from] << 1) & mask;
    while (slots[to + 1] !== 0) to = (to + 2) & mask;
    slots[to] = old[from];
    slots[to + 1] = old[from + 1];
  }
  return slots;
}

/** Finds a frame of `arena` by its key. */
export class KeyIndex {
  /** Pairs of hash and offset + 1, so that a miss never touches the arena. */
  private slots = new Int32Array(2 * 1024);
  private size = 0;
  /** Keeps `prefetch`'s reads from being optimised away. */
  touched = 0;

  constructor(private readonly arena: ByteWriter) {}

  private slotOf(view: DataView, at: number): number {
    const { slots } = this;
    const own = this.arena.view;
    const mask = slots.length - 1;
    const hash = view.getInt32(at, true);
    for (let slot = (hash << 1) & mask; ; slot = (slot + 2) & mask) {
      const frame = slots[slot + 1] - 1;
      if (
        frame === NO_FRAME ||
        (slots[slot] === hash &&
          own.getInt32(frame + 4, true) === view.getInt32(at + 4, true) &&
          own.getInt32(frame + 8, true) === view.getInt32(at + 8, true) &&
          own.getInt32(frame + 12, true) === view.getInt32(at + 12, true))
      )
        return slot;
    }
  }

  /** The frame that has the key of the one at `at` in `view`. */
  get(view: DataView, at: number): number {
    return this.slots[this.slotOf(view, at) + 1] - 1;
  }

  /** Touches what `get` will read for some hashes, which it uses up, so that their cache misses overlap. */
  prefetch(hashes: Int32Array, count: number): void {
    const { slots } = this;
    const { bytes } = this.arena;
    const mask = slots.length - 1;
    for (let index = 0; index < count; index++) this.touched ^= slots[(hashes[index] << 1) & mask];
    for (let index = 0; index < count; index++) {
      let slot = (hashes[index] << 1) & mask;
      while (slots[slot] !== hashes[index] && slots[slot + 1] !== 0) slot = (slot + 2) & mask;
      hashes[index] = slots[slot + 1];
    }
    for (let index = 0; index < count; index++) {
      const frame = hashes[index];
      this.touched ^= bytes[frame] ^ bytes[frame + CACHE_LINE] ^ bytes[frame + 2 * CACHE_LINE];
    }
  }

  /** Returns the frame that had its key before. */
  set(frame: number): number {
    if (this.size * 4 >= this.slots.length) this.slots = rehashed(this.slots, 2 * this.slots.length);
    const { view } = this.arena;
    const slot = this.slotOf(view, frame);
    const before = this.slots[slot + 1] - 1;
    if (before === NO_FRAME) this.size++;
    this.slots[slot] = view.getInt32(frame, true);
    this.slots[slot + 1] = frame + 1;
    return before;
  }

  clear(): void {
    this.slots.fill(0);
    this.size = 0;
  }
}
