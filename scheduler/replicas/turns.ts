import { setTimeout as sleep } from "node:timers/promises";
import type { Knex } from "knex";
import { type Lease, StoppedError } from "../runtime/lease.ts";
import { updateFenced } from "../store/leases.ts";
import { areOthersSettled, readVersions, unlessOthersTurn } from "../store/turns.ts";

const POLL_MS_MAX = 250;

/** Another replica has changed a table. What is not committed has to be read again, for the table as it now is. */
export class TablesChangedError extends Error {}

/** A table is changed only while no batch is pending, and every later batch is made for the changed table. */
export interface Turns {
  /** Runs `action` while no other replica has a batch pending, or can begin one. */
  alone<Result>(action: () => Promise<Result>): Promise<Result>;
  /** Begins a batch beside those of the others. */
  beside(writeIntent: (db: Knex) => Promise<void>): Promise<void>;
}

export const loneTurns = (db: Knex): Turns => ({ alone: (action) => action(), beside: (write) => write(db) });

export class SharedTurns implements Turns {
  /** As of this replica's last turn. */
  private schemas: string | undefined;

  constructor(
    private readonly db: Knex,
    private readonly lease: Lease,
    private readonly version: number,
  ) {}

  async alone<Result>(action: () => Promise<Result>): Promise<Result> {
    const { db, lease } = this;
    await this.beside((transaction) => updateFenced(transaction, lease, { turn_epoch: lease.epoch }));
    try {
      await this.until(() => areOthersSettled(db, lease));
      // It would undo what a replica of the newer version has changed.
      if ((await readVersions(db, lease)).version > this.version) throw new StoppedError();
      const result = await action();
      this.schemas = (await readVersions(db, lease)).schemas;
      return result;
    } finally {
      await updateFenced(db, lease, { turn_epoch: null });
    }
  }

  beside(write: (db: Knex) => Promise<void>): Promise<void> {
    return this.until(() =>
      unlessOthersTurn(this.db, this.lease, async (transaction) => {
        const { schemas } = await readVersions(transaction, this.lease);
        if (schemas !== (this.schemas ?? schemas)) throw new TablesChangedError();
        await write(transaction);
      }),
    );
  }

  private async until(isDone: () => Promise<boolean>): Promise<void> {
    for (let waitMs = 5; !(await isDone()); waitMs = Math.min(POLL_MS_MAX, waitMs * 1.25)) {
      await sleep(waitMs);
      this.lease.check();
    }
  }
}
