import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Compiler } from "./compiler.ts";
import { checkCondition } from "./conditions.ts";
import type { Written } from "./encode.ts";
import type { Scope } from "./field.ts";
import { startEvaluation } from "./limits.ts";
import { parse } from "./parse.ts";
import { writerOf } from "./shortcuts.ts";
import { asBoolean } from "./values.ts";

export { EvaluationError, ExpressionError } from "./errors.ts";
export type { Scope };

/** Evaluates on the scope's current record, and throws an EvaluationError if that record does not suit it. */
export interface Expression {
  /** The top-level fields that it names ("a.b" for `a.b`), with their positions in the text. */
  readonly fields: { name: string; position: number }[];
  /** For a filter: anything but a boolean is an error. */
  test(): boolean;
  /** Appends the value as JSON, or nothing if it fails. `out` may be the buffer in which a field lies. */
  write(out: ByteWriter): Written;
}

/** Throws an ExpressionError for a mistake in the text. */
export function compileExpression(text: string, scope: Scope, { isFilter = false } = {}): Expression {
  // Constants are computed now, on one budget for all of them.
  startEvaluation();
  const tree = parse(text);
  const compiler = new Compiler(scope, isFilter);
  const compiled = compiler.compile(tree);
  if (isFilter) checkCondition(tree);
  const { run } = compiled;
  const write = writerOf(compiled);
  return {
    fields: [...compiler.fieldNames].map(([position, name]) => ({ name, position })),
    test() {
      startEvaluation();
      return asBoolean(run());
    },
    write(out) {
      const { length } = out;
      startEvaluation();
      try {
        return write(out);
      } catch (error) {
        out.length = length;
        throw error;
      }
    },
  };
}
