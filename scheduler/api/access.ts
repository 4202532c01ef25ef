import type { RequestHandler } from "express";
import { HttpError } from "../errors.ts";
import { isSameToken } from "./token.ts";

export const isLoopback = (host: string) => /^(localhost|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);

/** A request over HTTP or gRPC. */
export interface Caller {
  hostname: string | undefined;
  get(header: string): string | undefined;
}

export const hasToken = (request: Caller, token: string | undefined) =>
  !token || isSameToken(request.get("authorization")?.replace(/^Bearer +/i, ""), token);

/** A page elsewhere can point a name of its own at this machine. It cannot know a token, so with one any name will do. */
export function demandOwnHost({ hostname = "" }: Caller, token: string | undefined): void {
  if (!token && !isLoopback(hostname))
    throw new HttpError(403, "Without WEIR_API_TOKEN, Weir answers only to localhost and loopback addresses.");
}

export const checkHost =
  (token: string | undefined): RequestHandler =>
  (request, _response, next) => {
    demandOwnHost(request, token);
    next();
  };

/** Browsers say where a request comes from. Other callers do not, and act on nobody's behalf. */
export function demandOwnSite(request: Caller): void {
  const [site, origin] = [request.get("sec-fetch-site"), request.get("origin")];
  const isOwn = site
    ? site === "same-origin" || site === "none"
    : origin === undefined || (URL.canParse(origin) && new URL(origin).host === request.get("host"));
  if (!isOwn) throw new HttpError(403, "A page of another site may not call Weir.");
}

export const checkOrigin: RequestHandler = (request, _response, next) => {
  demandOwnSite(request);
  next();
};

export const checkToken =
  (token: string | undefined): RequestHandler =>
  (request, response, next) => {
    if (hasToken(request, token)) return next();
    response.set("www-authenticate", "Bearer");
    throw new HttpError(401, "Send WEIR_API_TOKEN's value in the header `Authorization: Bearer TOKEN`.");
  };
