import type { Knex } from "knex";
import { messageOf } from "../../connector/engine/clickhouse/errors.ts";
import { logFor } from "../log.ts";
import { listDue } from "../store/pipelines.ts";
import { signIn, signOut, WORKER_SIGN_MS } from "../store/workers.ts";
import type { Host } from "./host.ts";
import type { Lease } from "./lease.ts";
import { isRunning, SELF } from "./owner.ts";
import { runServed } from "./served-run.ts";

/** The embedded store is dearer to ask, and whoever changes it wakes this loop. */
const tickMsOf = ({ environment }: Host) => (environment.DATABASE_URL ? 250 : 1000);

/** Starts each served pipeline when it is due, unless another process has. A tick only wakes it: the times are in the store. */
export class Supervisor {
  /** Why the store could not be read at the last try. */
  private storeFault: string | undefined;
  private readonly running = new Map<string, { lease: Lease; done: Promise<void>; isBounded: boolean }>();
  private signedAtMs = 0;

  /** Past `runsMax` runs with an end, others wait their turn. Streams do not count. */
  constructor(
    private readonly host: Host,
    private readonly runsMax: number,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    const { host } = this;
    const db = await host.store();
    stop.addEventListener("abort", () => host.wake());
    while (!stop.aborted) {
      try {
        await this.startDue(db);
        this.storeFault = undefined;
      } catch (error) {
        if (!this.storeFault) host.log.warn(`The store cannot be read, and will be tried again: ${messageOf(error)}`);
        this.storeFault = messageOf(error);
      }
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, stop.aborted ? 0 : tickMsOf(host));
        host.wake = () => resolve(clearTimeout(timer));
      });
    }
    for (const { lease } of this.running.values()) lease.stop();
    await Promise.all([...this.running.values()].map(({ done }) => done));
    await signOut(db, SELF).catch(() => {});
  }

  private async startDue(db: Knex): Promise<void> {
    const { host, running } = this;
    if (Date.now() - this.signedAtMs > WORKER_SIGN_MS) {
      await signIn(db, SELF);
      this.signedAtMs = Date.now();
    }
    for (const pipeline of await listDue(db)) {
      const { id, name, schedule, owner } = pipeline;
      const isBounded = schedule?.kind !== "continuous";
      const isQueued = isBounded && [...running.values()].filter((run) => run.isBounded).length >= this.runsMax;
      if (running.has(id) || isQueued || (isRunning(pipeline) && owner?.id !== SELF.id)) continue;
      const lease = await host.leases.take(db, pipeline);
      if (lease) running.set(id, { lease, isBounded, done: this.serve(db, lease, name) });
    }
  }

  private async serve(db: Knex, lease: Lease, name: string): Promise<void> {
    const { host } = this;
    const hasEnded = await runServed(host, lease, name).then(
      () => true,
      (error) =>
        logFor(host.log, name).warn(`The run could not be recorded, and will be repeated: ${messageOf(error)}`),
    );
    await host.leases.release(db, lease);
    this.running.delete(lease.id);
    if (hasEnded) host.wake();
  }
}
