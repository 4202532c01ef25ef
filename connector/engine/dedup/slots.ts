/** A hash table's pairs of hash and value, moved into one of `length` numbers, a power of two. A value of zero is an empty slot. */
export function rehashed(old: Int32Array, length: number): Int32Array<ArrayBuffer> {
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
