import { createHash, randomUUID } from "node:crypto";
import { literal } from "../../connector/engine/clickhouse/sql.ts";
import { ID_SUFFIX_LENGTH, idPrefixAt } from "../../connector/engine/records/row-ids.ts";
import { type Counts, noCountsWith, sumCounts } from "../counts.ts";
import { KeptChunk, keepRecord } from "../sources/kept-chunk.ts";
import type { Chunk, Tally } from "../sources/source.ts";
import { type Slice, Spool } from "../sources/spool.ts";
import type { Stream } from "../sources/stream.ts";
import type { DeadLetter } from "../store/dead-letters.ts";
import type { Intent } from "../store/pipelines.ts";
import { ROW_ID } from "../tables/mapping.ts";

const SOURCE_BYTES_MAX = 128 * 2 ** 20;
const SPOOL_BYTES_MAX = 16 * 2 ** 20;
const DEAD_LETTERS_MAX = 5000;
const DEAD_BYTES_MAX = 16 * 2 ** 20;

/** A batch as it is gathered: its intent, its counts and its dead letters. */
export class Draft {
  readonly counts = noCountsWith({ tombstones: 0, ignored_values: 0, keyless: 0, late: 0, unverified_batches: 0 });
  readonly deadLetters: DeadLetter[] = [];
  /** Of the records' sizes and times, to tell whether a source gives the same ones again. */
  digest = 0;
  isSealed = false;
  sealedAtMs = performance.now();
  /** Whether it should be committed without waiting for more. */
  isUrgent = false;
  /** Otherwise a chunk is let go at once. */
  keepsRecords = true;
  private isDurable = false;
  private isReplayable = true;
  private readonly streams = new Set<string>();
  /** By source. A position may be costly, so it is made only for the last slice. */
  private readonly positions = new Map<string, () => unknown>();
  private sourceBytes = 0;
  private deadBytes = 0;
  private joinedCount = 0;
  private readonly tallied: Counts[] = [];
  /** Only the last is kept, since each holds on to its joined records. */
  private lastTally: Tally | undefined;
  private readonly slices: Slice[] = [];
  /** Those that must go into the spool, if the batch comes to need one. */
  private readonly unspooled: Slice[] = [];
  readonly spool: Spool;

  /** With `isRepeat`, the intent is from the store, and any part of the batch may have landed. */
  constructor(
    readonly intent: Intent,
    readonly isRepeat: boolean,
  ) {
    this.spool = new Spool(intent.timeMs);
  }

  static begin(batch: number, version: number, timeMs: number): Draft {
    return new Draft(
      {
        batch,
        version,
        timeMs,
        uuid: randomUUID(),
        streams: [],
        ranges: [],
        digest: 0,
        positions: {},
        replayedIds: [],
        marks: {},
        refused: {},
      },
      false,
    );
  }

  get needsSpool(): boolean {
    return this.isDurable && !this.isReplayable;
  }

  /** `counts` are of the records that it was given, and these of the records that the sources have read. */
  get outcome(): Counts {
    const own = { ...this.counts, read: this.counts.read - this.joinedCount };
    return { ...sumCounts(own, ...this.tallied), waiting: 0 };
  }

  /** Unknown unless a join has told. */
  get waiting(): number | undefined {
    return this.lastTally?.counts.waiting;
  }

  async makeReplayable(): Promise<void> {
    await this.lastTally?.store?.();
  }

  /** Completes the intent. */
  seal(streams: readonly Stream[]): void {
    const { intent } = this;
    this.isSealed = true;
    this.sealedAtMs = performance.now();
    intent.digest = this.digest;
    intent.positions = Object.fromEntries([...this.positions].map(([source, position]) => [source, position()]));
    intent.streams = this.isDurable ? streams.filter(({ id }) => this.streams.has(id)) : [];
    if (!this.isReplayable) intent.ranges = [];
  }

