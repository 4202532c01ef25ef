/** Frames by time, the earliest first. */
export class TimeHeap {
  private readonly timesMs: number[] = [];
  private readonly frames: number[] = [];

  get earliestMs(): number {
    return this.timesMs.length > 0 ? this.timesMs[0] : Number.POSITIVE_INFINITY;
  }

  push(timeMs: number, frame: number): void {
    const { timesMs, frames } = this;
    let at = frames.length;
    for (let parent = (at - 1) >> 1; at > 0 && timesMs[parent] > timeMs; at = parent, parent = (at - 1) >> 1) {
      timesMs[at] = timesMs[parent];
      frames[at] = frames[parent];
    }
    timesMs[at] = timeMs;
    frames[at] = frame;
  }

  pop(): number {
    const { timesMs, frames } = this;
    const earliest = frames[0];
    const last = frames.length - 1;
    let at = 0;
    for (let child = 1; child < last; at = child, child = 2 * at + 1) {
      if (child + 1 < last && timesMs[child + 1] < timesMs[child]) child++;
      if (timesMs[last] <= timesMs[child]) break;
      timesMs[at] = timesMs[child];
      frames[at] = frames[child];
    }
    timesMs[at] = timesMs[last];
    frames[at] = frames[last];
    timesMs.pop();
    frames.pop();
    return earliest;
  }

  clear(): void {
    this.timesMs.length = this.frames.length = 0;
  }
}
