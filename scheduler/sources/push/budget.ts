import { HttpError } from "../../errors.ts";
import { SpareBuffers } from "./spare-buffers.ts";

const HELD_BYTES_MAX = 128 * 2 ** 20;
const SILENCE_MS_MAX = 10_000;

/** One request's part of a worker's memory. */
export interface MemoryShare {
  /** Counts bytes that the request keeps, and refuses it if there is no room for them. */
  hold(bytes: number): void;
  /** Room that is the request's only until it is answered: nothing may refer to it after that. */
  borrow(bytes: number): Buffer;
  /** Set by whoever waits for the sender, to stop waiting. */
  onEviction?(error: HttpError): void;
}

/** Bounds the bytes of the requests in flight. A sender that has fallen silent keeps its share until another needs it. */
export class Budget {
  private heldBytes = 0;
  private readonly heardAtMs = new Map<MemoryShare, number>();
  private readonly spares = new SpareBuffers();

  async lend<Result>(use: (share: MemoryShare) => Promise<Result>): Promise<Result> {
    let ownBytes = 0;
    const borrowed: Buffer[] = [];
    const share: MemoryShare = {
      hold: (bytes) => {
        this.heardAtMs.set(share, performance.now());
        if (this.heldBytes + bytes > HELD_BYTES_MAX) {
          this.evictSilent();
          throw new HttpError(429, "Too many requests are waiting to be stored.");
        }
        this.heldBytes += bytes;
        ownBytes += bytes;
      },
      borrow: (bytes) => {
        const buffer = this.spares.take(bytes);
        borrowed.push(buffer);
        return buffer.subarray(0, bytes);
      },
    };
    try {
      return await use(share);
    } finally {
      this.heldBytes -= ownBytes;
      this.heardAtMs.delete(share);
      for (const buffer of borrowed) this.spares.giveBack(buffer);
    }
  }

  private evictSilent(): void {
    const nowMs = performance.now();
    for (const [share, atMs] of this.heardAtMs)
      if (nowMs - atMs >= SILENCE_MS_MAX)
        share.onEviction?.(new HttpError(503, "The request stalled, and others needed its memory."));
  }
}
