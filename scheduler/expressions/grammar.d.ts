import type { Node, Operator } from "./tree.ts";

/** What the grammar's actions call. */
export interface Actions {
  arrange(parts: (Node | Operator)[]): Node;
  number(digits: string, position: number): number | bigint;
  checkNesting(depth: number, position: number): void;
  refuse(problem: string, position: number, suggestion: string): never;
}

export interface Expectation {
  type: string;
  text?: string;
  description?: string;
}

declare class GrammarError extends Error {
  expected: Expectation[];
  location: { start: { offset: number } };
}

export { GrammarError as SyntaxError };
export function parse(text: string, actions: Actions): Node;
