import { stat } from "node:fs/promises";
import { FileError, isLineEnd, type Place } from "./decoder.ts";
import { type OpenFile, stampOf, withFile } from "./open-file.ts";
import type { Form } from "./read-file.ts";
import { checkSeal, type Seal, sealOf } from "./seal.ts";

export const FILES_MAX = 50_000;
/** Each costs a read, and numbered files that were moved away all look like one log. */
const RELATIVES_MAX = 100;
/** Rotation removes or empties a log within this long of copying it. */
const ROTATION_MS = 60_000;
const BOM_BYTES = 3;
const OPENING_BYTES = 2 ** 16;

interface Identity {
  size: number;
  modifiedMs: number;
  inode: number;
  isGzipped: boolean;
  digest: string;
}

/** A file as it was when it was last read, and how far that got. */
export interface FileMark extends Identity, Place {
  form: Form;
  isDone: boolean;
  /** An overwrite needs none. */
  seal?: Seal;
}

/** By path. */
export type FilePosition = Record<string, FileMark>;

interface Recognition {
  /** The saved marks, under the paths that their files now have. */
  marks: FilePosition;
  /** The files that have changed in their loaded part. */
  changed: string[];
  /** The copies of logs whose rotation is under way. */
  copies: Set<string>;
}

/** app.log, for app.log.1 and app.log-20260131.gz. */
export const logOf = (path: string) => path.replace(/([.-]\d[\d-]*)?(\.gz)?$/, "");

export async function identityOf(file: OpenFile): Promise<Identity> {
  const { size, modifiedMs, inode, isGzipped } = file;
  return { size, modifiedMs, inode, isGzipped, digest: await file.digest(size) };
}

export async function isSameFile(file: OpenFile, { size, digest }: FileMark): Promise<boolean> {
  return file.size >= size && (await file.digest(size)) === digest;
}

function changedInRun(): never {
  throw new FileError("it was changed or replaced during the run. Run again");
}

export async function checkSameFile(file: OpenFile, mark: FileMark): Promise<void> {
  if (!(await isSameFile(file, mark))) changedInRun();
}

/** For a file that is about to be read to its end. It may have been written to since it was recognised as `saved`. */
export async function sealForReading(file: OpenFile, saved: FileMark | undefined): Promise<Seal> {
  if (!saved || saved.seal?.stamp === file.stamp) return sealOf(file, saved);
  return sealOf(file, { ...saved, seal: (await checkSeal(file, saved)) ?? changedInRun() });
}

/** Whether a CSV line that was loaded without a line end has since gone on, so that its row was cut. */
async function continuesLastLine(file: OpenFile, mark: FileMark, encoding: string | undefined): Promise<boolean> {
  const isAtStart = !mark.isDone && mark.offset <= BOM_BYTES;
  const isUntouched = file.size === mark.size && file.isGzipped === mark.isGzipped;
  if (typeof mark.form !== "object" || isAtStart || isUntouched) return false;
  const seam = await file.textAt(mark.offset - 1, mark.offset + 1, encoding);
  return seam.length === 2 && !seam.some(isLineEnd);
}

const isGzippedCopy = async (file: OpenFile, mark: FileMark) =>
  file.isGzipped && !mark.isGzipped && (await file.unpackedDigest(mark.size)) === mark.digest;

/** The mark for this file, which is the marked one, perhaps renamed, copied or gzipped. Nothing if it has been edited. */
async function carryOver(file: OpenFile, mark: FileMark): Promise<FileMark | undefined> {
  if (file.isGzipped === mark.isGzipped) {
    const seal = await checkSeal(file, mark);
    return seal && { ...mark, inode: file.inode, seal };
  }
  if (mark.seal && (await file.unpackedChecksum(mark.size)) !== mark.seal.checksum) return undefined;
  return { ...mark, ...(await identityOf(file)), seal: await sealOf(file), isDone: false };
}

/** The marks that may be this file's: those with its inode, and if it is named as a rotated log, that log's latest. */
function candidatesFor({ path, inode }: OpenFile, orphans: Map<string, FileMark>): [string, FileMark][] {
  const log = logOf(path);
  const relatives =
    log === path ? [] : [...orphans].filter(([oldPath]) => oldPath.startsWith(log) && logOf(oldPath) === log);
  return [
    ...[...orphans].filter(([, mark]) => mark.inode === inode),
    ...relatives.sort(([, a], [, b]) => b.modifiedMs - a.modifiedMs).slice(0, RELATIVES_MAX),
  ];
}

/** Whether it was just made from a file that is still there. */
async function isFreshCopy(path: string, present: ReadonlySet<string>): Promise<boolean> {
  const original = [path.replace(/\.gz$/, ""), logOf(path)].find((other) => other !== path && present.has(other));
  if (!original || Date.now() - (await stat(path)).ctimeMs > ROTATION_MS) return false;
  const opening = await withFile(path, (file) => file.textAt(0, OPENING_BYTES));
  return opening.length > 0 && opening.equals(await withFile(original, (file) => file.textAt(0, opening.length)));
}

export async function recognise(
  paths: string[],
  saved: FilePosition,
  encoding: string | undefined,
): Promise<Recognition> {
  const marks: FilePosition = {};
  const orphans = new Map(Object.entries(saved));
  const edited = new Set<string>();
  async function claim(file: OpenFile, oldPath: string): Promise<void> {
    orphans.delete(oldPath);
    const mark = await carryOver(file, saved[oldPath]);
    if (!mark || (await continuesLastLine(file, saved[oldPath], encoding))) edited.add(file.path);
    else marks[file.path] = mark;
  }
  const unclaimed = () => paths.filter((path) => !marks[path] && !edited.has(path));

  for (const path of paths.filter((path) => saved[path])) {
    const mark = saved[path];
    const stats = await stat(path);
    if (stats.size === mark.size && stampOf(stats) === mark.seal?.stamp && !mark.seal.sweep) {
      marks[path] = mark;
      orphans.delete(path);
    } else {
      await withFile(path, async (file) => {
        if (await isSameFile(file, mark)) await claim(file, path);
      });
    }
  }
  // A log that was rotated goes on under its new name, and leaves its old one to a new file.
  for (const path of orphans.size > 0 ? unclaimed() : []) {
    await withFile(path, async (file) => {
      for (const [oldPath, old] of candidatesFor(file, orphans)) {
        if ((await isSameFile(file, old)) || (await isGzippedCopy(file, old))) return claim(file, oldPath);
      }
    });
  }
  const present = new Set(paths);
  const copies = new Set<string>();
  for (const path of unclaimed()) if (await isFreshCopy(path, present)) copies.add(path);
  // A file that is away may come back, as on a share that was not mounted.
  const away = [...orphans].filter(([path]) => !present.has(path)).slice(-FILES_MAX);
  return {
    marks: { ...Object.fromEntries(away), ...marks },
    changed: [...edited, ...unclaimed().filter((path) => orphans.has(path) && !copies.has(path))],
    copies,
  };
}
