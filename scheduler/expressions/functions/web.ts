import { toText } from "../encode.ts";
import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import type { Value, ValueMap } from "../values.ts";
import { gives } from "./definition.ts";

const hasBadEscape = (text: string) => /%(?![0-9a-f]{2})/i.test(text);

function decodeEscapes(text: string): string {
  try {
    return decodeURIComponent(text.replaceAll("+", " "));
  } catch {
    return fail("the decoded bytes are not UTF-8 text");
  }
}

function urlDecode(text: Value): string {
  if (typeof text !== "string") return "";
  if (hasBadEscape(text)) fail("the string has a bad % escape");
  spend(text.length);
  return decodeEscapes(text);
}

function parseQuery(query: Value = null): ValueMap {
  const text = toText(query);
  const found: ValueMap = new Map();
  if (text.includes(";") || hasBadEscape(text)) return found;
  spend(text.length);
  for (const pair of text.split("&").filter(Boolean)) {
    const [name, value = ""] = pair.split(/=(.*)/s, 2).map(decodeEscapes);
    const earlier = found.get(name);
    if (Array.isArray(earlier)) earlier.push(value);
    else found.set(name, earlier === undefined ? value : [earlier, value]);
  }
  return found;
}

/** For each part of an agent: the first name whose pattern it holds. */
const AGENT_RULES = new Map<string, Record<string, RegExp>>([
  ["device", { Tablet: /ipad|^(?!.*mobile).*android/s, Mobile: /mobile|iphone|android/, Desktop: /^/ }],
  ["browser", { Edge: /edg\//, Chrome: /chrome|crios/, Firefox: /firefox|fxios/, Safari: /safari/, Unknown: /^/ }],
  [
    "os",
    {
      iOS: /iphone|ipad|ipod/,
      Android: /android/,
      Windows: /windows/,
      macOS: /mac os|macintosh/,
      Linux: /linux/,
      Unknown: /^/,
    },
  ],
]);

function parseUserAgent(agent: Value, part: Value): string {
  const text = toText(agent).toLowerCase();
  const rules = AGENT_RULES.get(toText(part).toLowerCase());
  if (text === "" || !rules) return "";
  spend(text.length);
  return Object.keys(rules).find((name) => rules[name].test(text)) ?? "";
}

const PATH_TYPES = new Map([
  ["/g/collect", "collect"],
  ["/_/set_cookie", "set_cookie"],
]);

const getQueryParam = gives("query, name", (query, name) => parseQuery(query).get(toText(name)) ?? "");

export const WEB_FUNCTIONS = {
  parseQuery: gives("query?", parseQuery),
  getQueryParam,
  getNestedParam: getQueryParam,
  urlDecode: gives("text", urlDecode),
  extractPathType: gives("path", (path) => PATH_TYPES.get(toText(path)) ?? "unknown"),
  parseUserAgent: gives("agent, part", parseUserAgent),
};
