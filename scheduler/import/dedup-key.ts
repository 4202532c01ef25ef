import type { Source } from "../../spec/glassflow.ts";
import type { Warn } from "./warn.ts";

/** A GJSON path that is only names and dots. Weir has no way to name a nested key that has a dot of its own. */
const PLAIN_PATH = /^[^\\*?#@|!{}[\]()",:]+$/;

/** The fields of a key. A composite one is a GJSON multipath: `{"a":a,"b":b.c}`, `{a,b.c}` or `[a,b.c]`. */
export function keyFields(key: string | string[], source: Source, warn: Warn): string[] | undefined {
  if (Array.isArray(key)) return key;
  const members = /^[{[](.*)[}\]]$/s.exec(key)?.[1];
  if (members === undefined && source.type === "kafka") return [key];
  const paths = (members?.replace(/"[^"]*"\s*:/g, "").split(",") ?? [key]).map((path) => path.trim());
  if (paths.every((path) => PLAIN_PATH.test(path))) return paths;
  warn(`The dedup of ${source.source_id} is left out: its key ${key} is more than a list of field names.`);
  return undefined;
}
