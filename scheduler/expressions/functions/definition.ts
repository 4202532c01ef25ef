import type { Value } from "../values.ts";

/** Runs a predicate on an item. Only `reduce` gives an accumulator. */
export type Predicate = (item: Value, index: number, accumulator?: Value) => Value;

interface Signature {
  /** As a user would write them: `text, characters?` or `values...`. They also tell how many arguments it takes. */
  parameters: string;
  /** Whether its result can be a boolean. */
  canTest?: boolean;
}

/** The caller pays for the size of the arguments and of the result. A function pays first for any work beyond that. */
export interface PlainFunction extends Signature {
  run(...args: Value[]): Value;
}

/** Its second argument is evaluated for each item of the first. */
export interface PredicateFunction extends Signature {
  each(items: Value[], predicate: Predicate, extra?: Value): Value;
}

export type Definition = PlainFunction | PredicateFunction;

export const gives = (parameters: string, run: PlainFunction["run"]): PlainFunction => ({ parameters, run });
export const tests = (parameters: string, run: PlainFunction["run"]): PlainFunction => ({
  parameters,
  run,
  canTest: true,
});
