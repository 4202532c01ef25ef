import type { Fault } from "../../api.ts";

/** Where a value lies in the pipeline's document. */
export type Path = (string | number)[];

export function valueAt(whole: unknown, [key, ...rest]: Path): unknown {
  if (key === undefined) return whole;
  const isThere = typeof whole === "object" && whole !== null && Object.hasOwn(whole, key);
  return isThere ? valueAt(Reflect.get(whole, key), rest) : undefined;
}

/** A copy with `value` at the path. Undefined takes the key out. */
export function withValue<Whole>(whole: Whole, [key, ...rest]: Path, value: unknown): Whole {
  if (key === undefined) return value as Whole;
  const member = withValue(valueAt(whole, [key]), rest, value);
  if (Array.isArray(whole)) return whole.map((item, index) => (index === key ? member : item)) as Whole;
  const copy: Record<string, unknown> = { ...(typeof whole === "object" && whole), [key]: member };
  if (member === undefined) delete copy[key];
  return copy as Whole;
}

const wordsOf = (path: string) => `${path.replace(/[[\]".]+/g, ".").replace(/\.$/, "")}.`;

/** The fault of the value at a path, or of a part of it. */
export const faultAt = (faults: Fault[], path: Path) =>
  faults.find(({ field }) => wordsOf(field).startsWith(wordsOf(path.join("."))));