  get isFull(): boolean {
    const hasManyDead = this.deadLetters.length >= DEAD_LETTERS_MAX || this.deadBytes >= DEAD_BYTES_MAX;
    return (
      !this.isRepeat &&
      (this.isUrgent || hasManyDead || this.sourceBytes >= (this.needsSpool ? SPOOL_BYTES_MAX : SOURCE_BYTES_MAX))
    );
  }

  /** Streams may share a table, so each has ids and a token of its own. */
  uuidOf(stream: string, uuid = this.intent.uuid): string {
    const hex = createHash("sha256").update(uuid).update(stream).digest("hex");
    return `${uuid.slice(0, 20)}${hex.slice(0, 3)}-${hex.slice(3, 15)}`;
  }

  /** For a batch that is salvaged, SQL that picks out the rows of its earlier tries from one of Weir's tables. */
  formerRowsOf(stream: string): string | undefined {
    const { formerUuids, timeMs, replayedIds } = this.intent;
    if (!formerUuids) return undefined;
    const suffixes = formerUuids.map((uuid) => literal(this.uuidOf(stream, uuid).slice(-ID_SUFFIX_LENGTH)));
    // Replayed dead letters keep their times.
    const least = literal(idPrefixAt(replayedIds.length > 0 ? 0 : timeMs));
    return `${ROW_ID.name} >= ${least} AND right(${ROW_ID.name}, ${ID_SUFFIX_LENGTH}) IN (${suffixes.join(", ")})`;
  }

  take(chunk: Chunk, from: number, to: number): void {
    const { starts, ends, timesMs, origin, tally } = chunk;
    let { digest } = this;
    let bytes = 0;
    for (let index = from; index < to; index++) {
      const size = Math.max(0, ends[index] - starts[index]);
      bytes += size;
      digest = (Math.imul(digest, 31) + size + Math.imul(timesMs[index] | 0, 65_599)) | 0;
    }
    this.digest = digest;
    this.sourceBytes += bytes;
    if (this.keepsRecords) this.slices.push({ chunk, from, to });
    if (chunk.isJoined) this.joinedCount += to - from;
    if (tally) this.tallied.push(tally.counts);
    this.lastTally = tally ?? this.lastTally;
    for (const letter of tally?.deadLetters ?? []) this.addDeadLetter(letter);
    if (this.isRepeat) return;
    if (origin) this.positions.set(origin.source, () => origin.positionAt(to));
    if (chunk instanceof KeptChunk) this.intent.replayedIds.push(...chunk.ids.slice(from, to));
    if (tally) this.intent.replayedIds.push(...tally.replayedIds);
    if (from === to && !tally) return;
    this.streams.add(chunk.stream);
    this.isDurable ||= !origin?.isVolatile;
    if (origin?.rangeOf) this.intent.ranges.push({ source: origin.source, range: origin.rangeOf(from, to) });
    else this.isReplayable = false;
    if (this.keepsRecords || !(origin?.rangeOf || origin?.isVolatile)) this.unspooled.push({ chunk, from, to });
    if (this.needsSpool) for (const slice of this.unspooled.splice(0)) this.spool.add(slice);
  }

  bury(chunk: Chunk, index: number, ordinal: number, reason: string): void {
    const record = keepRecord(chunk, index, { readMs: this.intent.timeMs, ordinal });
    this.addDeadLetter({ ...record, reason });
    this.counts.dead_letters++;
  }

  private addDeadLetter(letter: DeadLetter): void {
    this.deadLetters.push(letter);
    this.deadBytes += letter.bytes?.length ?? 0;
  }

  /** For a record that had become a row, by its number in the batch. */
  buryRow(ordinal: number, reason: string): void {
    let rest = ordinal;
    for (const { chunk, from, to } of this.slices) {
      if (rest < to - from) {
        this.bury(chunk, from + rest, ordinal, reason);
        return;
      }
      rest -= to - from;
    }
  }
}
