import type { ErrorRequestHandler } from "express";
import { explain, serverErrorType, verdictFor } from "../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../spec/parse.ts";
import { ConflictError, mayPass, SourceGapError } from "../errors.ts";
import type { Log } from "../log.ts";
import { NotFoundError } from "../store/pipelines.ts";
import { ForbiddenError } from "./allowances.ts";

function statusOf(error: unknown): number {
  if (error instanceof NotFoundError) return 404;
  if (error instanceof ForbiddenError) return 403;
  if (error instanceof ConflictError || error instanceof SourceGapError) return 409;
  if (mayPass(error)) return 503;
  if (verdictFor(error) === "config" || serverErrorType(error)) return 400;
  // Express's own errors have one too.
  return Number(Object(error).status) || 500;
}

export const answerFailure =
  (log: Log): ErrorRequestHandler =>
  (error, request, response, _next) => {
    const status = statusOf(error);
    // The parser's own words may quote the body, and that may hold a password.
    const message = error?.type === "entity.parse.failed" ? "The body is not valid JSON." : explain(error);
    if (status === 500 && !request.socket.destroyed) log.error(`${request.method} ${request.path} failed: ${message}`);
    response.status(status).json({ error: { message, fields: error instanceof ConfigError ? error.faults : [] } });
  };
