import type { Knex } from "knex";

const DEAD_BYTES_MAX = 32 * 2 ** 20;
const QUIET_MS = 5000;
/** While an old transaction keeps dead rows, each vacuum reads them all again. */
const REST_TO_WORK = 4;

/**
 * Frees the pages of loaded entries, so that the next entries take them while they are still in Postgres's memory.
 * Autovacuum comes once a minute, and until then each entry would add new pages and have them written out.
 */
class QueueVacuum {
  private deadBytes = 0;
  private restsUntilMs = 0;
  private shrinkTimer: NodeJS.Timeout | undefined;

  constructor(private readonly db: Knex) {}

  async noteDropped(bytes: number): Promise<void> {
    this.deadBytes += bytes;
    if (bytes > 0) this.shrinkTimer?.refresh();
    if (this.deadBytes < DEAD_BYTES_MAX || performance.now() < this.restsUntilMs) return;
    clearTimeout(this.shrinkTimer);
    await this.vacuum({ shrinks: false });
    // To shrink the file takes a lock that senders would wait for, and they would only grow it again.
    this.shrinkTimer = setTimeout(() => {
      this.shrinkTimer = undefined;
      void this.vacuum({ shrinks: true });
    }, QUIET_MS).unref();
  }

  private async vacuum({ shrinks }: { shrinks: boolean }): Promise<void> {
    const startMs = performance.now();
    this.deadBytes = 0;
    this.restsUntilMs = Number.POSITIVE_INFINITY;
    // What this fails to do is left to autovacuum.
    await this.db.raw(`vacuum (skip_locked, truncate ${shrinks}) weir_queue_entries`).catch(() => {});
    const endMs = performance.now();
    this.restsUntilMs = endMs + REST_TO_WORK * (endMs - startMs);
  }
}

const vacuums = new WeakMap<Knex, QueueVacuum>();

/** In the background, as no batch needs to wait for it. */
export function vacuumQueues(db: Knex, droppedBytes: number): void {
  const vacuum = vacuums.get(db) ?? new QueueVacuum(db);
  vacuums.set(db, vacuum);
  void vacuum.noteDropped(droppedBytes);
}
