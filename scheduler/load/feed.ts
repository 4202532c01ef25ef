import { setImmediate } from "node:timers/promises";
import type { Chunk } from "../sources/source.ts";

/** A chunk, and the first of its records that no batch has. */
export interface Unread {
  chunk: Chunk;
  from: number;
}

/** The chunks of several sources, in turn. A reader can leave off and come back, and nothing is missed. */
export class Feed {
  private readonly ready: { unread: Unread; source?: AsyncIterator<Chunk> }[] = [];
  private openCount: number;
  private failure: { error: unknown } | undefined;
  private isInterrupted = false;
  private wake = () => {};

  constructor(sources: AsyncIterable<Chunk>[]) {
    this.openCount = sources.length;
    for (const source of sources) this.pull(source[Symbol.asyncIterator]());
  }

  get hasEnded(): boolean {
    return this.openCount === 0 && this.ready.length === 0;
  }

  private pull(source: AsyncIterator<Chunk>): void {
    source.next().then(
      (next) => {
        if (next.done) this.openCount--;
        else this.ready.push({ unread: { chunk: next.value, from: 0 }, source });
        this.wake();
      },
      (error) => {
        this.failure ??= { error };
        this.wake();
      },
    );
  }

  /** Ends `chunks` before its next one. */
  interrupt(): void {
    this.isInterrupted = true;
    this.wake();
  }

  /** The same, and the next `chunks` begins with `unread`. */
  leaveOff(unread: Unread): void {
    this.ready.unshift({ unread });
    this.interrupt();
  }

  async *chunks(): AsyncGenerator<Unread> {
    while (!this.isInterrupted && !this.hasEnded) {
      const next = this.ready.shift();
      if (next) {
        yield next.unread;
        if (next.source) this.pull(next.source);
        await setImmediate();
      } else if (this.failure) throw this.failure.error;
      else await new Promise<void>((resolve) => (this.wake = resolve));
    }
    this.isInterrupted = false;
  }
}
