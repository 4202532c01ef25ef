// `npm run fuzz -- [--seconds 60 | --cases N] [--seed S] [PARSER...]`: the seconds are shared, and the cases are for each.
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import type { Order, Report } from "./campaign.ts";
import { TARGETS } from "./targets/index.ts";

const HANG_MS = 60_000;
const HEAP_MB = 512;

/** In a process of its own, so that a hang or a crash is a finding like any other. */
async function fuzz(order: Order): Promise<Report> {
  writeFileSync(order.inputPath, "");
  const child = fork(new URL("./campaign.js", import.meta.url), [JSON.stringify(order)], {
    execArgv: [`--max-old-space-size=${HEAP_MB}`],
    serialization: "advanced",
    env: { ...process.env, TMPDIR: directory },
  });
  let report: Report | undefined;
  child.on("message", (message: Report) => (report = message));
  const watch = setInterval(() => {
    if (Date.now() - statSync(order.inputPath).mtimeMs > HANG_MS) child.kill("SIGKILL");
  }, 1000);
  const [code, signal] = await once(child, "close");
  clearInterval(watch);
  const fault = { kind: child.killed ? "hang" : "crash", message: `ended by ${signal ?? code}` };
  return report ?? { taken: 0, refused: 0, findings: [{ ...fault, input: readFileSync(order.inputPath) }] };
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "60" }, cases: { type: "string" }, seed: { type: "string" } },
});
const names = positionals.length > 0 ? positionals : Object.keys(TARGETS);
const { seed = String(Date.now()) } = flags;
const limits = flags.cases
  ? { cases: Number(flags.cases), seconds: Number.MAX_SAFE_INTEGER }
  : { cases: Number.MAX_SAFE_INTEGER, seconds: Number(flags.seconds) / names.length };
if (!(limits.cases > 0 && limits.seconds > 0) || names.some((name) => !Object.hasOwn(TARGETS, name))) {
  console.error(`Give --seconds or --cases a number above zero, and name any of: ${Object.keys(TARGETS).join(" ")}`);
  process.exit(2);
}

const directory = mkdtempSync(join(tmpdir(), "weir-fuzz-"));
process.on("exit", () => rmSync(directory, { recursive: true }));
console.log(`Seed ${seed}. Inputs are shown in latin1.`);
for (const name of names) {
  const { taken, refused, findings } = await fuzz({ name, seed, ...limits, inputPath: join(directory, "input") });
  console.log(`${name}: ${taken} taken, ${refused} refused, ${findings.length} findings`);
  for (const { kind, message, input } of findings) {
    const shown = JSON.stringify(Buffer.from(input).toString("latin1", 0, 1000));
    console.log(`  ${kind}: ${message}\n  ${input.length} bytes: ${shown}`);
    process.exitCode = 1;
  }
}
