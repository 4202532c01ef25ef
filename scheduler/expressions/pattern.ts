import { createRequire } from "node:module";
import type { RE2JS } from "re2js";
import { fail } from "./errors.ts";
import { Limit, spend, spendOnText } from "./limits.ts";

// Loaded on first use: it takes 14 ms, and few pipelines need it.
const loadEngine = (): typeof import("re2js") => createRequire(import.meta.url)("re2js");

/** A regular expression that runs in time linear in its text. */
export class Pattern {
  private readonly program: RE2JS;
  readonly size: number;

  constructor(readonly source: string) {
    if (source.length > Limit.PatternLength) fail(`a pattern has more than ${Limit.PatternLength} characters`);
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

/** For patterns that records bring. The last one is kept, but is paid for each time, so that a replay ends alike. */
export function patternReader(): (source: string) => Pattern {
  let last: Pattern | undefined;
  return (source) => {
    if (last?.source !== source) last = new Pattern(source);
    spend(source.length * 200 + last.size * 20);
    return last;
  };
}
