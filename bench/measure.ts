import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export interface Measure {
  seconds: number;
  cpuSeconds: number;
  mainThreadSeconds: number;
  peakMegabytes: number;
}

/** A file for stdin, or the same file a number of times through a pipe. */
export interface Feed {
  path: string;
  pipedTimes?: number;
}

/** On Linux, a process's `schedstat` begins with the nanoseconds that its first thread has run. */
const REPORT_USAGE = `data:text/javascript,import fs from "node:fs"; process.on("exit", () => console.error(JSON.stringify({
  ...process.resourceUsage(),
  mainNanos: fs.existsSync("/proc/self/schedstat") && parseInt(fs.readFileSync("/proc/self/schedstat", "utf8")) })))`;

/** Times a built script from start to exit. */
export async function measure(
  script: string,
  args: string[],
  feed: Feed = { path: "/dev/null" },
  environment = {},
): Promise<Measure> {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const line = feed.pipedTimes ? `cat ${'"$INPUT" '.repeat(feed.pipedTimes)}| "$@"` : '"$@" < "$INPUT"';
  const startMs = performance.now();
  const child = spawn("sh", ["-c", line, "sh", process.execPath, "--import", REPORT_USAGE, path, ...args], {
    env: { ...process.env, ...environment, INPUT: feed.path },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  const seconds = (performance.now() - startMs) / 1000;
  if (code !== 0) throw new Error(`${script} failed:\n${stdout.slice(-2000)}${stderr}`);
  const usage: NodeJS.ResourceUsage & { mainNanos: number } = JSON.parse(stderr.trim().split("\n").at(-1) ?? "");
  return {
    seconds,
    cpuSeconds: (usage.userCPUTime + usage.systemCPUTime) / 1e6,
    mainThreadSeconds: usage.mainNanos / 1e9,
    peakMegabytes: usage.maxRSS / 1024,
  };
}

export const median = <Item extends { seconds: number }>(runs: Item[]) =>
  runs.toSorted((a, b) => a.seconds - b.seconds)[runs.length >> 1];

/** A running process's user and system time, on Linux. */
export function cpuSecondsOf(pid: number | undefined): number {
  if (process.platform !== "linux") return Number.NaN;
  const [userTicks, systemTicks] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 13);
  return (Number(userTicks) + Number(systemTicks)) / 100;
}

export function residentMegabytesOf(pid: number | undefined): number {
  if (process.platform !== "linux") return Number.NaN;
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

export function openSocketsOf(pid: number | undefined): number {
  if (process.platform !== "linux") return Number.NaN;
  const isSocket = (fd: string) => statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false })?.isSocket();
  return readdirSync(`/proc/${pid}/fd`).filter(isSocket).length;
}
