import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export interface Measure {
  seconds: number;
  cpuSeconds: number;
  peakMegabytes: number;
}

const REPORT_USAGE =
  'data:text/javascript,process.on("exit", () => console.error(JSON.stringify(process.resourceUsage())))';

/** Runs a built script from start to exit, with `inputs` on its stdin through a pipe, as Airbyte feeds a destination. */
export async function measure(script: string, args: string[], inputs: string[] = []): Promise<Measure> {
  const command = [
    process.execPath,
    "--import",
    REPORT_USAGE,
    fileURLToPath(new URL(script, import.meta.url)),
    ...args,
  ];
  const startMs = performance.now();
  const child = spawn("sh", ["-c", 'IFS=:; cat $INPUTS | "$@"', "sh", ...command], {
    env: { ...process.env, INPUTS: inputs.join(":") },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
  const seconds = (performance.now() - startMs) / 1000;
  if (code !== 0) throw new Error(`${script} failed:\n${stdout.slice(-2000)}${stderr}`);
  const usage: NodeJS.ResourceUsage = JSON.parse(stderr.trim().split("\n").at(-1) ?? "");
  return { seconds, cpuSeconds: (usage.userCPUTime + usage.systemCPUTime) / 1e6, peakMegabytes: usage.maxRSS / 1024 };
}

export const median = <Item extends { seconds: number }>(runs: Item[]) =>
  runs.toSorted((a, b) => a.seconds - b.seconds)[runs.length >> 1];
