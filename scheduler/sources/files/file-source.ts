import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { glob, isDynamicPattern } from "tinyglobby";
import { messageOf, systemErrorCode } from "../../../connector/engine/clickhouse/errors.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { FileConfig } from "../../../spec/sources.ts";
import { SourceGapError } from "../../errors.ts";
import { BlockChunk, positionChunk } from "../block-chunk.ts";
import type { Chunk, Remark, SeekTarget, Source, SourceOptions } from "../source.ts";
import type { Stream } from "../stream.ts";
import { FileError, type Piece, type Place } from "./decoder.ts";
import { OpenFile } from "./open-file.ts";
import { type Form, findForm, readPieces } from "./read-file.ts";

const FILES_MAX = 50_000;
/** A file that has not changed for this long will not get the rest of its last line. */
const QUIET_MS = 10 * 60_000;

/** A file as it was when it was last read, and how far that got. */
interface FileMark extends Place {
  size: number;
  modifiedMs: number;
  inode: number;
  digest: string;
  form: Form;
  isDone: boolean;
}

/** By path. */
type FilePosition = Record<string, FileMark>;

interface FileRange {
  path: string;
  from: FileMark;
  count: number;
}

async function listFiles(patterns: string[]): Promise<string[]> {
  const paths = new Set<string>();
  for (const pattern of patterns) {
    const stats = await stat(pattern).catch(() => undefined);
    if (!stats && !isDynamicPattern(pattern)) throw new ConfigError(`The file ${pattern} does not exist.`);
    const found = stats?.isFile()
      ? [resolve(pattern)]
      : await glob(stats ? "**" : pattern, { absolute: true, ...(stats && { cwd: pattern }) });
    for (const path of found.sort(new Intl.Collator("en", { numeric: true }).compare)) paths.add(path);
  }
  if (paths.size > FILES_MAX)
    throw new ConfigError(`The path matches more than ${FILES_MAX} files. Narrow it, or move loaded files away.`);
  return [...paths];
}

async function isSameFile(file: OpenFile, { size, digest }: FileMark): Promise<boolean> {
  return file.size >= size && (await file.digest(size)) === digest;
}

const naming = (path: string, error: unknown) =>
  error instanceof FileError || /^(Z_|EACCES|EISDIR)/.test(systemErrorCode(error) ?? "")
    ? new ConfigError(`${path} cannot be loaded: ${messageOf(error)}.`)
    : error;

/** The files that some paths match, as one stream. Each is read from where the last run left it. */
export class FileSource implements Source {
  private readonly reloadsChanged: boolean;

  constructor(
    private readonly stream: Stream,
    private readonly config: FileConfig,
    private readonly options: SourceOptions,
  ) {
    this.reloadsChanged = (config.on_change ?? (stream.mode === "append" ? "stop" : "reload")) === "reload";
  }

  async discover(): Promise<Stream[]> {
    return [{ ...this.stream, isLooselyNamed: true }];
  }

  /** The saved marks under the paths that their files now have, and the paths whose files have changed. */
  private async recognise(paths: string[], saved: FilePosition): Promise<{ marks: FilePosition; changed: string[] }> {
    const marks: FilePosition = {};
    const strangers: string[] = [];
    const using = async <Result>(path: string, ask: (file: OpenFile) => Promise<Result>) => {
      const file = await OpenFile.open(path).catch((error) => Promise.reject(naming(path, error)));
      return ask(file).finally(() => file.close());
    };
    for (const path of paths) {
      const mark = saved[path];
      const stats = mark && (await stat(path));
      const isKnown =
        mark &&
        ((stats.size === mark.size && Math.floor(stats.mtimeMs) === mark.modifiedMs) ||
          (await using(path, (file) => isSameFile(file, mark))));
      if (isKnown) marks[path] = mark;
      else strangers.push(path);
    }
    // A log that was rotated goes on under its new name, and leaves its old one to a new file.
    const orphans = new Map(Object.entries(saved).filter(([path]) => !marks[path]));
    for (const path of orphans.size > 0 ? strangers : []) {
      await using(path, async (file) => {
        for (const [oldPath, mark] of orphans) {
          if (marks[path] || mark.inode !== file.inode || !(await isSameFile(file, mark))) continue;
          marks[path] = mark;
          orphans.delete(oldPath);
        }
      });
    }
    // A file that is away may come back, as on a share that was not mounted.
    const present = new Set(paths);
    const away = [...orphans].filter(([path]) => !present.has(path)).slice(-FILES_MAX);
    return {
      marks: { ...Object.fromEntries(away), ...marks },
      changed: strangers.filter((path) => !marks[path] && orphans.has(path)),
    };
  }

