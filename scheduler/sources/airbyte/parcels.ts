import { randomUUID } from "node:crypto";
import { lz4 } from "../../../connector/engine/native.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { Inbox, Parcel } from "../../store/inbox.ts";
import { type Block, BlockChunk } from "../block-chunk.ts";
import type { Origin } from "../source.ts";

const PARCEL_BYTES = 2 ** 20;
const UUID_BYTES = 36;
const FRAME_BYTES = 12;

/** The records of one parcel: after a UUID, each one's time as a double, its size, and its bytes. */
export class ParcelWriter {
  private out = new ByteWriter().text(randomUUID());

  get isFull(): boolean {
    return this.out.length >= PARCEL_BYTES;
  }

  add(data: Buffer, emittedAtMs: number): void {
    const { out } = this;
    const at = out.claim(FRAME_BYTES);
    out.view.setFloat64(at, emittedAtMs, true);
    out.view.setInt32(at + 8, data.length, true);
    out.copyBytes(data);
  }

  /** Of its records. */
  get size(): number {
    return this.out.length - UUID_BYTES;
  }

  /** Takes out a parcel with the first `size` bytes of records. */
  take(size = this.size): Buffer {
    const all = this.out.written();
    this.out = new ByteWriter().text(randomUUID());
    this.out.copyBytes(all.subarray(UUID_BYTES + size));
    return all.subarray(0, UUID_BYTES + size);
  }
}

export const unpack = (parcel: Parcel) => lz4().uncompressSync(parcel.bytes);

/** The records of a parcel from `first` up to `end`. Its meta is what Airbyte's own tables want. */
export function parcelChunk(
  stream: string,
  bytes: Buffer,
  origin: Origin,
  first = 0,
  end = Number.POSITIVE_INFINITY,
): BlockChunk {
  const block: Block = { bytes, starts: [], ends: [] };
  const timesMs: number[] = [];
  for (let at = UUID_BYTES, index = 0; at < bytes.length && index < end; index++) {
    const next = at + FRAME_BYTES + bytes.readInt32LE(at + 8);
    if (index >= first) {
      timesMs.push(bytes.readDoubleLE(at));
      block.starts.push(at + FRAME_BYTES);
      block.ends.push(next);
    }
    at = next;
  }
  const idStem = bytes.toString("latin1", 0, UUID_BYTES - 6);
  return new BlockChunk(block, {
    ...{ stream, origin, timeMs: timesMs },
    placeOf: (index) => `${stream}, emitted at ${timesMs[index]}`,
    metaOf: (index) => ({
      raw_id: idStem + (first + index).toString(16).padStart(6, "0"),
      extracted_at: timesMs[index],
      meta: '{"changes":[]}',
    }),
  });
}

interface Held {
  writer: ParcelWriter;
  /** Whole parcels that are in the inbox, and how many of them a state covers. */
  asideIds: number[];
  coveredCount: number;
  /** How much of the open parcel a state covers. */
  coveredBytes: number;
}

/** Keeps records from the loader until a state covers them: the source would send them again. */
export class Holding {
  private readonly streams = new Map<string, Held>();

  constructor(private readonly inbox: Inbox) {}

  /** Returns a promise when it has to write. */
  add(stream: string, data: Buffer, emittedAtMs: number): Promise<void> | undefined {
    const held = this.streams.get(stream) ?? {
      writer: new ParcelWriter(),
      asideIds: [],
      coveredCount: 0,
      coveredBytes: 0,
    };
    this.streams.set(stream, held);
    held.writer.add(data, emittedAtMs);
    return held.writer.isFull ? this.putAside(stream, held) : undefined;
  }

  private async putAside(stream: string, held: Held): Promise<void> {
    const isPartlyCovered = held.coveredBytes > 0;
    const bytes = held.writer.take(isPartlyCovered ? held.coveredBytes : undefined);
    held.asideIds.push(await this.inbox.putAside({ stream, bytes: lz4().compressSync(bytes) }));
    if (isPartlyCovered) held.coveredCount = held.asideIds.length;
    held.coveredBytes = 0;
  }

  cover(stream: string): void {
    const held = this.streams.get(stream);
    if (!held) return;
    held.coveredCount = held.asideIds.length;
    held.coveredBytes = held.writer.size;
  }

  /** Makes the covered records durable, with `note` after them. */
  async deliver(note: object): Promise<void> {
    const ids: number[] = [];
    const parcels: Parcel[] = [];
    for (const [stream, held] of this.streams) {
      ids.push(...held.asideIds.splice(0, held.coveredCount));
      if (held.coveredBytes > 0)
        parcels.push({ stream, bytes: lz4().compressSync(held.writer.take(held.coveredBytes)) });
      held.coveredCount = held.coveredBytes = 0;
    }
    await this.inbox.deliver(ids, [...parcels, { stream: null, bytes: lz4().compressSync(JSON.stringify(note)) }]);
  }
}
