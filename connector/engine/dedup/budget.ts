import { WINDOW_MEGABYTES } from "../../../spec/table-options.ts";

/** A window, as the budget sees it. */
export interface Holder {
  readonly heldBytes: number;
  readonly usedAtMs: number;
  /** Gives up its memory, at the latest after the batch that it is working on. */
  forget(): void;
}

/** A window that has had no batch for so long has no right to its memory. */
const IDLE_MS = 30_000;

/** The memory that windows share. One may use what the busy ones leave, and can always have an equal share. */
export class ClaimBudget {
  heldBytes = 0;
  readonly holders = new Set<Holder>();

  constructor(readonly bytesMax = WINDOW_MEGABYTES * 2 ** 20) {}

  static ofMegabytes(megabytes: number): ClaimBudget {
    return new ClaimBudget(megabytes * 2 ** 20);
  }

  /** What `asker` can count on. It leaves the busy ones room to double, since each filter that is emptied has to be loaded again. */
  roomOf(asker: Holder): number {
    const busy = this.othersThan(asker).filter(isBusy);
    const leftBytes = busy.reduce((bytes, { heldBytes }) => bytes - 2 * heldBytes, this.bytesMax);
    return Math.max(leftBytes, this.bytesMax / (busy.length + 1));
  }

  /** Empties other windows until `asker` can hold `bytes` in all, if it may: the idle first, then the largest. Says whether it can. */
  free(asker: Holder, bytes: number): boolean {
    let excess = this.heldBytes - asker.heldBytes + bytes - this.bytesMax;
    if (excess <= 0 || bytes > this.roomOf(asker)) return excess <= 0;
    const others = this.othersThan(asker).sort((a, b) => +isBusy(a) - +isBusy(b) || b.heldBytes - a.heldBytes);
    for (const other of others) {
      if (excess <= 0) break;
      excess -= other.heldBytes;
      other.forget();
    }
    return this.heldBytes - asker.heldBytes + bytes <= this.bytesMax;
  }

  private othersThan(asker: Holder): Holder[] {
    return [...this.holders].filter((holder) => holder !== asker);
  }
}

const isBusy = ({ usedAtMs }: Holder) => Date.now() - usedAtMs < IDLE_MS;
