import { flags } from "./flags.ts";
import { cpuSecondsOf, median } from "./measure.ts";
import { row, whole } from "./report.ts";
import type { Stand } from "./stand.ts";

export interface Timing {
  seconds: number;
  cpuSeconds?: number;
  peakMegabytes?: number;
}

/** Jobs of one name are one contender under different settings, and its best counts. */
export interface Job {
  name: string;
  /** How many rows bench.events must then have, or with `mayRepeat` at least have. */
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

/** Rounds interleave the jobs, so that a slow spell of the machine falls on all alike. Each starts with an empty database. */
export async function race(
  stand: Pick<Stand, "command" | "rows" | "clickhouse">,
  title: string,
  records: number,
  all: Job[],
): Promise<void> {
  const jobs = all.filter(({ name }) => new RegExp(flags.only).test(name));
  const runs = jobs.map((): (Timing & { serverCpuSeconds: number })[] => []);
  const serverCpu = () => cpuSecondsOf(stand.clickhouse.process.pid);
  for (let round = 0; round < Number(flags.rounds); round++) {
    for (const [index, { name, rows: expected, mayRepeat, isSlow, run }] of jobs.entries()) {
      if (isSlow && round > 0) continue;
      await stand.command("CREATE DATABASE bench");
      const before = serverCpu();
      runs[index].push({ ...(await run()), serverCpuSeconds: serverCpu() - before });
      const [[rows]] =
        expected === undefined ? [[]] : await stand.rows("SELECT count() FROM bench.events SETTINGS final = 1");
      if (rows !== expected && !(mayRepeat && rows > (expected ?? 0)))
        throw new Error(`${name} stored ${rows} rows, not ${expected}.`);
      await stand.command("DROP DATABASE bench SYNC");
    }
  }
  console.log(`\n${title}: ${whole(records)} records\n`);
  row("Job", "Seconds", "Records/s", "Time against the first", "Client CPU s", "Server CPU s", "Client MB");
  row(...Array(7).fill("---"));
  for (const name of new Set(jobs.map((job) => job.name))) {
    const [{ seconds, cpuSeconds, serverCpuSeconds, peakMegabytes }] = runs
      .filter((_, index) => jobs[index].name === name)
      .map(median)
      .sort((a, b) => a.seconds - b.seconds);
    row(
      name,
      seconds.toFixed(2),
      whole(records / seconds),
      `${(seconds / median(runs[0]).seconds).toFixed(2)}x`,
      cpuSeconds?.toFixed(2) ?? "",
      serverCpuSeconds.toFixed(2),
      peakMegabytes ? whole(peakMegabytes) : "",
    );
  }
}
