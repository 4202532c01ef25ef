import { flags } from "./flags.ts";
import { cpuSecondsOf, median } from "./measure.ts";
import { row, whole } from "./report.ts";
import type { Stand } from "./stand.ts";

export interface Timing {
  seconds: number;
  cpuSeconds?: number;
  mainThreadSeconds?: number;
  peakMegabytes?: number;
}

/** Jobs of one name are one contender under different settings, and its best counts. */
export interface Job {
  name: string;
  /** How many rows the tables of events must then have, or with `mayRepeat` at least have. */
  rows?: number;
  mayRepeat?: boolean;
  /** Runs in the first round only. */
  isSlow?: boolean;
  run(): Promise<Timing>;
}

export async function timed(action: () => Promise<unknown>): Promise<Timing> {
  const startMs = performance.now();
  await action();
  return { seconds: (performance.now() - startMs) / 1000 };
}

type Track = Pick<Stand, "command" | "rows" | "clickhouse">;

export const isChosen = ({ name }: { name: string }) => new RegExp(flags.only).test(name);

/**
 * Each job's median. Rounds interleave the jobs, so that a slow spell of the machine falls on all alike. Each starts with
 * an empty database.
 */
export async function runRounds(stand: Track, jobs: Job[]) {
  const runs = jobs.map((): (Timing & { serverCpuSeconds: number })[] => []);
  const serverCpu = () => cpuSecondsOf(stand.clickhouse.process.pid);
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [index, { name, rows: expected, mayRepeat, isSlow, run }] of jobs.entries()) {
      if (isSlow && round > 0) continue;
      await stand.command("CREATE DATABASE bench");
      const before = serverCpu();
      runs[index].push({ ...(await run()), serverCpuSeconds: serverCpu() - before });
      const [[rows]] =
        expected === undefined
          ? [[]]
          : await stand.rows("SELECT count() FROM merge(bench, '^events[0-9]*$') SETTINGS final = 1");
      if (rows !== expected && !(mayRepeat && rows > (expected ?? 0)))
        throw new Error(`${name} stored ${rows} rows, not ${expected}.`);
      await stand.command("DROP DATABASE bench SYNC");
    }
  }
  return runs.map(median);
}

export async function race(stand: Track, title: string, records: number, all: Job[]): Promise<void> {
  const jobs = all.filter(isChosen);
  const medians = await runRounds(stand, jobs);
  console.log(`\n${title}: ${whole(records)} records\n`);
  row(
    "Job",
    "Seconds",
    "Records/s",
    "Time against the first",
    "Client CPU s",
    "Its main thread",
    "Server CPU s",
    "Client MB",
  );
  row(...Array(8).fill("---"));
  for (const name of new Set(jobs.map((job) => job.name))) {
    const [{ seconds, cpuSeconds, mainThreadSeconds, serverCpuSeconds, peakMegabytes }] = medians
      .filter((_, index) => jobs[index].name === name)
      .sort((a, b) => a.seconds - b.seconds);
    row(
      name,
      seconds.toFixed(2),
      whole(records / seconds),
      `${(seconds / medians[0].seconds).toFixed(2)}x`,
      cpuSeconds?.toFixed(2) ?? "",
      mainThreadSeconds ? mainThreadSeconds.toFixed(2) : "",
      serverCpuSeconds.toFixed(2),
      peakMegabytes ? whole(peakMegabytes) : "",
    );
  }
}
