/** A mistake in an expression's text. `position` counts from 0, and the message from 1. */
export class ExpressionError extends Error {
  constructor(
    problem: string,
    readonly position: number,
    suggestion: string,
  ) {
    super(`${problem} at position ${position + 1}. ${suggestion}`);
  }
}

/** A failure on one record. It names kinds and never values: records stay out of logs. */
export class EvaluationError extends Error {
  constructor(message: string) {
    // Every record may fail, and the stack is most of an error's cost.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    super(message);
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function fail(message: string): never {
  throw new EvaluationError(message);
}
