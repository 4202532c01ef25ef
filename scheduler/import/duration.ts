import parseDuration from "parse-duration";

const GO_DURATION = /^((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h|d))+$/;

/** Weir reads Go's spellings but for the units below a millisecond, and bare points. Nothing stands for zero. */
export function durationOf(text: string): string | undefined {
  if (text === "0") return undefined;
  if (!GO_DURATION.test(text)) return text;
  const ms = Math.ceil(parseDuration(text.replace(/[uμ]s/g, "µs")) ?? 0);
  if (ms === 0) return undefined;
  return /[nuµμ]s|(?<!\d)\.|\.(?!\d)/.test(text) ? `${ms}ms` : text;
}
