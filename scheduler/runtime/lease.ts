import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Knex } from "knex";
import { ConfigError } from "../../spec/parse.ts";
import { LeaseLostError } from "../errors.ts";
import {
  askForLease,
  type Fence,
  keyOf,
  LEASE_MS,
  releaseLease,
  renewLeases,
  type Seat,
  takeLease,
} from "../store/leases.ts";
import type { Owner } from "../store/pipelines.ts";
import { getReplica } from "../store/replicas.ts";
import { isDead, SELF } from "./owner.ts";

const RENEWAL_MS = 1000;
/** How long a holder that is asked to stop may take to store what it has read. */
const DRAIN_MS = 5000;

/** The right to run one replica of a pipeline. */
export class Lease implements Fence {
  /** Asks its holder to store what it has read, and end. */
  readonly stopping = new AbortController();
  /** Ends all that its holder does, at once. Recovery takes care of a batch in flight. */
  readonly ending = new AbortController();
  /** The version of the pipeline that its holder runs. A newer one stops it. */
  version: number | undefined;
  /** From when on `serve` may stop its holder, for another worker to take over. */
  movableAtMs = Number.POSITIVE_INFINITY;
  private attempts = 0;

  /** `validUntilMs` is on this process's steady clock, and never later than the lease's end in the store. */
  constructor(
    readonly id: string,
    readonly replica: number,
    readonly epoch: number,
    public validUntilMs: number,
  ) {
    setMaxListeners(0, this.stopping.signal, this.ending.signal);
  }

  /** It rises within a lease, and from one to the next. */
  nextAttempt(): number {
    return this.epoch * 2 ** 21 + this.attempts++;
  }

  stop(): void {
    if (this.stopping.signal.aborted) return;
    this.stopping.abort();
    setTimeout(() => this.ending.abort(new StoppedError()), DRAIN_MS).unref();
  }

  /** It stops and ends when `other` does. */
  follow({ stopping, ending }: Lease): void {
    if (stopping.signal.aborted) this.stop();
    stopping.signal.addEventListener("abort", () => this.stop(), { signal: this.ending.signal });
    ending.signal.addEventListener("abort", () => this.ending.abort(ending.signal.reason), {
      signal: this.ending.signal,
    });
  }

  /** The store fences its own writes. This guards those to ClickHouse. */
  check(): void {
    if (performance.now() > this.validUntilMs) this.ending.abort(new LeaseLostError());
    this.ending.signal.throwIfAborted();
  }
}

/** The holder was asked to stop, and could not store its last batch in time. */
export class StoppedError extends Error {}

/** Takes leases for this process, and renews them all together. */
export class LeaseKeeper {
  private readonly held = new Set<Lease>();
  /** The seats that it is taking, which the store may already show as this process's. */
  private readonly taking = new Set<string>();
  private isRenewing = false;

  constructor(private readonly heartbeatStore: () => Promise<Knex>) {}

  async take(db: Knex, seat: Seat, owner: Owner | null): Promise<Lease | undefined> {
    const key = keyOf(seat);
    if (this.taking.has(key)) return undefined;
    const isForgotten = owner?.id === SELF.id && ![...this.held].some((lease) => keyOf(lease) === key);
    const validUntilMs = performance.now() + LEASE_MS;
    this.taking.add(key);
    try {
      const epoch = await takeLease(db, seat, SELF, owner && (isDead(owner) || isForgotten) ? owner : undefined);
      if (epoch === undefined) return undefined;
      const lease = new Lease(seat.id, seat.replica, epoch, validUntilMs);
      this.held.add(lease);
      if (!this.isRenewing) void this.keepRenewing();
      return lease;
    } finally {
      this.taking.delete(key);
    }
  }

  /** Has its holder stop. `serve` takes it back once it is released. */
  async takeOver(db: Knex, name: string, replica = 0): Promise<Lease> {
    for (const deadline = Date.now() + 3 * LEASE_MS; Date.now() < deadline; await sleep(100)) {
      const { id, owner } = await getReplica(db, name, replica);
      const lease = await this.take(db, { id, replica }, owner);
      if (lease) return lease;
      await askForLease(db, { id, replica });
    }
    throw new ConfigError(`The process that runs ${name} does not let go of it.`);
  }

  /** If the store is away, the lease runs out by itself. */
  async release(db: Knex, lease: Lease): Promise<void> {
    lease.ending.abort(new LeaseLostError());
    await releaseLease(db, lease).catch(() => {});
    this.held.delete(lease);
  }

  private async keepRenewing(): Promise<void> {
    this.isRenewing = true;
    for (;;) {
      await sleep(RENEWAL_MS, undefined, { ref: false });
      if (this.held.size === 0) break;
      await this.renew([...this.held]);
    }
    this.isRenewing = false;
  }

  private async renew(leases: Lease[]): Promise<void> {
    const validUntilMs = performance.now() + LEASE_MS;
    // A failure shows soon enough, when a holder checks its lease or writes.
    const renewals = await this.heartbeatStore()
      .then((db) => renewLeases(db, leases))
      .catch(() => undefined);
    for (const lease of renewals ? leases : []) {
      const renewal = renewals?.find((other) => keyOf(other) === keyOf(lease) && other.epoch === lease.epoch);
      if (!renewal) lease.ending.abort(new LeaseLostError());
      else if (lease.version !== undefined && (renewal.must_stop || renewal.version > lease.version)) lease.stop();
      if (renewal) lease.validUntilMs = validUntilMs;
    }
  }
}
