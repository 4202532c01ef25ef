import { compileExpression, ExpressionError } from "../expressions/expression.ts";
import { RecordReader } from "../sources/record-reader.ts";
import { hasReference } from "./encoded.ts";
import type { Warn } from "./warn.ts";

/** The compiler's own words are left to `check`: they quote the expression, which may hold a secret. */
export function warnIfUnreadable(expression: string, place: string, warn: Warn, isFilter = false): void {
  try {
    if (!hasReference(expression)) compileExpression(expression, new RecordReader(), { isFilter });
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    warn(`Mend the expression of ${place} in the result before you run it. \`scheduler check\` says what is wrong.`);
  }
}

/** A comment at the end of the expression must not swallow the bracket. */
export const bracketed = (expression: string) => `(${expression}${/\/\/.*$/.test(expression) ? "\n" : ""})`;
