import { resolve, sep } from "node:path";
import { glob, isDynamicPattern } from "tinyglobby";

export const isWithinFolder = (path: string, folder: string) =>
  (resolve(path) + sep).startsWith(resolve(folder).replace(/\/?$/, sep));

/** The folder that a pattern spells out, and the rest of it. */
export function splitPattern(pattern: string): [folder: string, rest: string] {
  const parts = pattern.split("/");
  const first = parts.findIndex((part) => isDynamicPattern(part) || part.includes("\\"));
  return first < 0
    ? [pattern, ""]
    : [`${parts.slice(0, first).join("/") || (first > 0 ? "" : ".")}/`, parts.slice(first).join("/")];
}

/** A pattern has ways to climb out of its folder, and the API's guard counts on none of them working. */
export async function matchFiles(folder: string, pattern: string): Promise<string[]> {
  return (await glob(pattern, { absolute: true, cwd: folder })).filter((path) => isWithinFolder(path, folder));
}
