import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import type { JsonInput } from "../../../connector/engine/records/json-input.ts";
import type { LogPeaks } from "../formats/numbering.ts";
import type { SnapshotStart } from "../formats/snapshots.ts";
import type { Chunk, Origin } from "../source.ts";
import type { LeaderEpoch, PartitionReader } from "./partition-reader.ts";
import { damaged, Varints } from "./varints.ts";

export interface KafkaPosition {
  topic: string;
  topicId: string | undefined;
  /** The next offset of each partition. */
  offsets: number[];
  /** By partition, what shows whether the log has changed before that offset. */
  epochs?: (LeaderEpoch | null)[];
  snapshots?: SnapshotStart[];
  peaks?: LogPeaks;
}

export interface KafkaRange {
  topicId: string | undefined;
  /** Each has a partition, its first offset, and the one after its last. */
  spans: [number, number, number][];
  /** The schemas that the registry did not have, whose messages were dead letters. */
  lackedIds?: number[];
}

export interface ChunkLabel {
  source: string;
  topic: string;
  topicId: string | undefined;
  isReplayable: boolean;
  /** A join has to hear after each fetch that its side is idle. It never replays, so its order may depend on the clock. */
  isJoined?: boolean;
}

const RECORDS_MAX = 4096;
/** Small enough to stay in the cache, and to let the sockets have their turn. */
const BYTES_MAX = 2 ** 19;
const keyReader = new Varints();
const META_NAMES = new Set(["topic", "partition", "offset", "timestamp", "key", "headers"]);

/** Bytes that are not UTF-8 pass as they are, so that a binary key reaches a String column whole. False for null. */
function writeNextAsString(varints: Varints, out: ByteWriter): boolean {
  const length = varints.skipBytes();
  if (length < 0) {
    out.text("null");
    return false;
  }
  out.byte(Char.Quote);
  for (let at = varints.at - length; at < varints.at; at++) out.jsonByte(varints.view.getUint8(at));
  out.byte(Char.Quote);
  return true;
}

const comesBefore = (a: PartitionReader, b: PartitionReader) =>
  a.orderMs < b.orderMs || (a.orderMs === b.orderMs && a.partition < b.partition);

function siftDown(heap: PartitionReader[]): void {
  const moving = heap[0];
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (child + 1 < heap.length && comesBefore(heap[child + 1], heap[child])) child++;
    if (comesBefore(moving, heap[child])) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = moving;
}

/**
 * The next records of all partitions, merged by time, so that a backlog meets the window in the order that a live run
 * would. Any stretch of a merge is the merge of its own records, so offsets are enough to repeat the order.
 */
export class KafkaChunk implements Chunk {
  readonly stream: string;
  readonly origin: Origin;
  count = 0;
  inputs: JsonInput[] = [];
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly timesMs: Float64Array;
  /** If the topic has nothing after these records, when that was last so. */
  readonly caughtUpAtMs: number | undefined;
  /** These are set once it is decoded. */
  originals: Chunk["originals"];
  faults: Chunk["faults"];
  lackedIds: number[] = [];
  snapshots: SnapshotStart[] = [];
  peaks: LogPeaks | undefined;
  /** By index, a tombstone's key as JSON. `key` stays as it came, since rows may be keyed by it. */
  decodedKeys = new Map<number, Buffer>();
  private readonly keysAt: Int32Array;
  readonly partitions: Int32Array;
  readonly offsets: Float64Array;
  writers: Chunk["writers"];
  findStray: Chunk["findStray"];
  /** Once `keep` has dropped records: where all that were read lie, and where each kept one was among them. */
  private read: { count: number; partitions: Int32Array; offsets: Float64Array; places: number[] } | undefined;
  private readonly endOffsets: number[];
  private readonly latestHeadMs: number;
  private latestMs: number | undefined;

  constructor(
    private readonly label: ChunkLabel,
    private readonly readers: readonly PartitionReader[],
  ) {
    // A partition with more to fetch may hold the earliest record of all.
    const isBlocked = readers.some((reader) => !reader.hasHead && reader.isBehind);
    const heap = isBlocked ? [] : readers.filter(({ isReady }) => isReady).sort((a, b) => (comesBefore(a, b) ? -1 : 1));
    const capacity =
      heap.length > 0
        ? Math.min(RECORDS_MAX, 64 + Math.floor(BYTES_MAX / Math.max(1, heap[0].valueEnd - heap[0].keyAt)))
        : 0;
    const memory = new ArrayBuffer(capacity * 32);
    [this.timesMs, this.offsets] = [0, 8].map((at) => new Float64Array(memory, capacity * at, capacity));
    [this.starts, this.ends, this.keysAt, this.partitions] = [16, 20, 24, 28].map(
      (at) => new Int32Array(memory, capacity * at, capacity),
    );
    this.merge(heap);
    this.endOffsets = readers.map(({ position }) => position);
    this.latestHeadMs = Math.max(0, ...readers.map(({ hasHead, timeMs }) => (hasHead ? timeMs : 0)));
    const isCaughtUp = readers.every(({ hasHead, isBehind }) => !hasHead && !isBehind);
    this.caughtUpAtMs = isCaughtUp ? Math.min(...readers.map(({ endAtMs }) => endAtMs)) : undefined;
    this.stream = label.source;
    this.origin = {
      source: label.source,
      positionAt: (index) => this.positionAt(index),
      rangeOf: label.isReplayable ? (from, to) => this.rangeOf(from, to) : undefined,
    };
  }

