import { stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ConfigError } from "../../../spec/parse.ts";
import type { FileConfig } from "../../../spec/sources.ts";
import { SourceGapError } from "../../errors.ts";
import { BlockChunk, positionChunk } from "../block-chunk.ts";
import type { Chunk, Remark, SeekTarget, Source, SourceOptions } from "../source.ts";
import type { Stream } from "../stream.ts";
import type { Ending, ReadPiece } from "./decoder.ts";
import { listFiles } from "./listing.ts";
import {
  checkSameFile,
  type FileMark,
  type FilePosition,
  identityOf,
  isSameFile,
  recognise,
  sealForReading,
} from "./marks.ts";
import { naming, OpenFile, withFile } from "./open-file.ts";
import { readPiecesApart } from "./piece-thread.ts";
import { findForm, isFinal, readPieces, statedForm } from "./read-file.ts";

/** A file that has not changed for this long is probably not being written. */
const RESTING_MS = 1000;
/** A file that has not changed for this long will not get the rest of its last line. */
const QUIET_MS = 10 * 60_000;

/** Less is decoded sooner than a thread starts and warms up. */
const THREAD_BYTES_MIN = 2 ** 26;
/** About how much longer a packed file takes to read than text of its size. */
const PACKING = 4;

interface FileRange {
  path: string;
  from: FileMark;
  count: number;
}

async function areEmpty(paths: string[]): Promise<boolean> {
  for (const path of paths) if ((await withFile(path, (file) => file.textAt(0, 1))).length > 0) return false;
  return true;
}

/** JSON is passed on as it is, which leaves a thread nothing to do. */
function isWorthThread({ size, isGzipped }: OpenFile, { form, offset }: FileMark): boolean {
  if (form === "parquet") return size * PACKING >= THREAD_BYTES_MIN;
  return typeof form === "object" && size * (isGzipped ? PACKING : 1) - offset >= THREAD_BYTES_MIN;
}

/** The files that some paths match, as one stream. Each is read from where the last run left it. */
export class FileSource implements Source {
  private readonly reloadsChanged: boolean;
  private readonly closing = new AbortController();

  /** `spellings` are the fields that the filter and the transform name. */
  constructor(
    private readonly stream: Stream,
    private readonly config: FileConfig,
    private readonly spellings: readonly string[],
    private readonly options: SourceOptions,
  ) {
    this.reloadsChanged = (config.on_change ?? (stream.mode === "append" ? "stop" : "reload")) === "reload";
  }

  async discover(): Promise<Stream[]> {
    return [{ ...this.stream, isLooselyNamed: true }];
  }

