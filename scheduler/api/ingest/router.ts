import { type ErrorRequestHandler, type Request, type RequestHandler, Router } from "express";
import { SIGNALS, type Signal } from "../../../spec/push.ts";
import type { Environment } from "../../../spec/references.ts";
import { HttpError } from "../../errors.ts";
import type { Intake } from "../../sources/push/intake.ts";
import { splitBody } from "../../sources/push/json-body.ts";
import { flatten } from "../../sources/push/otlp/flatten.ts";
import { messageType } from "../../sources/push/otlp/protocol.ts";
import { readBody } from "./body.ts";
import { checkSender, pipelineNamedBy } from "./sender.ts";

const PROTOBUF = "application/x-protobuf";

const HEADERS_BY_STATUS: Record<number, Record<string, string>> = {
  401: { "www-authenticate": "Bearer" },
  429: { "retry-after": "1" },
  503: { "retry-after": "1" },
};

const isJson = (request: Request) => /json/i.test(request.get("content-type") ?? "");

const addFailureHeaders: ErrorRequestHandler = (error, _request, response, next) => {
  response.set(HEADERS_BY_STATUS[error.status] ?? {});
  next(error);
};

/** OTLP has a failure told in the encoding of the request. */
const answerOtlpFailure: ErrorRequestHandler = (error, request, response, next) => {
  if (!(error instanceof HttpError)) return next(error);
  const { status, message } = error;
  if (isJson(request)) response.status(status).json({ message });
  else response.status(status).type(PROTOBUF).send(messageType("Failure").encode({ message }).finish());
};

export function ingestRouter(intake: Intake, environment: Environment): Router {
  const guard: RequestHandler = (request, _response, next) => {
    checkSender(request, environment);
    next();
  };
  const takeEvents: RequestHandler<{ name: string }> = async (request, response) => {
    const accepted = await intake.accept(request.params.name, "http", async (share) =>
      splitBody(await readBody(request, share)),
    );
    response.json({ accepted });
  };
  const takeSignal =
    (signal: Signal): RequestHandler<{ name?: string }> =>
    async (request, response) => {
      const encoding = isJson(request) ? "json" : "protobuf";
      await intake.accept(request.params.name ?? pipelineNamedBy(request), signal, async (share) =>
        flatten(signal, encoding, await readBody(request, share), share),
      );
      if (encoding === "json") response.json({});
      else response.type(PROTOBUF).end();
    };
  const router = Router().post("/ingest/:name", guard, takeEvents, addFailureHeaders);
  for (const signal of SIGNALS)
    router.post(`{/ingest/:name}/v1/${signal}`, guard, takeSignal(signal), addFailureHeaders, answerOtlpFailure);
  return router;
}
