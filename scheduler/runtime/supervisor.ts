import { setTimeout as sleep } from "node:timers/promises";
import type { Knex } from "knex";
import { messageOf } from "../../connector/engine/clickhouse/errors.ts";
import { PauseError } from "../errors.ts";
import { logFor } from "../log.ts";
import { listServed } from "../store/leases.ts";
import { getPipeline } from "../store/pipelines.ts";
import type { Host } from "./host.ts";
import { type Lease, StoppedError } from "./lease.ts";
import { isDead, SELF } from "./owner.ts";
import { beginRun, describeFailure, finishRun, type RunRecord } from "./run.ts";
import { loadPipeline } from "./saved-pipeline.ts";
import { Session } from "./session.ts";

const TICK_MS = 1000;
const BACKOFF_MS_MAX = 15_000;

/** Keeps every served pipeline running, here or in another process. One that fails is tried again, ever less often. */
export class Supervisor {
  /** Why the store could not be read at the last try. */
  storeFault: string | undefined;
  private readonly running = new Map<string, { lease: Lease; done: Promise<void> }>();
  private readonly failures = new Map<string, { count: number; retryAtMs: number; version: number }>();

  constructor(private readonly host: Host) {}

  async run(stop: AbortSignal): Promise<void> {
    const db = await this.host.store();
    while (!stop.aborted) {
      try {
        await this.startWaiting(db);
        this.storeFault = undefined;
      } catch (error) {
        if (!this.storeFault)
          this.host.log.warn(`The store cannot be read, and will be tried again: ${messageOf(error)}`);
        this.storeFault = messageOf(error);
      }
      await sleep(TICK_MS, undefined, { signal: stop }).catch(() => {});
    }
    for (const { lease } of this.running.values()) lease.stop();
    await Promise.all([...this.running.values()].map(({ done }) => done));
  }

  private async startWaiting(db: Knex): Promise<void> {
    for (const pipeline of await listServed(db)) {
      const { id, name, version, owner, is_leased } = pipeline;
      const failure = this.failures.get(id);
      const isResting = failure?.version === version && Date.now() < failure.retryAtMs;
      const isTaken = is_leased && owner && owner.id !== SELF.id && !isDead(owner);
      const lease =
        this.running.has(id) || isResting || isTaken ? undefined : await this.host.leases.take(db, pipeline);
      if (lease)
        this.running.set(id, {
          lease,
          done: this.serve(db, lease, name, version).finally(() => this.running.delete(id)),
        });
    }
  }

  private async serve(db: Knex, lease: Lease, name: string, listedVersion: number): Promise<void> {
    const { host, failures } = this;
    const log = logFor(host.log, name);
    let run: RunRecord | undefined;
    try {
      run = await beginRun(host, lease, "serve");
      const row = await getPipeline(db, name);
      lease.version = row.version;
      const job = { pipeline: await loadPipeline(host, row), version: row.version, environment: host.environment, run };
      log.info("Started", { version: row.version });
      await Session.with(host, lease, job, (session) => session.read(false));
      await finishRun(host, lease, name, run);
      log.info("Stopped", run.counts);
      failures.delete(lease.id);
    } catch (error) {
      if (error instanceof StoppedError) log.warn("Stopped with a batch in flight. The next run will finish it.");
      else if (error instanceof PauseError) log.warn(`Paused. ${describeFailure(error, name)}`);
      else {
        const count = run?.counts.read ? 0 : (failures.get(lease.id)?.count ?? 0);
        failures.set(lease.id, {
          count: count + 1,
          retryAtMs: Date.now() + Math.min(BACKOFF_MS_MAX, 500 * 2 ** count),
          version: listedVersion,
        });
        log.error(describeFailure(error, name));
      }
      // The store may be what has failed.
      if (run) await finishRun(host, lease, name, run, error).catch(() => {});
    } finally {
      await host.leases.release(db, lease);
    }
  }
}
