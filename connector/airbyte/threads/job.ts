// What passes between the main thread and those that encode for it.

/** The start of some memory that both can reach. */
export type Shared = Uint8Array<SharedArrayBuffer>;

export interface Job {
  /** Whole lines. */
  lines: Shared;
  /** For the rows, if they fit. */
  room: SharedArrayBuffer;
}

/** Stands for the stream of a line that is not a record. */
export const NO_STREAM = -1;

/** A job's lines as rows, up to the first line that is at fault. A line that is not a record has an empty row. */
export interface Encoded {
  rows: Shared;
  /** Row i lies from bounds[i] to bounds[i + 1]. */
  bounds: Uint32Array;
  /** For each line, its stream's place in the catalog. */
  streams: Int32Array;
  /** Where each line starts, and last where the thread stopped. */
  starts: Int32Array;
  /** For each stream, how many of its records lacked the window's key. */
  keyless: Int32Array;
}

export const sizeOf = (parts: Uint8Array[]) => parts.reduce((sum, { length }) => sum + length, 0);

export const bufferOf = ({ buffer, length }: Shared) => Buffer.from(buffer, 0, length);

/** For shared memory, which `set` and `copy` move a byte at a time unless both sides are aligned. */
export const copyShared = (source: Uint8Array, target: Buffer, at: number) =>
  target.fill(source, at, at + source.length);

/** Copies `parts` into `room`, or into larger memory if they do not fit. */
export function share(parts: Uint8Array[], room: SharedArrayBuffer): Shared {
  const size = sizeOf(parts);
  const shared = new Uint8Array(size <= room.byteLength ? room : new SharedArrayBuffer(size + (size >> 1)), 0, size);
  let at = 0;
  for (const part of parts) {
    copyShared(part, bufferOf(shared), at);
    at += part.length;
  }
  return shared;
}
