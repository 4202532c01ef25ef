import type { FailureType, OutgoingMessage } from "../../spec/airbyte.ts";
import { explain, OutageError, verdictFor } from "../engine/clickhouse/errors.ts";

/** The source stopped short. A later attempt may finish. */
export class UpstreamError extends Error {}

function failureType(error: unknown): FailureType {
  if (error instanceof OutageError || error instanceof UpstreamError) return "transient_error";
  return ({ config: "config_error", retry: "transient_error", halt: "system_error" } as const)[verdictFor(error)];
}

export function traceOf(error: unknown, type = failureType(error)): OutgoingMessage {
  const stack = type === "system_error" && error instanceof Error ? error.stack : undefined;
  return {
    type: "TRACE",
    trace: {
      type: "ERROR",
      emitted_at: Date.now(),
      error: { message: explain(error), stack_trace: stack, failure_type: type },
    },
  };
}