  private merge(heap: PartitionReader[]): void {
    const { inputs, starts, ends, timesMs, keysAt, partitions, offsets } = this;
    let count = 0;
    for (let bytes = 0; heap.length > 0 && count < starts.length && bytes < BYTES_MAX; ) {
      const reader = heap[0];
      inputs.push(reader.input);
      starts[count] = reader.valueStart;
      ends[count] = reader.valueEnd;
      timesMs[count] = reader.timeMs;
      keysAt[count] = reader.keyAt;
      partitions[count] = reader.partition;
      offsets[count++] = reader.offset;
      bytes += Math.max(reader.valueEnd, reader.valueStart) - reader.keyAt;
      reader.advance();
      if (!reader.isReady) {
        if (!reader.hasHead && reader.isBehind) break;
        heap[0] = heap[heap.length - 1];
        heap.pop();
      }
      if (heap.length > 1) siftDown(heap);
    }
    this.count = count;
  }

  /** Whether a record here, or one that is next in its partition, is from after `nowMs`. Older ones may lie behind it. */
  isAheadOf(nowMs: number): boolean {
    this.latestMs ??= this.timesMs.subarray(0, this.count).reduce((a, b) => Math.max(a, b), this.latestHeadMs);
    return this.latestMs > nowMs;
  }

  /** Drops the other replicas' records. Positions and ranges still cover them, since they bear on the order of a merge. */
  keep(isOwn: (index: number) => boolean): void {
    const { count, originals, faults, writers } = this;
    const places: number[] = [];
    for (let index = 0; index < count; index++) if (isOwn(index)) places.push(index);
    this.read = { count, partitions: this.partitions.slice(0, count), offsets: this.offsets.slice(0, count), places };
    this.count = places.length;
    const columns = [this.starts, this.ends, this.timesMs, this.keysAt, this.partitions, this.offsets];
    for (const column of originals ? [...columns, originals.starts, originals.ends] : columns)
      for (let index = 0; index < places.length; index++) column[index] = column[places[index]];
    const pick = <Item>(items: readonly Item[]) => places.map((place) => items[place]);
    const renumber = <Value>(byPlace: ReadonlyMap<number, Value>) =>
      new Map(places.flatMap((place, index) => (byPlace.has(place) ? [[index, byPlace.get(place) as Value]] : [])));
    this.inputs = pick(this.inputs);
    this.originals = originals && { ...originals, inputs: pick(originals.inputs) };
    this.writers = writers && pick(writers);
    this.faults = faults && renumber(faults);
    if (this.decodedKeys.size > 0) this.decodedKeys = renumber(this.decodedKeys);
  }

  private get asRead(): Pick<KafkaChunk, "count" | "partitions" | "offsets"> {
    return this.read ?? this;
  }

  /** Where the records from `index` on begin among all that were read. */
  private placeAmongRead(index: number): number {
    const { read } = this;
    return !read ? index : index === this.count ? read.count : index === 0 ? 0 : read.places[index];
  }

  private positionAt(index: number): KafkaPosition {
    const read = this.asRead;
    const offsets = [...this.endOffsets];
    for (let later = read.count - 1, first = this.placeAmongRead(index); later >= first; later--)
      offsets[read.partitions[later]] = read.offsets[later];
    const { label, snapshots, peaks } = this;
    const epochs = offsets.map((offset, partition) => this.readers[partition].epochAt(offset));
    return {
      topic: label.topic,
      topicId: label.topicId,
      offsets,
      epochs,
      ...(snapshots.length > 0 && { snapshots }),
      ...(peaks && { peaks }),
    };
  }

  private rangeOf(from: number, to: number): KafkaRange {
    const { lackedIds } = this;
    const spans: KafkaRange["spans"] = [];
    const { partitions, offsets } = this.asRead;
    for (let index = this.placeAmongRead(from), end = this.placeAmongRead(to); index < end; index++) {
      const partition = partitions[index];
      spans[partition] ??= [partition, offsets[index], 0];
      spans[partition][2] = offsets[index] + 1;
    }
    return { topicId: this.label.topicId, spans: spans.filter(Boolean), ...(lackedIds.length > 0 && { lackedIds }) };
  }

  private fromKey(index: number): Varints {
    return keyReader.open((this.originals ?? this).inputs[index].view, this.keysAt[index]);
  }

  keyOf(index: number): Buffer {
    const varints = this.fromKey(index);
    const length = Math.max(0, varints.skipBytes());
    return (this.originals ?? this).inputs[index].bytes.subarray(varints.at - length, varints.at);
  }

  placeOf(index: number): string {
    return `${this.label.topic}/${this.partitions[index]}/${this.offsets[index]}`;
  }

  writeMeta(index: number, out: ByteWriter, names: ReadonlySet<string> = META_NAMES): void {
    let json = "{";
    if (names.has("topic")) json += `"topic":"${this.label.topic}",`;
    if (names.has("offset")) json += `"offset":${this.offsets[index]},`;
    if (names.has("timestamp")) json += `"timestamp":${this.timesMs[index]},`;
    out.text(`${json}"partition":${this.partitions[index]}`);
    const varints = this.fromKey(index);
    if (names.has("key")) writeNextAsString(varints, out.text(',"key":'));
    else varints.skipBytes();
    const decodedKey = names.has("key") && this.decodedKeys.get(index);
    if (decodedKey) out.text(`,"decoded_key":${JSON.stringify(decodedKey.toString())}`);
    if (names.has("headers")) {
      varints.skipBytes();
      out.text(',"headers":{');
      for (let left = varints.next(); left > 0; left--) {
        if (!writeNextAsString(varints, out)) damaged();
        out.byte(Char.Colon);
        writeNextAsString(varints, out);
        if (left > 1) out.byte(Char.Comma);
      }
      out.byte(Char.CloseBrace);
    }
    out.byte(Char.CloseBrace);
  }
}
