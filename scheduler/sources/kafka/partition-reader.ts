import { checksums } from "../../../connector/engine/native.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";
import { decompress } from "./codecs.ts";
import type { Fetched } from "./protocol.ts";
import { BatchError, damaged, Varints } from "./varints.ts";

/** Where a record batch's fields lie. */
const enum Header {
  Length = 8,
  AfterLength = 12,
  LeaderEpoch = AfterLength,
  Magic = 16,
  Checksum = 17,
  /** The checksum covers all from here on. */
  Attributes = 21,
  LastOffsetDelta = 23,
  FirstTime = 27,
  LastTime = 35,
  Producer = 43,
  Count = 57,
  Records = 61,
}

const enum Attribute {
  Codec = 0x07,
  HasAppendTime = 0x08,
  IsTransactional = 0x10,
  IsControl = 0x20,
}

/** A record that is further ahead than this has a wrong time. */
export const FAR_FUTURE_MS = 86_400_000;

/** A leader's epoch, and the offset from which it was read. */
export type LeaderEpoch = [epoch: number, since: number];

const readInt64 = (bytes: Buffer, at: number) => bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4);
const lastOffsetOf = (batch: Buffer) => readInt64(batch, 0) + batch.readInt32BE(Header.LastOffsetDelta);
const matchesChecksum = (batch: Buffer) =>
  checksums().crc32c(batch.subarray(Header.Attributes)) === batch.readUInt32BE(Header.Checksum);
const NO_INPUT = new JsonInput(Buffer.alloc(0));

/** Holds a partition's fetched batches, and walks their committed records. The next of those is its head. */
export class PartitionReader {
  /** Where the next fetch starts. */
  fetchOffset: number;
  /** Where the committed records end, as last heard. */
  end = Number.POSITIVE_INFINITY;
  /** When it asked for `end`. */
  endAtMs = 0;
  /** A head from after this time is not held back until the other partitions reach it. */
  farMs = Number.POSITIVE_INFINITY;
  /** Nothing from here on is given out. */
  limit = Number.POSITIVE_INFINITY;
  bufferedBytes = 0;
  /** If the last fetch came to a damaged batch, the offset after that. The batch is at `fetchOffset`. */
  damageEnd: number | undefined;

  hasHead = false;
  offset = 0.5;
  timeMs = 0.5;
  /** The time by which the head is merged. */
  orderMs = 0.5;
  input = NO_INPUT;
  keyAt = 0;
  valueStart = 0;
  /** Negative for a tombstone. */
  valueEnd = 0;

  private readonly epochs: LeaderEpoch[];
  private batches: Buffer[] = [];
  private nextBatch = 0;
  private readonly varints = new Varints();
  private recordsLeft = 0;
  private baseOffset = 0.5;
  private baseTimeMs = 0.5;
  private timeDeltaScale = 1;

  /** A fetch gives whole batches, so the first may hold records from before `start`. */
  constructor(
    readonly partition: number,
    private start: number,
    epoch?: LeaderEpoch | null,
  ) {
    this.fetchOffset = start;
    this.epochs = epoch ? [epoch] : [];
  }

  /** The epoch by whose end the log had all that lies before `offset`. */
  epochAt(offset: number): LeaderEpoch | null {
    return this.epochs.findLast(([, since]) => since < offset) ?? this.epochs[0] ?? null;
  }

  /** Batches of the same leader as the last ones follow on from those. */
  mayHaveForked({ bytes, isOutOfRange }: Fetched): boolean {
    return isOutOfRange || (bytes.length >= Header.Magic && this.isNewEpoch(bytes));
  }

  private isNewEpoch(batch: Buffer): boolean {
    return batch.readInt32BE(Header.LeaderEpoch) !== this.epochs.at(-1)?.[0];
  }

  /** It is another replica's to read, so it holds nothing back. */
  leaveAlone(): void {
    this.limit = this.start;
    this.endAtMs = Number.POSITIVE_INFINITY;
  }

  /** Gives out only these offsets next. Those that it passes over were all other replicas'. */
  confine(first: number, end: number): void {
    this.start = first;
    this.limit = end;
    if (this.hasHead && this.offset < first) this.advance();
  }

  /** All before this offset is given out, or is no record: a marker, an aborted write, or a gap left by compaction. */
  get position(): number {
    return Math.min(this.hasHead ? this.offset : this.fetchOffset, this.limit);
  }

  get isReady(): boolean {
    return this.hasHead && this.offset < this.limit;
  }

  /** Whether all before a damaged batch is given out, and that batch is wanted. */
  get isAtDamage(): boolean {
    return this.damageEnd !== undefined && !this.hasHead && this.fetchOffset < this.limit;
  }

  skipDamage(): void {
    this.fetchOffset = this.start = this.damageEnd ?? this.fetchOffset;
    this.damageEnd = undefined;
  }

