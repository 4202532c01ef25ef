import { setTimeout as sleep } from "node:timers/promises";
import { LEASE_MS } from "../../scheduler/store/leases.ts";
import type { Relay } from "../../tools/relay.ts";
import type { Below } from "../../tools/seeded.ts";
import type { History } from "./events.ts";
import { DATABASE, SPLIT, SUBJECTS } from "./pipelines.ts";
import { persistently, type Rig } from "./rig.ts";
import type { Worker } from "./worker.ts";

export interface Scene {
  rig: Rig;
  history: History;
  /** It is in the middle of a batch, if any is. */
  worker: Worker;
  below: Below;
}

export interface Fault {
  name: string;
  /** How often it comes, beside the others. */
  weight: number;
  /** What it keeps for itself until it is over. Faults that need different things overlap. */
  needs?: "worker" | "ClickHouse" | "Postgres" | "Kafka" | "config";
  /** Whether it touches only its worker. */
  isLocal?: boolean;
  /** Resolves once its cause is gone. */
  strike(scene: Scene): unknown;
}

const SERVER_GIVES_UP_MS = 20_000;

async function replace({ worker, below }: Scene, signal: "SIGKILL" | "SIGTERM"): Promise<void> {
  await worker.end(signal);
  await sleep(below(500));
  worker.start();
}

async function freeze({ worker }: Scene, ms: number): Promise<void> {
  worker.signal("SIGSTOP");
  await sleep(ms);
  worker.signal("SIGCONT");
}

/** The embedded server cannot reload its users, so the relays add the settings to each request. The refusals are its own. */
async function restrict({ rig, below }: Scene, settings: string): Promise<void> {
  const relays = rig.workers.map(({ clickhouse }) => clickhouse);
  for (const relay of relays) relay.rewrite = (sent) => sent.replace(/^POST \S+/, `$&&${settings}`);
  await sleep(500 + below(2000));
  for (const relay of relays) relay.rewrite = undefined;
}

function networkFaults(to: string, relayOf: (scene: Scene) => Relay, isLocal: boolean): Fault[] {
  return [
    { name: `Connections to ${to} cut`, weight: 5, isLocal, strike: (scene) => relayOf(scene).cut() },
    {
      name: `Connections to ${to} delayed`,
      weight: 3,
      isLocal,
      async strike(scene) {
        relayOf(scene).delayMs = 100 + scene.below(900);
        await sleep(1000 + scene.below(2000));
        relayOf(scene).delayMs = 0;
      },
    },
    {
      name: `Connections to ${to} half-open`,
      weight: isLocal ? 3 : 1,
      isLocal,
      strike(scene) {
        // All workers share the relay to Kafka, and the next faults should still find batches to hit.
        const links = [...relayOf(scene).links].filter((_, index) => isLocal || index % 4 === 0);
        for (const link of links) link.silence(SERVER_GIVES_UP_MS);
      },
    },
  ];
}

const anyOf = <Item>(items: Item[], below: Below) => items[below(items.length)];
const ofWorker = { needs: "worker", isLocal: true } as const;
let addedColumns = 0;

export const FAULTS: Fault[] = [
  { name: "Worker killed", weight: 12, ...ofWorker, strike: (scene) => replace(scene, "SIGKILL") },
  { name: "Worker stopped cleanly", weight: 2, ...ofWorker, strike: (scene) => replace(scene, "SIGTERM") },
  { name: "Worker frozen briefly", weight: 4, ...ofWorker, strike: (scene) => freeze(scene, 200 + scene.below(3000)) },
  {
    name: "Worker frozen past its lease",
    weight: 5,
    ...ofWorker,
    strike: (scene) => freeze(scene, LEASE_MS + 500 + scene.below(4000)),
  },
  {
    name: "ClickHouse killed",
    weight: 4,
    needs: "ClickHouse",
    strike: ({ rig }) => persistently(rig.clickhouse.restart),
  },
  { name: "Postgres killed", weight: 3, needs: "Postgres", strike: ({ rig }) => persistently(rig.postgres.restart) },
  { name: "Kafka killed", weight: 1, needs: "Kafka", strike: ({ rig }) => persistently(rig.kafka.restart) },
  ...networkFaults("ClickHouse", ({ worker }) => worker.clickhouse, true),
  ...networkFaults("Postgres", ({ worker }) => worker.postgres, true),
  ...networkFaults("Kafka", ({ rig }) => rig.kafka.relay, false),
  {
    name: "ClickHouse read-only",
    weight: 2,
    needs: "ClickHouse",
    strike: (scene) => restrict(scene, "readonly=2"),
  },
  {
    name: "ClickHouse out of memory",
    weight: 2,
    needs: "ClickHouse",
    strike: (scene) => restrict(scene, `max_memory_usage=${2 ** (14 + scene.below(8))}&max_untracked_memory=0`),
  },
  {
    name: "Config: batch size",
    weight: 3,
    needs: "config",
    strike: ({ rig, below }) =>
      rig.apply(anyOf(SUBJECTS, below), () => ({
        batch: { max_rows: 100 + below(900), max_delay: `${300 + below(400)}ms` },
      })),
  },
  {
    name: "Config: sort order, by a rebuild",
    weight: 2,
    needs: "config",
    strike({ rig, below }) {
      const own = SUBJECTS.filter(({ name }) => name !== "given");
      return rig.apply(anyOf(own, below), ({ order_by }) => ({
        order_by: [order_by?.[0] === "user_id" ? "at" : "user_id"],
      }));
    },
  },
  {
    name: "Config: number of replicas",
    weight: 4,
    needs: "config",
    strike: ({ rig, below }) =>
      rig.apply(anyOf(SUBJECTS, below), ({ replicas }) => ({ replicas: ((replicas + below(2)) % 3) + 1 })),
  },
  {
    name: "Keys in other partitions, and then a new split",
    weight: 2,
    needs: "config",
    async strike({ rig, history, below }) {
      history.addStrays();
      // Their twins may come under either deal.
      await sleep(1000 + below(4000));
      await rig.apply(SPLIT, ({ replicas }) => ({ replicas: replicas === 2 ? 3 : 2 }));
    },
  },
  { name: "Schema: new field", weight: 1, strike: ({ history }) => history.addField() },
  { name: "Schema: wider type", weight: 2, strike: ({ history }) => history.widenField() },
  {
    name: "Schema: the user adds a column",
    weight: 1,
    needs: "ClickHouse",
    strike: ({ rig }) =>
      rig.clickhouse.sql(`ALTER TABLE ${DATABASE}.given ADD COLUMN note_${addedColumns++} Nullable(String)`),
  },
];

/** Every kind once, in any order, and from then on by weight. */
export function planFaults(count: number, below: Below): Fault[] {
  const unused = [...FAULTS];
  const weighted = FAULTS.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  return Array.from({ length: count }, () =>
    unused.length > 0 ? unused.splice(below(unused.length), 1)[0] : anyOf(weighted, below),
  );
}
