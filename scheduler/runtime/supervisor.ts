import type { Knex } from "knex";
import { messageOf } from "../../connector/engine/clickhouse/errors.ts";
import { logFor } from "../log.ts";
import { keyOf } from "../store/leases.ts";
import { listWork, type Work } from "../store/replicas.ts";
import { listWorkers, signIn, signOut, WORKER_SIGN_MS } from "../store/workers.ts";
import type { Host } from "./host.ts";
import type { Lease } from "./lease.ts";
import { isDead, isRunning, SELF } from "./owner.ts";
import { place } from "./placement.ts";
import { runServed } from "./served-run.ts";

/** The embedded store is dearer to ask, and whoever changes it wakes this loop. */
const tickMsOf = ({ environment }: Host) => (environment.DATABASE_URL ? 250 : 1000);

/** Work that its worker has left lying for this long is anyone's. */
const COURTESY_MS = 1500;

const isBounded = ({ schedule }: Work) => schedule?.kind !== "continuous";

/** Starts this worker's share of the served pipelines when they are due. A tick only wakes it: the times are in the store. */
export class Supervisor {
  /** Why the store could not be read at the last try. */
  private storeFault: string | undefined;
  private readonly running = new Map<string, { lease: Lease; done: Promise<void>; isBounded: boolean }>();
  private signedAtMs = 0;
  /** Since when each piece of work has been there for the taking. */
  private freeSinceMs = new Map<string, number>();

  /** Past `runsMax` runs with an end, others wait their turn. Streams do not count. */
  constructor(
    private readonly host: Host,
    private readonly runsMax: number,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    const { host } = this;
    const db = await host.store();
    stop.addEventListener("abort", () => host.bell.ring());
    while (!stop.aborted) {
      // Begun first, so that a ring during the look calls for another.
      const rest = host.bell.wait(tickMsOf(host));
      try {
        await this.startDue(db);
        this.storeFault = undefined;
      } catch (error) {
        if (!this.storeFault) host.log.warn(`The store cannot be read, and will be tried again: ${messageOf(error)}`);
        this.storeFault = messageOf(error);
      }
      await rest;
    }
    for (const { lease } of this.running.values()) lease.stop();
    await signIn(db, { ...SELF, isLeaving: true }).catch(() => {});
    await Promise.all([...this.running.values()].map(({ done }) => done));
    await signOut(db, SELF).catch(() => {});
  }

  /** Streams and runs with an end are spread apart, since only streams move. */
  private async ownShare(db: Knex, work: Work[]): Promise<Set<Work>> {
    const others = work.length > 0 ? await listWorkers(db) : [];
    const workers = [SELF, ...others.filter((worker) => !worker.isLeaving && !isDead(worker))].map(({ id }) => id);
    this.host.hasPeers = workers.some((id) => id !== SELF.id);
    const homeless = work.filter(({ home }) => !home);
    const ownHome = homeless.length < work.length ? await this.host.directory.id() : undefined;
    const own = [homeless.filter(isBounded), homeless.filter((one) => !isBounded(one))].flatMap((group) => {
      const placed = group.map((one) => ({ id: one.id, worker: isRunning(one) ? one.owner?.id : undefined }));
      const places = place(placed, workers);
      return group.filter((_, index) => places[index] === SELF.id);
    });
    return new Set([...own, ...work.filter(({ home }) => home && home === ownHome)]);
  }

  private async startDue(db: Knex): Promise<void> {
    const { host, running } = this;
    const work = await listWork(db);
    const isTimeToSign = Date.now() - this.signedAtMs > WORKER_SIGN_MS;
    if (isTimeToSign) {
      await signIn(db, SELF);
      this.signedAtMs = Date.now();
    }
    const free = work.filter(
      (one) => one.is_due && !running.has(keyOf(one)) && !(isRunning(one) && one.owner?.id !== SELF.id),
    );
    const wereFree = this.freeSinceMs;
    this.freeSinceMs = new Map(free.map(keyOf).map((key) => [key, wereFree.get(key) ?? Date.now()]));
    // With nothing to take, only a worker that has come or gone changes the plan.
    if (free.length === 0 && !isTimeToSign) return;
    const own = await this.ownShare(db, work);
    for (const one of work.filter((one) => !own.has(one))) {
      const held = running.get(keyOf(one))?.lease;
      if (held && Date.now() >= held.movableAtMs) held.stop();
    }
    for (const one of free) {
      const key = keyOf(one);
      const isLeftLying = Date.now() - (this.freeSinceMs.get(key) as number) > COURTESY_MS;
      // What fails on one worker may work on another, unless its rows are in one's embedded ClickHouse.
      const mayTake = own.has(one) || (one.failures > 0 && !one.home) || isLeftLying;
      const isQueued = isBounded(one) && [...running.values()].filter((run) => run.isBounded).length >= this.runsMax;
      const lease = mayTake && !isQueued && (await host.leases.take(db, one, one.owner));
      if (lease) running.set(key, { lease, isBounded: isBounded(one), done: this.serve(db, lease, one.name) });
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
    this.running.delete(keyOf(lease));
    if (hasEnded) host.bell.ring();
  }
}
