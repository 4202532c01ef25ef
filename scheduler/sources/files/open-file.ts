import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { pipeline, Readable } from "node:stream";
import { crc32, createGunzip } from "node:zlib";
import { messageOf, systemErrorCode } from "../../../connector/engine/clickhouse/errors.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { FileError } from "./decoder.ts";

const READ_BYTES = 2 ** 19;
const DIGEST_SPAN = 2 ** 16;

const digestOf = (first: Buffer, last: Buffer) =>
  createHash("sha256").update(first).update(last).digest("base64url").slice(0, 16);

/** Any write changes it, since no program can set a ctime back. */
export const stampOf = ({ size, ctimeMs, mtimeMs }: Stats) => `${size}/${ctimeMs}/${mtimeMs}`;

/** A file as far as it went when it was opened. */
export class OpenFile {
  private constructor(
    readonly path: string,
    private readonly handle: FileHandle,
    readonly size: number,
    readonly modifiedMs: number,
    readonly inode: number,
    readonly isGzipped: boolean,
    readonly stamp: string,
    readonly changedMs: number,
  ) {}

  /** With `size`, only as far as that. */
  static async open(path: string, size?: number): Promise<OpenFile> {
    const handle = await open(path);
    const stats = await handle.stat();
    const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0);
    return new OpenFile(
      path,
      handle,
      Math.min(stats.size, size ?? stats.size),
      Math.floor(stats.mtimeMs),
      stats.ino,
      buffer.readUInt16BE() === 0x1f8b,
      stampOf(stats),
      stats.ctimeMs,
    );
  }

  async read(start: number, end: number, into?: Buffer): Promise<Buffer> {
    const length = Math.max(0, Math.min(end, this.size) - start);
    const { buffer, bytesRead } = await this.handle.read(
      into?.subarray(0, length) ?? Buffer.allocUnsafe(length),
      0,
      length,
      start,
    );
    if (bytesRead < length) throw new FileError("it was cut short while it was being read. Run again");
    return buffer;
  }

  /** Of both ends of its first `size` bytes, to know it by. Only a checksum shows an edit between them. */
  async digest(size: number): Promise<string> {
    return digestOf(
      await this.read(0, Math.min(size, DIGEST_SPAN)),
      await this.read(Math.max(0, size - DIGEST_SPAN), size),
    );
  }

  /** The digest that it had before it was gzipped. */
  async unpackedDigest(size: number): Promise<string> {
    return digestOf(
      await this.textAt(0, Math.min(size, DIGEST_SPAN)),
      await this.textAt(Math.max(0, size - DIGEST_SPAN), size),
    );
  }

  /** The CRC-32 of its bytes up to `end`, given that of those before `start`. */
  async checksum(start: number, end: number, before: number): Promise<number> {
    const scratch = Buffer.allocUnsafe(Math.min(READ_BYTES, Math.max(0, end - start)));
    let sum = before;
    for (let at = start; at < end; at += READ_BYTES)
      sum = crc32(await this.read(at, Math.min(end, at + READ_BYTES), scratch), sum);
    return sum;
  }

  /** The checksum that its first `size` bytes had before it was gzipped. */
  async unpackedChecksum(size: number): Promise<number> {
    let [sum, left] = [0, size];
    for await (const read of this.text(0, undefined)) {
      sum = crc32(read.subarray(0, left), sum);
      left -= read.length;
      if (left <= 0) break;
    }
    return sum;
  }

  async hasGrown(): Promise<boolean> {
    return (await this.handle.stat()).size > this.size;
  }

  raw(start: number): Readable {
    const file = this;
    async function* reads() {
      for (let at = start; at < file.size; ) {
        const read = await file.read(at, at + READ_BYTES);
        // One that ends with a line seldom has to be joined to the next, which would copy it.
        const length = read.lastIndexOf(Char.Newline) + 1 || read.length;
        yield read.subarray(0, length);
        at += length;
      }
    }
    return Readable.from(reads(), { highWaterMark: 2 });
  }

  /** Its text as UTF-8, from `offset` in that. */
  async *text(offset: number, encoding: string | undefined): AsyncGenerator<Buffer> {
    const canSeek = !this.isGzipped && !encoding;
    const raw = this.raw(canSeek ? offset : 0);
    const decoder = encoding ? new TextDecoder(encoding) : undefined;
    let toSkip = canSeek ? 0 : offset;
    for await (const read of this.isGzipped ? pipeline(raw, createGunzip({ chunkSize: READ_BYTES }), () => {}) : raw) {
      const bytes: Buffer = decoder ? Buffer.from(decoder.decode(read, { stream: true })) : read;
      if (toSkip < bytes.length) yield bytes.subarray(toSkip);
      toSkip = Math.max(0, toSkip - bytes.length);
    }
  }

  /** A part of its text, or as much of that as it has. */
  async textAt(start: number, end: number, encoding?: string): Promise<Buffer> {
    const reads: Buffer[] = [];
    let length = 0;
    for await (const read of this.text(start, encoding)) {
      reads.push(read);
      length += read.length;
      if (length >= end - start) break;
    }
    return Buffer.concat(reads, Math.min(length, end - start));
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}

/** Whether a user can mend it. */
export const isFileFault = (error: unknown) =>
  error instanceof FileError || /^(Z_|EACCES|EISDIR)/.test(systemErrorCode(error) ?? "");

export const naming = (path: string, error: unknown) =>
  isFileFault(error) ? new ConfigError(`${path} cannot be loaded: ${messageOf(error)}.`) : error;

export async function withFile<Result>(path: string, ask: (file: OpenFile) => Promise<Result>): Promise<Result> {
  try {
    const file = await OpenFile.open(path);
    return await ask(file).finally(() => file.close());
  } catch (error) {
    throw naming(path, error);
  }
}
