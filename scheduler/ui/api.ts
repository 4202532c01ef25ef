import type { QueryOf, ReplyOf, ROUTES, RouteName, SentBodyOf } from "../../spec/api/routes.ts";

type Routes = typeof ROUTES;
type Address<Name extends RouteName> = `${Uppercase<Routes[Name]["method"]>} ${Routes[Name]["path"]}`;
/** Such as "GET /pipelines/{name}". Only the routes' types come into the page, and not their schemas. */
type AnyAddress = { [Name in RouteName]: Address<Name> }[RouteName];
type NameOf<At> = { [Name in RouteName]: Address<Name> extends At ? Name : never }[RouteName];

export interface Fault {
  field: string;
  message: string;
}

export class ApiError extends Error {
  /** The status is 0 if the server did not answer. */
  constructor(
    message: string,
    readonly status = 0,
    readonly fields: Fault[] = [],
  ) {
    super(message);
  }
}

const TOKEN_KEY = "weir-token";
export const TOKEN_NEEDED = "weir-token-needed";
export const keepToken = (token: string) => sessionStorage.setItem(TOKEN_KEY, token);

interface Request<Name extends RouteName> {
  name?: string;
  query?: Partial<QueryOf<Name>> | { after?: string; limit?: number };
  body?: SentBodyOf<Name>;
  signal?: AbortSignal;
}

export async function api<At extends AnyAddress>(
  address: At,
  { name = "", query, body, signal }: Request<NameOf<At>> = {},
): Promise<ReplyOf<NameOf<At>>> {
  const [method, path] = address.replace("{name}", encodeURIComponent(name)).split(" ");
  const given = Object.entries(query ?? {}).filter(([, value]) => value !== undefined);
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  const token = sessionStorage.getItem(TOKEN_KEY);
  const [type, text] = typeof body === "string" ? ["yaml", body] : ["json", JSON.stringify(body ?? {})];
  // Relative, so that a proxy may serve it all under a prefix.
  const reply = await fetch(`api/v1${path}?${search}`, {
    method,
    signal,
    headers: { "content-type": `application/${type}`, ...(token && { authorization: `Bearer ${token}` }) },
    body: method === "GET" ? undefined : text,
  }).catch(() => Promise.reject(new ApiError("Weir does not answer. Check that `scheduler serve` is running.")));
  if (reply.ok) return reply.json();
  if (reply.status === 401) dispatchEvent(new Event(TOKEN_NEEDED));
  const { error } = await reply.json().catch(() => ({}));
  throw new ApiError(error?.message ?? `The server answered with status ${reply.status}.`, reply.status, error?.fields);
}
