import { setTimeout as sleep } from "node:timers/promises";
import { type Counts, sumCounts } from "../../scheduler/counts.ts";
import { listOverviews } from "../../scheduler/store/overview.ts";
import type { History } from "./events.ts";
import { DATABASE, type Model, SUBJECTS, type Subject } from "./pipelines.ts";
import { persistently, type Rig } from "./rig.ts";

/** Longer than Kafka's timeout, a lease and the longest wait between two tries together. */
const HANG_MS = 60_000;
const EXAMPLES_MAX = 5;
const COUNTED = [
  ...["read", "written", "duplicates", "filtered", "dead_letters", "waiting", "expired"],
  ...["right_records", "unverified_batches"],
] as (keyof Counts)[];

export interface Comparison {
  name: string;
  rows: number;
  lost: number;
  /** Copies too many, and rows that the model does not have at all. */
  doubled: number;
  problems: string[];
}

interface Status {
  name: string;
  counts: Counts;
  dead_letters_kept: number;
}

const textOf = (row: object) =>
  Object.entries(row)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${value}`)
    .sort()
    .join(" ");

async function compare(rig: Rig, { name, view }: Subject, model: Model, status: Status): Promise<Comparison> {
  const surplus = new Map<string, number>();
  const add = (rows: object[], sign: number) => {
    for (const text of rows.map(textOf)) surplus.set(text, (surplus.get(text) ?? 0) + sign);
  };
  add(await rig.clickhouse.sql(`SELECT * FROM ${DATABASE}.\`${view}\``), 1);
  add(model.rows, -1);
  const [lost, doubled] = [-1, 1].map((sign) =>
    [...surplus].flatMap(([text, copies]) => Array<string>(Math.max(0, sign * copies)).fill(text)),
  );
  const counted = { ...status.counts, kept: status.dead_letters_kept };
  const expected = { ...model.counts, kept: model.counts.dead_letters };
  const problems = [
    ...lost.slice(0, EXAMPLES_MAX).map((text) => `lost ${text}`),
    ...doubled.slice(0, EXAMPLES_MAX).map((text) => `doubled ${text}`),
    ...[...COUNTED, "kept" as const]
      .filter((count) => (counted[count] ?? 0) !== (expected[count] ?? 0))
      .map((count) => `counts ${counted[count] ?? 0} as ${count}, not ${expected[count] ?? 0}`),
  ];
  if (problems.length > 0) problems.push(`has the status ${JSON.stringify(status)}`);
  return {
    ...{ name, rows: model.rows.length, lost: lost.length, doubled: doubled.length },
    problems: problems.map((problem) => `${name}: ${problem}`),
  };
}

/** Until every pipeline has caught up, or none has moved for a long time. */
async function settle({ store }: Rig, models: Model[]): Promise<void> {
  let [last, movedAtMs] = [Number.NaN, Date.now()];
  for (; Date.now() - movedAtMs < HANG_MS; await sleep(500)) {
    const overviews = await persistently(() => listOverviews(store));
    const lacks = SUBJECTS.flatMap((subject, index) => {
      const counts = sumCounts(overviews.find(({ name }) => name === subject.name)?.counts ?? {});
      // A join counts what it has read before all of its rows are written.
      return (["read", "written"] as const).map((count) => Number(models[index].counts[count]) - counts[count]);
    });
    const lack = lacks.reduce((sum, one) => sum + Math.max(0, one), 0);
    if (lack === 0) return;
    if (lack !== last) [last, movedAtMs] = [lack, Date.now()];
  }
}

/** Call it while nothing is produced. Waits for the pipelines to catch up, and holds each to its model. */
export async function check(rig: Rig, history: History): Promise<{ settleMs: number; comparisons: Comparison[] }> {
  const models = SUBJECTS.map(({ model }) => model(history));
  const startMs = Date.now();
  await settle(rig, models);
  const settleMs = Date.now() - startMs;
  const statuses = await rig.command<Status[]>("list");
  const comparisons: Comparison[] = [];
  for (const [index, subject] of SUBJECTS.entries()) {
    const status = statuses.find(({ name }) => name === subject.name) as Status;
    comparisons.push(await compare(rig, subject, models[index], status));
  }
  return { settleMs, comparisons };
}