  /** Whether the broker has records that are wanted and not fetched yet. */
  get isBehind(): boolean {
    return this.fetchOffset < Math.min(this.end, this.limit);
  }

  add({ bytes, end, aborted }: Fetched): void {
    this.end = end;
    this.damageEnd = undefined;
    this.batches = this.batches.slice(this.nextBatch);
    this.nextBatch = 0;
    const abortsAhead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
    const aborting = new Set<bigint>();
    for (let at = 0; at + Header.AfterLength <= bytes.length; ) {
      const batchEnd = at + Header.AfterLength + bytes.readInt32BE(at + Header.Length);
      if (batchEnd > bytes.length) break;
      if (batchEnd < at) damaged();
      const batch = bytes.subarray(at, batchEnd);
      at = batchEnd;
      if (batch[Header.Magic] < 2)
        throw new BatchError(`Partition ${this.partition} has messages in a format from before Kafka 0.11.`);
      if (batch[Header.Magic] !== 2 || batch.length < Header.Records) damaged();
      // Compaction keeps this, even in a batch that it has emptied.
      const lastOffset = lastOffsetOf(batch);
      // The checksum leaves out a batch's offset, so that is held against the next one's.
      const nextOffset = at + Header.Length <= bytes.length ? readInt64(bytes, at) : Number.POSITIVE_INFINITY;
      if (lastOffset >= nextOffset || !matchesChecksum(batch)) {
        this.damageEnd = Math.max(this.fetchOffset + 1, Math.min(lastOffset + 1, nextOffset, end));
        break;
      }
      if (batch.readInt32BE(Header.Count) < 0) damaged();
      if (this.isNewEpoch(batch)) this.epochs.push([batch.readInt32BE(Header.LeaderEpoch), this.fetchOffset]);
      this.fetchOffset = Math.max(this.fetchOffset, lastOffset + 1);
      const attributes = batch.readInt16BE(Header.Attributes);
      if (attributes & Attribute.IsTransactional) {
        const producer = batch.readBigInt64BE(Header.Producer);
        for (let abort = abortsAhead.at(-1); abort && abort.firstOffset <= lastOffset; abort = abortsAhead.at(-1)) {
          aborting.add(abort.producer);
          abortsAhead.pop();
        }
        // A marker ends its producer's transaction.
        if (attributes & Attribute.IsControl) aborting.delete(producer);
        if (aborting.has(producer)) continue;
      }
      if (attributes & Attribute.IsControl || batch.readInt32BE(Header.Count) === 0) continue;
      this.batches.push(batch);
      this.bufferedBytes += batch.length;
    }
    if (!this.hasHead) this.advance();
  }

  /** Moves the head to the next record, if one is fetched. */
  advance(): void {
    const { varints } = this;
    do {
      if (this.recordsLeft === 0 && !this.openBatch()) {
        this.hasHead = false;
        return;
      }
      this.recordsLeft--;
      const recordEnd = varints.next() + varints.at;
      varints.at++;
      this.timeMs = this.baseTimeMs + varints.next() * this.timeDeltaScale;
      this.offset = this.baseOffset + varints.next();
      this.keyAt = varints.at;
      varints.skipBytes();
      const valueLength = varints.next();
      this.valueStart = varints.at;
      this.valueEnd = valueLength < 0 ? -1 : varints.at + valueLength;
      if (recordEnd > varints.end || recordEnd <= varints.at || recordEnd <= this.valueEnd) damaged();
      // Records past the count would be lost unseen.
      if (this.recordsLeft === 0 && recordEnd < varints.end) damaged();
      varints.at = recordEnd;
    } while (this.offset < this.start);
    this.orderMs = this.timeMs > this.farMs ? 0 : this.timeMs;
    this.hasHead = true;
  }

  /** A batch is decompressed only when its turn comes, so that those that wait stay small. */
  private openBatch(): boolean {
    if (this.nextBatch === this.batches.length) {
      this.batches.length = this.nextBatch = 0;
      this.input = NO_INPUT;
      this.varints.open(NO_INPUT.view);
      return false;
    }
    const batch = this.batches[this.nextBatch++];
    const attributes = batch.readInt16BE(Header.Attributes);
    const hasAppendTime = (attributes & Attribute.HasAppendTime) !== 0;
    this.bufferedBytes -= batch.length;
    this.baseOffset = readInt64(batch, 0);
    this.baseTimeMs = readInt64(batch, hasAppendTime ? Header.LastTime : Header.FirstTime);
    this.timeDeltaScale = hasAppendTime ? 0 : 1;
    this.recordsLeft = batch.readInt32BE(Header.Count);
    this.input = new JsonInput(decompress(attributes & Attribute.Codec, batch.subarray(Header.Records)));
    this.varints.open(this.input.view);
    return true;
  }
}
