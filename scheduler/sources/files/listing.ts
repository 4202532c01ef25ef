import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { isDynamicPattern } from "tinyglobby";
import { ConfigError } from "../../../spec/parse.ts";
import { FILES_MAX, logOf } from "./marks.ts";
import { matchFiles, splitPattern } from "./patterns.ts";

/** A log's rotated files come just before it, the oldest first, since in dedupe mode the last record to be read wins. */
async function withRotatedFirst(paths: Set<string>): Promise<string[]> {
  const isRotated = (path: string) => logOf(path) !== path && paths.has(logOf(path));
  const rotatedByLog = new Map<string, { path: string; modifiedMs: number }[]>();
  for (const path of [...paths].filter(isRotated)) {
    const rotated = rotatedByLog.get(logOf(path)) ?? [];
    // If a rotation has just taken it away, that is for its reader to say.
    rotated.push({ path, modifiedMs: (await stat(path).catch(() => undefined))?.mtimeMs ?? 0 });
    rotatedByLog.set(logOf(path), rotated);
  }
  const inOrder = (log: string): string[] => [
    ...(rotatedByLog.get(log) ?? []).sort((a, b) => a.modifiedMs - b.modifiedMs).flatMap(({ path }) => inOrder(path)),
    log,
  ];
  return [...paths].filter((path) => !isRotated(path)).flatMap(inOrder);
}

/** The files that some paths, folders and globs match, in the order of reading. */
export async function listFiles(patterns: string[]): Promise<string[]> {
  const paths = new Set<string>();
  for (const pattern of patterns) {
    const stats = await stat(pattern).catch(() => undefined);
    if (!stats && !isDynamicPattern(pattern)) throw new ConfigError(`The file ${pattern} does not exist.`);
    const [folder, rest] = stats ? [pattern, "**"] : splitPattern(pattern);
    const found = stats?.isFile() ? [resolve(pattern)] : await matchFiles(folder, rest);
    for (const path of found.sort(new Intl.Collator("en", { numeric: true }).compare)) paths.add(path);
  }
  if (paths.size > FILES_MAX)
    throw new ConfigError(`The path matches more than ${FILES_MAX} files. Narrow it, or move loaded files away.`);
  return withRotatedFirst(paths);
}