  async *read(from: unknown): AsyncGenerator<Chunk> {
    const { stream, config, options } = this;
    const paths = await listFiles(config.path);
    if (paths.length === 0 && stream.mode === "overwrite")
      throw new ConfigError(`No file matches ${config.path.join(", ")}, so the table is left as it is.`);
    if (paths.length === 0) options.log.warn(`No file matches ${config.path.join(", ")}.`);
    const { marks, changed } = await this.recognise(
      paths,
      stream.mode === "overwrite" ? {} : ((from as FilePosition | undefined) ?? {}),
    );
    if (changed.length > 0 && !this.reloadsChanged) {
      throw new SourceGapError(
        `${changed[0]} has changed in the part that was loaded, and loading it again would double its rows. To load it again all the same: scheduler seek NAME --to available. To do that every time, set file.on_change to reload, or use the mode dedupe or overwrite.`,
      );
    }
    const finished: [string, FileMark][] = [];
    // Positions are made only when a batch is sealed, as they grow with the number of files.
    const positionWith = (count: number, ...more: typeof finished) => ({
      ...marks,
      ...Object.fromEntries([...finished.slice(0, count), ...more]),
    });
    for (const path of paths) {
      const count = finished.length;
      const mark = yield* this.readFile(path, marks[path], (mark) => positionWith(count, [path, mark]));
      if (mark) finished.push([path, mark]);
    }
    if (finished.length > 0 || !isDeepStrictEqual(marks, from ?? {}))
      yield positionChunk(stream.source, () => positionWith(finished.length));
  }

  /** Returns the file's new mark, if there was anything to read. */
  private async *readFile(
    path: string,
    saved: FileMark | undefined,
    positionWith: (mark: FileMark) => FilePosition,
  ): AsyncGenerator<Chunk, FileMark | undefined> {
    const { config, stream } = this;
    if (saved?.isDone && (await stat(path)).size === saved.size) return undefined;
    const file = await OpenFile.open(path);
    try {
      const textFields = Object.keys(stream.fields).filter((field) => /^(string|text)$/i.test(stream.fields[field]));
      const found = saved ? { form: saved.form, start: saved } : await findForm(file, config, textFields);
      if (!found) return undefined;
      const { size, modifiedMs, inode } = file;
      const { offset, line } = found.start;
      let mark: FileMark = {
        size,
        modifiedMs,
        inode,
        digest: await file.digest(size),
        form: found.form,
        offset,
        line,
        isDone: false,
      };
      let isHeldBack = false;
      const mayGrow = stream.mode !== "overwrite" && Date.now() - modifiedMs < QUIET_MS;
      for await (const piece of readPieces(file, mark.form, mark, config.encoding, mayGrow ? "growing" : "final")) {
        if (piece.starts.length > 0) yield this.chunkOf(path, mark, piece, positionWith);
        mark = { ...mark, ...piece.end };
        isHeldBack = Boolean(piece.isHeldBack);
      }
      if (isHeldBack)
        this.options.log.warn(`Line ${mark.line + 1} of ${path} is unfinished, and is left for a later run.`);
      return { ...mark, isDone: !isHeldBack };
    } catch (error) {
      throw naming(path, error);
    } finally {
      await file.close();
    }
  }

  private chunkOf(path: string, mark: FileMark, piece: Piece, positionWith: (mark: FileMark) => FilePosition): Chunk {
    const { offsets, lines, end } = piece;
    const markAt = (index: number) => ({
      ...mark,
      ...(index < offsets.length ? { offset: offsets[index], line: lines[index] - 1 } : end),
    });
    const rangeOf = (from: number, to: number): FileRange => ({ path, from: markAt(from), count: to - from });
    return new BlockChunk(piece, {
      stream: this.stream.id,
      timeMs: mark.modifiedMs,
      placeOf: (index) => `${path}:${lines[index]}`,
      metaOf: (index) => ({ path, line: lines[index] }),
      origin: {
        source: this.stream.source,
        positionAt: (index) => positionWith(markAt(index)),
        ...(this.stream.mode === "overwrite" ? { isVolatile: true } : { rangeOf }),
      },
    });
  }

  async *replay(saved: unknown[]): AsyncGenerator<Chunk> {
    const ranges = saved as FileRange[];
    for (let first = 0; first < ranges.length; ) {
      const { path, from } = ranges[first];
      let left = 0;
      for (; ranges[first]?.path === path; first++) left += ranges[first].count;
      const file = await OpenFile.open(path, from.size).catch(() => undefined);
      try {
        if (!file || !(await isSameFile(file, from)))
          throw new SourceGapError(
            `${path} has changed or gone, with a batch of it in flight. Put it back, or give that batch up: scheduler seek NAME --to available`,
          );
        for await (const piece of readPieces(file, from.form, from, this.config.encoding, "final")) {
          yield this.chunkOf(
            path,
            from,
            { ...piece, starts: piece.starts.slice(0, left), ends: piece.ends.slice(0, left) },
            () => ({}),
          );
          left -= piece.starts.length;
          if (left <= 0) break;
        }
      } finally {
        await file?.close();
      }
    }
  }

  async seek(from: unknown, target: SeekTarget): Promise<FilePosition> {
    if (target.to === "earliest") return {};
    if (target.to !== "available")
      throw new ConfigError("A file source can seek to earliest, or to available, which loads changed files again.");
    return (await this.recognise(await listFiles(this.config.path), (from as FilePosition | undefined) ?? {})).marks;
  }

  async check(): Promise<Remark[]> {
    const { length } = await listFiles(this.config.path);
    return [{ level: length > 0 ? "ok" : "warning", message: `the path matches ${length} files` }];
  }
}
