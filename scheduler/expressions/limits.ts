import { DEPTH_MAX } from "../../connector/engine/records/json-input.ts";
import { fail } from "./errors.ts";

export const enum Limit {
  TextLength = 10_000,
  Nesting = 250,
  Nodes = 20_000,
  IntegerDigits = 100,
  PatternLength = 1000,
  Steps = 2_000_000,
  CharactersPerStep = 16,
}

/** Evaluation is synchronous, so one budget serves all. It counts work and not time, so that a replay ends alike. */
export const budget = { steps: 0, evaluation: 0 };

export function startEvaluation(): void {
  budget.steps = Limit.Steps;
  budget.evaluation++;
}

export function spend(steps: number): void {
  budget.steps -= steps;
  if (budget.steps < 0) fail(`it takes more than ${Limit.Steps} steps`);
}

export function spendOnText(length: number): void {
  if (length >= Limit.CharactersPerStep) spend(Math.floor(length / Limit.CharactersPerStep));
}

/** Pays for a walk into a list or a map, and returns the depth inside it. */
export function descend(depth: number, size: number): number {
  spend(size + 1);
  return depth < DEPTH_MAX ? depth + 1 : fail(`a value has more than ${DEPTH_MAX} levels`);
}
