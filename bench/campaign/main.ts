// `npm run campaign -- [--faults 500] [--seed 1] [--check-every 100]`: breaks real processes, and compares every row with a model.
import { rm } from "node:fs/promises";
import { parseArgs } from "node:util";
import { seeded } from "../../tools/seeded.ts";
import { row, whole } from "../report.ts";
import { type Comparison, check } from "./check.ts";
import { History } from "./events.ts";
import { FAULTS, planFaults } from "./faults.ts";
import { DATABASE, GIVEN_TABLE, SPLIT, SUBJECTS } from "./pipelines.ts";
import { Producer } from "./producer.ts";
import { openRig } from "./rig.ts";
import { Striker } from "./striker.ts";

const { values: flags } = parseArgs({
  options: {
    faults: { type: "string", default: String(FAULTS.length) },
    seed: { type: "string", default: "1" },
    "check-every": { type: "string", default: "100" },
  },
});
const [count, seed, checkEvery] = [flags.faults, flags.seed, flags["check-every"]].map(Number);
if (![count, seed, checkEvery].every((number) => Number.isInteger(number) && number > 0))
  throw new Error("Each flag takes a whole number above 0.");

function printTables(struck: Striker["struck"], comparisons: Comparison[]): void {
  const faultRow = (name: string, some: Striker["struck"]) =>
    row(name, whole(some.length), whole(some.filter(({ hasHitBatch }) => hasHitBatch).length));
  console.log("\n| Fault | Times | With a batch pending |\n|---|--:|--:|");
  for (const kind of FAULTS)
    faultRow(
      kind.name,
      struck.filter(({ fault }) => fault === kind),
    );
  faultRow("All", struck);
  console.log("\n| Pipeline | Rows compared | Lost | Doubled |\n|---|--:|--:|--:|");
  for (const { name, rows, lost, doubled } of comparisons) row(name, ...[rows, lost, doubled].map(whole));
}

const startMs = Date.now();
const rig = await openRig();
// Workers and Postgres would outlive this process.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => rig.close().finally(() => process.exit(1)));
const history = new History(seed);
const producer = new Producer(rig.kafka.directBroker, history);
const below = seeded(seed + 1);
const plan = planFaults(count, below);
const striker = new Striker(rig, history, below);
let comparisons: Comparison[] = [];
let problems: string[] = [];
console.log(`Seed ${seed}. The logs are in ${rig.directory}`);
try {
  await producer.createTopics();
  await rig.clickhouse.sql(`CREATE DATABASE ${DATABASE}`);
  await rig.clickhouse.sql(GIVEN_TABLE);
  for (const subject of SUBJECTS) await rig.apply(subject);
  for (const worker of rig.workers) worker.start();
  // A fault proves little until there are rows and keys to lose.
  await producer.run(AbortSignal.timeout(2000));
  await check(rig, history);
  const { deals } = await rig.command<{ deals: { by: string }[] }>("status", SPLIT.name);
  if (deals[0]?.by !== "partition") throw new Error(`The keyed topic is not split: ${JSON.stringify(deals)}`);
  while (plan.length > 0 && problems.length === 0) {
    const calm = new AbortController();
    const strikeSome = async () => {
      for (const fault of plan.splice(0, checkEvery)) await striker.strike(fault);
      await striker.rest();
    };
    await Promise.all([producer.run(calm.signal), strikeSome().finally(() => calm.abort())]);
    const result = await check(rig, history);
    ({ comparisons } = result);
    problems = [...comparisons.flatMap((one) => one.problems), ...rig.workers.flatMap(({ crashes }) => crashes)];
    const [seconds, settleSeconds] = [Date.now() - startMs, result.settleMs].map((ms) => whole(ms / 1000));
    console.log(
      `${seconds} s: ${striker.struck.length} faults, ${whole(history.events.length)} events, ${settleSeconds} s to settle, ${problems.length} problems`,
    );
  }
} finally {
  await producer.close();
  await rig.close();
}
printTables(striker.struck, comparisons);
if (problems.length > 0) console.log(`\n${problems.join("\n")}`);
else await rm(rig.directory, { recursive: true });
process.exit(problems.length > 0 ? 1 : 0);
