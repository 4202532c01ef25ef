import type { QueueKey } from "../../store/queues.ts";
import type { Entry } from "./entry.ts";

const KEPT_BYTES_MAX = 128 * 2 ** 20;

const idOf = ({ pipeline, channel }: QueueKey) => `${pipeline}/${channel}`;

/** What one reader has heard of its queue. */
export interface Watch {
  entries: Entry[];
  onArrival(entry: Entry): void;
}

/** Hands committed entries to their reader, if it is in this process, which saves fetching and unpacking them. */
export class Arrivals {
  private readonly watches = new Map<string, Watch>();
  private keptBytes = 0;

  watch(key: QueueKey, watch: Watch): void {
    this.watches.set(idOf(key), watch);
  }

  unwatch(key: QueueKey, watch: Watch): void {
    this.take(watch, Number.POSITIVE_INFINITY);
    if (this.watches.get(idOf(key)) === watch) this.watches.delete(idOf(key));
  }

  announce(key: QueueKey, entry: Entry): void {
    const watch = this.watches.get(idOf(key));
    if (!watch) return;
    if (this.keptBytes < KEPT_BYTES_MAX) {
      this.keptBytes += entry.joined.length;
      watch.entries.push(entry);
    }
    watch.onArrival(entry);
  }

  /** The entry that begins with the record `first`, if it was kept. Those before it are let go. */
  take({ entries }: Watch, first: number): Entry | undefined {
    while (entries.length > 0 && entries[0].first <= first) {
      const [entry] = entries.splice(0, 1);
      this.keptBytes -= entry.joined.length;
      if (entry.first === first) return entry;
    }
    return undefined;
  }
}
