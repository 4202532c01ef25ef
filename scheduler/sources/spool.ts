import { compressSync, uncompressSync } from "lz4-napi";
import { type KeptRecord, keepRecord } from "./kept-chunk.ts";
import type { Chunk } from "./source.ts";

/** The records of a chunk from `from` up to `to`. */
export interface Slice {
  chunk: Chunk;
  from: number;
  to: number;
}

type Entry = [position: string, timeMs: number, readMs: number, ordinal: number, metaSize: number, size: number];

/** Each record with its place and its meta, or for a bare chunk only where each lies in the bytes that follow. */
type Part = { stream: string } & ({ entries: Entry[] } | { timeMs: number; starts: number[]; ends: number[] });

const NO_META = Buffer.from("{}");

/** The spool's format, under LZ4: a line of JSON with a `Part` for each slice, and then their bytes. */
export function packSlices(slices: readonly Slice[], readMs: number): Buffer {
  const parts: Part[] = [];
  const bodies: Buffer[] = [];
  let ordinal = 0;
  for (const { chunk, from, to } of slices.filter(({ from, to }) => from < to)) {
    const { stream } = chunk;
    if (chunk.isBare) {
      const first = chunk.starts[from];
      const [starts, ends] = [chunk.starts, chunk.ends].map((places) =>
        Array.from(places.slice(from, to).map((place) => place - first)),
      );
      parts.push({ stream, timeMs: chunk.timesMs[from], starts, ends });
      bodies.push(chunk.inputs[from].bytes.subarray(first, chunk.ends[to - 1]));
      ordinal += to - from;
      continue;
    }
    const records = Array.from({ length: to - from }, (_, index) =>
      keepRecord(chunk, from + index, { readMs, ordinal: ordinal++ }),
    );
    parts.push({
      stream,
      entries: records.map(({ position, timeMs, readMs, ordinal, meta, bytes }) => [
        position,
        timeMs,
        readMs,
        ordinal,
        meta.length,
        bytes?.length ?? -1,
      ]),
    });
    for (const { meta, bytes } of records) bodies.push(meta, ...(bytes ? [bytes] : []));
  }
  return compressSync(Buffer.concat([Buffer.from(`${JSON.stringify(parts)}\n`), ...bodies]));
}

export function unpackRecords(packed: Buffer, batchMs: number): KeptRecord[] {
  const spool = uncompressSync(packed);
  let at = spool.indexOf("\n") + 1;
  const parts: Part[] = JSON.parse(spool.toString("utf8", 0, at));
  const take = (size: number) => {
    at += size;
    return spool.subarray(at - size, at);
  };
  const records: KeptRecord[] = [];
  for (const { stream, ...part } of parts) {
    if ("entries" in part) {
      for (const [position, timeMs, readMs, ordinal, metaSize, size] of part.entries)
        records.push({
          stream,
          position,
          timeMs,
          readMs,
          ordinal,
          meta: take(metaSize),
          bytes: size < 0 ? null : take(size),
        });
      continue;
    }
    const { timeMs, starts, ends } = part;
    const bytes = take(ends[ends.length - 1]);
    for (const [index, start] of starts.entries())
      records.push({
        stream,
        position: stream,
        timeMs,
        readMs: batchMs,
        ordinal: records.length,
        meta: NO_META,
        bytes: bytes.subarray(start, ends[index]),
      });
  }
  return records;
}
