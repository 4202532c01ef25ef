import { createRequire } from "node:module";
import type { RE2JS } from "re2js";
import { fail } from "./errors.ts";
import { Limit, spend, spendOnText } from "./limits.ts";

// Loaded on first use: it takes 14 ms, and few pipelines need it.
const loadEngine = (): typeof import("re2js") => createRequire(import.meta.url)("re2js");

/** A regular expression that runs in time linear in its text. */
class Pattern {
  private readonly program: RE2JS;
  readonly size: number;

  constructor(readonly source: string) {
    const engine = loadEngine();
    try {
      this.program = engine.RE2JS.compile(source);
    } catch (error) {
      if (!(error instanceof engine.RE2JSSyntaxException)) throw error;
      // The full message quotes the pattern, which may come from a record.
      fail(`the pattern is not valid RE2 (${error.getDescription()})`);
    }
    this.size = this.program.programSize();
  }

  test(text: string): boolean {
    spendOnText((text.length + 1) * this.size);
    return this.program.test(text);
  }
}

function stepsToCompile(source: string): number {
  if (source.length > Limit.PatternLength) fail(`a pattern has more than ${Limit.PatternLength} characters`);
  // To ignore case in a range, the engine visits each of its characters, which takes milliseconds for a wide one.
  const wideRanges = /\(\?[a-zU]*i/.test(source) ? source.split(/-(?:\\x\{|[^ -~])/).length - 1 : 0;
  const unicodeClasses = source.split(/\\p/i).length - 1;
  return source.length * 20 + unicodeClasses * 5000 + wideRanges * 50_000;
}

/** Records may bring patterns. The last one is kept, but is paid for each time, so that a replay ends alike. */
export function patternReader(): (source: string) => Pattern {
  let last: Pattern | undefined;
  return (source) => {
    spend(stepsToCompile(source));
    if (last?.source !== source) last = new Pattern(source);
    spend(last.size * 20);
    return last;
  };
}
