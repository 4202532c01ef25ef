/** Where an entry's parts lie. */
const enum Entry {
  Time,
  Id,
  Frame,
  Size,
}

/** Frames by time, the earliest first, and on ties by id. */
export class TimeHeap {
  private entries = new Float64Array(Entry.Size * 1024);
  private end = 0;

  get earliestMs(): number {
    return this.end > 0 ? this.entries[Entry.Time] : Number.POSITIVE_INFINITY;
  }

  private isBefore(a: number, b: number): boolean {
    const { entries } = this;
    return entries[a] < entries[b] || (entries[a] === entries[b] && entries[a + Entry.Id] < entries[b + Entry.Id]);
  }

  private swap(a: number, b: number): void {
    const { entries } = this;
    for (let part = 0; part < Entry.Size; part++) {
      const value = entries[a + part];
      entries[a + part] = entries[b + part];
      entries[b + part] = value;
    }
  }

  push(timeMs: number, id: number, frame: number): void {
    if (this.end === this.entries.length) {
      const grown = new Float64Array(2 * this.end);
      grown.set(this.entries);
      this.entries = grown;
    }
    let at = this.end;
    this.end += Entry.Size;
    this.entries[at + Entry.Time] = timeMs;
    this.entries[at + Entry.Id] = id;
    this.entries[at + Entry.Frame] = frame;
    while (at > 0) {
      const parent = ((at / Entry.Size - 1) >> 1) * Entry.Size;
      if (!this.isBefore(at, parent)) break;
      this.swap(at, parent);
      at = parent;
    }
  }

  pop(): number {
    const earliest = this.entries[Entry.Frame];
    this.end -= Entry.Size;
    this.swap(0, this.end);
    for (let at = 0, child: number = Entry.Size; child < this.end; at = child, child = 2 * at + Entry.Size) {
      if (child + Entry.Size < this.end && this.isBefore(child + Entry.Size, child)) child += Entry.Size;
      if (!this.isBefore(child, at)) break;
      this.swap(at, child);
    }
    return earliest;
  }

  clear(): void {
    this.end = 0;
  }
}
