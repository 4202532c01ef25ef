// The child process of `main.ts`, which fuzzes one parser.
import { ftruncateSync, openSync, writeSync } from "node:fs";
import { Mutator } from "./mutator.ts";
import { TARGETS } from "./targets/index.ts";
import { type Fault, shrink, tryInput } from "./trial.ts";

export interface Order {
  name: string;
  seed: string;
  seconds: number;
  cases: number;
  /** Always holds the input that is being tried, for a hang or a crash to be reported with. */
  inputPath: string;
}

export interface Report {
  taken: number;
  refused: number;
  findings: (Fault & { input: Uint8Array })[];
}

const KEPT = { count: 200, bytes: 4096 };

const { name, seed, seconds, cases, inputPath }: Order = JSON.parse(process.argv[2]);
const target = await TARGETS[name]();
const mutator = new Mutator(`${seed} ${name}`);
const seeds = target.seeds.map((input) => Buffer.from(input));
const kept: Buffer[] = [...seeds];
const report: Report = { taken: 0, refused: 0, findings: [] };
const inputFile = openSync(inputPath, "w");

function watched(input: Buffer) {
  ftruncateSync(inputFile, writeSync(inputFile, input, 0, input.length, 0));
  return tryInput(target, input);
}

async function note(fault: Fault, input: Buffer): Promise<void> {
  if (report.findings.some(({ kind }) => kind === fault.kind)) return;
  const shortest = await shrink(input, async (shorter) => Object(await watched(shorter)).kind === fault.kind);
  const outcome = await watched(shortest);
  report.findings.push({ ...(typeof outcome === "object" ? outcome : fault), input: shortest });
}

// A seed that is refused would leave the parser's depths untried.
for (const input of seeds) {
  const outcome = await watched(input);
  if (outcome !== "taken") report.findings.push({ kind: "bad seed", message: JSON.stringify(outcome), input });
}

for (let count = 0, endMs = Date.now() + seconds * 1000; count < cases && Date.now() < endMs; count++) {
  const input = mutator.mutate(mutator.pick(mutator.pick([seeds, kept])), mutator.pick(seeds));
  const outcome = await watched(input);
  if (typeof outcome === "object") await note(outcome, input);
  else report[outcome]++;
  // Changes pile up on what is still taken.
  if (outcome === "taken" && input.length <= KEPT.bytes)
    kept[kept.length < KEPT.count ? kept.length : mutator.below(KEPT.count)] = input;
}
process.send?.(report, () => process.exit());
