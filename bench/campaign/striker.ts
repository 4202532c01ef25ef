import { setTimeout as sleep } from "node:timers/promises";
import { type Below, seeded } from "../../tools/seeded.ts";
import { aim, hasPendingBatch } from "./aim.ts";
import type { History } from "./events.ts";
import type { Fault } from "./faults.ts";
import type { Rig } from "./rig.ts";
import type { Worker } from "./worker.ts";

const GAP_MS_MAX = 2000;

/** Strikes one fault after another, without waiting for the last to be over. */
export class Striker {
  readonly struck: { fault: Fault; hasHitBatch: boolean }[] = [];
  /** The faults that are not over, by what they need. */
  private readonly active = new Map<unknown, Promise<void>>();
  private readonly failures: unknown[] = [];

  constructor(
    private readonly rig: Rig,
    private readonly history: History,
    private readonly below: Below,
  ) {}

  private freeWorkers(): Worker[] {
    return this.rig.workers.filter((worker) => !this.active.has(worker));
  }

  async strike(fault: Fault): Promise<void> {
    const { rig, history, active } = this;
    // Numbers of its own, so that timing does not decide which fault draws which.
    const below = seeded(this.below(100_000));
    await sleep(below(GAP_MS_MAX));
    while (active.has(fault.needs) || this.freeWorkers().length === 0) await Promise.race(active.values());
    const worker = await aim(this.freeWorkers(), below);
    const hasHitBatch = await hasPendingBatch(rig, fault.isLocal ? worker : undefined);
    const title = `${this.struck.push({ fault, hasHitBatch })}. ${fault.name}${fault.isLocal ? `: ${worker.name}` : ""}`;
    const needed = fault.needs === "worker" ? worker : (fault.needs ?? title);
    const run = async () => {
      rig.note(title);
      await fault.strike({ rig, history, worker, below });
    };
    const over = run().catch((error) => this.failures.push(error));
    active.set(
      needed,
      over.then(() => {
        active.delete(needed);
        rig.note(`${title}, over`);
      }),
    );
  }

  /** Resolves once every fault is over. Half-open connections stay so. */
  async rest(): Promise<void> {
    await Promise.all(this.active.values());
    if (this.failures.length > 0) throw new AggregateError(this.failures, "Some faults could not be made.");
  }
}
