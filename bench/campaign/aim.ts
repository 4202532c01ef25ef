import { setTimeout as sleep } from "node:timers/promises";
import { REPLICAS } from "../../scheduler/store/replicas.ts";
import type { Below } from "../../tools/seeded.ts";
import type { Rig } from "./rig.ts";
import type { Worker } from "./worker.ts";

/** What a worker sends at each step of a batch. */
const STEPS = [/set "pending"/, /query=INSERT/, /query=INSERT/, /query=INSERT\S*_weir_\w+_(window|join)/, /BEGIN/];
/** Steps of recovery and of changing a table, which are too rare to let pass. */
const RARE_STEPS = /_weir_id` BETWEEN|_weir_copies|ADD COLUMN|MODIFY COLUMN|EXCHANGE TABLES|_weir_scratch/;
const WAIT_MS_MAX = 5000;
const LATE_MS_MAX = 10;

/** Waits for one of `workers` to be in the middle of a batch. If none gets there, any will do. */
export async function aim(workers: Worker[], below: Below): Promise<Worker> {
  const [step, lateMs, anyone] = [STEPS[below(STEPS.length)], below(LATE_MS_MAX), workers[below(workers.length)]];
  const busy = new Promise<Worker>((resolve) => {
    for (const worker of workers) {
      for (const relay of [worker.postgres, worker.clickhouse])
        relay.watch = (sent) => void ((step.test(sent) || RARE_STEPS.test(sent)) && resolve(worker));
    }
  });
  const worker = await Promise.race([busy, sleep(WAIT_MS_MAX, anyone, { ref: false })]);
  await sleep(lateMs);
  return worker;
}

/** Whether the store has a batch's intent and not its commit, from that worker or from any. */
export async function hasPendingBatch({ store }: Rig, worker?: Worker): Promise<boolean> {
  const { rows } = await store
    .raw<{ rows: { pid: number }[] }>(
      `select (owner ->> 'pid')::int as pid from ${REPLICAS} where pending is not null and owner is not null`,
    )
    .catch(() => ({ rows: [] }));
  return rows.some(({ pid }) => !worker || pid === worker.pid);
}
