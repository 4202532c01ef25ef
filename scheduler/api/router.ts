import express, { type Request, Router } from "express";
import { z } from "zod";
import { pipelineBody, ROUTES, type Route, type RouteName } from "../../spec/api/routes.ts";
import { parse } from "../../spec/parse.ts";
import type { Call } from "../commands/call.ts";
import { HttpError } from "../errors.ts";
import { FILE_BYTES_MAX } from "../pipeline-file.ts";
import { NotFoundError } from "../store/pipelines.ts";
import type { Handlers } from "./handlers.ts";
import { openApi } from "./openapi.ts";

const NOTHING = z.strictObject({});
/** A pipeline's file, escaped, and pasted samples. */
const BODY_BYTES_MAX = 4 * FILE_BYTES_MAX;

/** Whatever type a body claims: `curl -d` calls all of them forms, and one that was passed over would mean "all". */
const bodyReaderFor = ({ body }: Route) =>
  body === pipelineBody
    ? express.text({ type: () => true, limit: FILE_BYTES_MAX })
    : express.json({ type: () => true, limit: BODY_BYTES_MAX });

function partsOf({ params, query, body }: Request, route: Route) {
  const name = String(params.name ?? "");
  if (name.includes("\0")) throw new NotFoundError(name);
  return {
    name,
    query: parse(route.query ?? NOTHING, query, "query"),
    body: parse(route.body ?? NOTHING, body ?? {}, "request"),
  };
}

export function apiRouter({ host, signal }: Call, handlers: Handlers, version: string): Router {
  const router = Router();
  const description = openApi(version);
  router.get("/openapi.json", (_request, response) => void response.json(description));
  for (const [routeName, route] of Object.entries<Route>(ROUTES)) {
    const handle = handlers[routeName as RouteName] as (request: object) => Promise<unknown>;
    router[route.method](route.path.replace("{name}", ":name"), bodyReaderFor(route), async (request, response) => {
      const leaving = new AbortController();
      const leave = () => leaving.abort();
      signal.addEventListener("abort", leave, { signal: leaving.signal });
      response.on("close", leave);
      const answer = await handle({ call: { host, signal: leaving.signal }, ...partsOf(request, route) });
      response.status(route.status ?? 200).json(answer);
    });
  }
  return router.use(({ method, path }) => {
    throw new HttpError(404, `There is no ${method} ${path}. See /api/v1/openapi.json.`);
  });
}