  async *read(from: unknown): AsyncGenerator<Chunk> {
    const { stream, config, options } = this;
    const paths = await listFiles(config.path);
    if (paths.length === 0 && stream.mode === "overwrite")
      throw new ConfigError(`No file matches ${config.path.join(", ")}, so the table is left as it is.`);
    if (stream.mode === "overwrite" && (await areEmpty(paths)))
      throw new ConfigError(
        `Every file that matches ${config.path.join(", ")} is empty, so the table is left as it is.`,
      );
    if (paths.length === 0) options.log.warn(`No file matches ${config.path.join(", ")}.`);
    const saved = stream.mode === "overwrite" ? {} : ((from as FilePosition | undefined) ?? {});
    const { marks, changed, copies } = await recognise(paths, saved, config.encoding);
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
      if (copies.has(path)) {
        options.log.warn(`${path} is a fresh copy of another file, as in a rotation, and is left for a later run.`);
        continue;
      }
      const count = finished.length;
      const mark = yield* this.readFile(path, marks[path], (mark) => positionWith(count, [path, mark]));
      if (mark) finished.push([path, mark]);
    }
    if (finished.length > 0 || !isDeepStrictEqual(marks, from ?? {}))
      yield positionChunk(stream.source, () => positionWith(finished.length));
  }

  /** Whether the unfinished line that a file ends in will go on. */
  private async endingOf(file: OpenFile, wasRead: boolean): Promise<Ending> {
    const ageMs = Date.now() - file.modifiedMs;
    const mayWait = this.stream.mode !== "overwrite" && ageMs < QUIET_MS;
    if (mayWait && wasRead) return "growing";
    if (Math.abs(ageMs) < RESTING_MS) await sleep(RESTING_MS - ageMs);
    if (await file.hasGrown()) return "growing";
    return mayWait ? "resting" : "final";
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
      if (saved) await checkSameFile(file, saved);
      const askEnding = () => this.endingOf(file, Boolean(saved));
      const found = saved ? { form: saved.form, start: saved } : await findForm(file, config, textFields, askEnding);
      if (!found) return undefined;
      const { offset, line } = found.start;
      const form = statedForm(found.form, config, this.spellings);
      const seal = stream.mode === "overwrite" ? undefined : await sealForReading(file, saved);
      let mark: FileMark = { ...(await identityOf(file)), seal, form, offset, line, isDone: false };
      let isHeldBack = false;
      const pieces = isWorthThread(file, mark)
        ? readPiecesApart({ path, mark, encoding: config.encoding }, askEnding, this.closing.signal)
        : readPieces(file, form, mark, config.encoding, askEnding);
      for await (const piece of pieces) {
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

  private chunkOf(
    path: string,
    mark: FileMark,
    piece: ReadPiece,
    positionWith: (mark: FileMark) => FilePosition,
  ): Chunk {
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

  /** The file as it was at `mark`, wherever rotation has put it since. */
  private async reopen(path: string, mark: FileMark): Promise<OpenFile | undefined> {
    if (await withFile(path, (file) => isSameFile(file, mark)).catch(() => false))
      return OpenFile.open(path, mark.size);
    const paths = await listFiles(this.config.path).catch(() => []);
    const { marks } = await recognise(paths, { [path]: mark }, this.config.encoding);
    const moved = paths.find((other) => marks[other]);
    return moved ? OpenFile.open(moved, marks[moved].size) : undefined;
  }

  replay(ranges: unknown[]): AsyncGenerator<Chunk> {
    return this.reread(ranges as FileRange[], (path) => {
      throw new SourceGapError(
        `${path} has changed or gone, with a batch of it in flight. Put it back, or to finish the batch without it: scheduler seek NAME --to available`,
      );
    });
  }

  salvage(ranges: unknown[]): AsyncGenerator<Chunk> {
    return this.reread(ranges as FileRange[], (path) =>
      this.options.log.warn(`The batch is finished without ${path}.`),
    );
  }

  private async *reread(ranges: FileRange[], onLost: (path: string) => void): AsyncGenerator<Chunk> {
    for (let first = 0; first < ranges.length; ) {
      const { path, from } = ranges[first];
      let left = 0;
      for (; ranges[first]?.path === path; first++) left += ranges[first].count;
      const file = await this.reopen(path, from);
      if (!file) {
        onLost(path);
        continue;
      }
      try {
        for await (const piece of readPieces(file, from.form, from, this.config.encoding, isFinal)) {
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
        await file.close();
      }
    }
  }

  async seek(from: unknown, target: SeekTarget): Promise<FilePosition> {
    if (target.to === "earliest") return {};
    if (target.to !== "available")
      throw new ConfigError("A file source can seek to earliest, or to available, which loads changed files again.");
    const { path, encoding } = this.config;
    return (await recognise(await listFiles(path), (from as FilePosition | undefined) ?? {}, encoding)).marks;
  }

  async check(): Promise<Remark[]> {
    const { length } = await listFiles(this.config.path);
    return [{ level: length > 0 ? "ok" : "warning", message: `the path matches ${length} files` }];
  }

  async close(): Promise<void> {
    this.closing.abort();
  }
}
