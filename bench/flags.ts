import { parseArgs } from "node:util";

export const { values: flags, positionals: suites } = parseArgs({
  allowPositionals: true,
  options: {
    shape: { type: "string" },
    source: { type: "string" },
    only: { type: "string", default: "" },
    pipe: { type: "boolean" },
    rounds: { type: "string", default: "3" },
    scale: { type: "string", default: "1" },
    seed: { type: "string", default: "1" },
  },
});

export const wantsSource = (name: string) => flags.source?.split(",").includes(name) ?? true;
