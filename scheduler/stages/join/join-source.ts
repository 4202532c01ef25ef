import { isDeepStrictEqual } from "node:util";
import { viewOf } from "../../../connector/engine/records/byte-writer.ts";
import { ConfigError } from "../../../spec/parse.ts";
import type { JoinConfig, Pipeline, SourceConfig } from "../../../spec/pipeline.ts";
import { SourceGapError } from "../../errors.ts";
import { firstRecords } from "../../preview/samples.ts";
import { BlockChunk, NO_RECORDS } from "../../sources/block-chunk.ts";
import type { KafkaSource } from "../../sources/kafka/kafka-source.ts";
import type { KeptChunk } from "../../sources/kept-chunk.ts";
import type { Chunk, Reading, Remark, SeekTarget, Source, SourceOptions } from "../../sources/source.ts";
import { onlyStream, type Stream } from "../../sources/stream.ts";
import { COLUMNS_MAX } from "../../tables/mapping.ts";
import { Sample } from "../../tables/sample.ts";
import { endOf } from "./frame.ts";
import { JoinedChunk } from "./joined-chunk.ts";
import type { JoinStore } from "./journal.ts";
import { Merge } from "./merge.ts";
import { Outbox, type Segment, type SegmentId } from "./outbox.ts";
import { isSettled, type JoinPosition, positionOf } from "./position.ts";
import { joinedName } from "./right-fields.ts";
import { Hand, type Round } from "./round.ts";
import { Segmenter } from "./segmenter.ts";
import { ALL_LEFTS, StateTable } from "./state-table.ts";

const ROUND_MS_MAX = 250;
const DROP_MS = 2000;
/** With nowhere to keep its state, it reads only enough for a sample. */
const SAMPLE_SEGMENTS_MAX = 16;

/** A segment, and some bytes of its joined records or else its tally. */
type JoinRange = [SegmentId, from: number, to: number] | [SegmentId];

/**
 * Two topics as one source. Joining depends on timing, so it is never repeated: each step's joined records and its changes
 * to the state are stored as a segment, which counts once a batch has committed a position in it.
 */
export class JoinSource implements Source {
  private readonly config: JoinConfig;
  private opening: Promise<JoinStore> | undefined;
  private segmenter: Segmenter | undefined;
  private committed: JoinPosition | undefined;
  private droppedAtMs = Date.now();
  private hasEnded = false;
  /** Those that are known before any record is joined. */
  private leftNames: string[] = [];

  /** `sides` are by hand. */
  constructor(
    private readonly pipeline: Pipeline,
    private readonly source: SourceConfig,
    private readonly sides: KafkaSource[],
    private readonly options: SourceOptions,
  ) {
    this.config = source.join as JoinConfig;
  }

  async discover(): Promise<Stream[]> {
    const { left, right } = this.config;
    const hinted = Object.keys(left.config.fields);
    const mayClash = !right.prefix && Object.keys(right.config.fields).length > 0;
    this.leftNames = [...hinted, ...(mayClash ? await this.sampleLeftFields() : [])].map(
      (field) => field.split(".")[0],
    );
    const isLefts = (name: string) => this.leftNames.includes(name.split(".")[0]);
    const rightHints = Object.entries(right.config.fields).map(([field, hint]) => [
      joinedName(this.config, field, isLefts) ?? field,
      hint,
    ]);
    const fields = { ...Object.fromEntries(rightHints), ...left.config.fields };
    const { name } = this.source;
    return [{ ...onlyStream({ ...left.config, fields }, this.pipeline.destination), id: name, source: name }];
  }

  /** A hint for a right field has to know whether that keeps its name. */
  private async sampleLeftFields(): Promise<string[]> {
    const [side] = this.sides;
    const chunk = await firstRecords(side, await side.seek(undefined, { to: "earliest" }), this.config.left.source);
    return chunk ? new Sample({}, chunk).fields().slice(0, COLUMNS_MAX / 2) : [];
  }

  private async openStore(): Promise<JoinStore> {
    const home = await (this.options.home as NonNullable<SourceOptions["home"]>)();
    const state = await StateTable.open(home.server, home.tableFor("join"));
    return { home, state, outbox: await Outbox.open(home.server, home.tableFor("outbox"), this.sides[Hand.Left]) };
  }

  private get store(): Promise<JoinStore> {
    this.opening ??= this.openStore();
    return this.opening;
  }

  /** The chunks of what an earlier run has left, and then of the rounds. */
  private async *join(from: unknown, roundsOf: (segmenter: Segmenter) => AsyncIterable<Round>): AsyncGenerator<Chunk> {
    const { transform, destination } = this.pipeline;
    const store = this.options.home && (await this.store);
    const start = store ? positionOf(from, store.home.generation) : positionOf(undefined, "");
    const keepsMeta = /_kafka\b/.test(
      JSON.stringify([transform, destination.columns, destination.primary_key, destination.cursor]),
    );
    const segmenter = new Segmenter(this.config, start, store, {
      keepsMeta,
      mayDelete: destination.mode === "dedupe",
      leftNames: this.leftNames,
      isFollower: Boolean(this.options.share?.index),
      log: this.options.log,
    });
    this.segmenter = segmenter;
    this.committed = start;
    await segmenter.load();
    if (store && !isSettled(start)) {
      const { id, joined, rest } = await store.outbox.read(start.id);
      yield* this.recordsOf(id, joined, start.loadedBytes, start);
      for await (const segment of segmenter.finish(rest)) yield* this.chunksOf(segment, segmenter.position);
    }
    for await (const round of roundsOf(segmenter)) {
      await segmenter.sweepIfDue(this.committed);
      for await (const segment of segmenter.segmentsOf(round)) yield* this.chunksOf(segment, segmenter.position);
      if (!store && segmenter.position.id[0] >= SAMPLE_SEGMENTS_MAX) break;
    }
    this.hasEnded = true;
  }

  read(from: unknown, reading: Reading): AsyncIterable<Chunk> {
    const delayMsMax = Math.min(ROUND_MS_MAX, this.pipeline.destination.batch.max_delay / 4);
    return this.join(from, (segmenter) => {
      const sides = this.sides.map((side, hand) =>
        side.read(segmenter.position.sides[hand], { ...reading, isJoined: true }),
      );
      return new Merge(sides, () => segmenter.newRound(), delayMsMax, !reading.until).rounds();
    });
  }

  rejoin(from: unknown, letters: AsyncIterable<KeptChunk>): AsyncIterable<Chunk> {
    const { left } = this.config;
    return this.join(from, async function* (segmenter) {
      for await (const chunk of letters) {
        const hand = chunk.stream === left.source ? Hand.Left : Hand.Right;
        for (let index = 0; index < chunk.count; ) {
          const round = segmenter.newRound();
          for (; index < chunk.count && !round.isFull; index++) {
            round.add(hand, chunk, index, Math.min(chunk.timesMs[index], Date.now()), 0);
            round.replayedIds.push(chunk.ids[index]);
          }
          yield round.close(0, segmenter.position.sides);
        }
      }
    });
  }

  private tallyChunk(segment: Segment, position?: JoinPosition): Chunk {
    const { id, tally } = segment;
    const { name } = this.source;
    const origin = { source: name, positionAt: () => position, rangeOf: (): JoinRange => [id] };
    return Object.assign(new BlockChunk(NO_RECORDS, { stream: name, timeMs: 0, origin, placeOf: () => name }), {
      tally: { ...tally, store: () => this.segmenter?.flush(segment) },
    });
  }

  private *chunksOf(segment: Segment, position: JoinPosition): Iterable<Chunk> {
    yield this.tallyChunk(segment, position);
    yield* this.recordsOf(segment.id, segment.joined, 0, position);
  }

  private *recordsOf(id: SegmentId, joined: Buffer, from: number, position?: JoinPosition): Iterable<Chunk> {
    const { name } = this.source;
    for (let next = from; next < joined.length; ) {
      const first = next;
      const chunk = new JoinedChunk(
        name,
        this.config.left.config.kafka?.topic ?? "",
        joined.subarray(first),
        (byteOf) => ({
          source: name,
          positionAt: (index) => ({ ...position, loadedBytes: first + byteOf(index) }),
          rangeOf: (from, to): JoinRange => [id, first + byteOf(from), first + byteOf(to)],
        }),
      );
      next += chunk.size;
      yield chunk;
    }
  }

  async *replay(ranges: unknown[]): AsyncGenerator<Chunk> {
    const { outbox } = await this.store;
    for (const [id, from, to] of ranges as JoinRange[]) {
      const segment = await outbox.read(id);
      if (from === undefined) yield this.tallyChunk(segment);
      else yield* this.recordsOf(id, segment.joined.subarray(0, to), from);
    }
  }

  async *salvage(ranges: unknown[], _from: unknown, end: unknown): AsyncGenerator<Chunk> {
    const { outbox } = await this.store;
    let segment: Awaited<ReturnType<Outbox["salvage"]>> | undefined;
    for (const [id, from, to] of ranges as JoinRange[]) {
      if (!segment || !isDeepStrictEqual(segment.id, id))
        segment = await outbox.salvage(id, (end as JoinPosition).sides[Hand.Left]);
      if (from === undefined || to === undefined) {
        yield this.tallyChunk(segment);
        continue;
      }
      const { joined, lost } = segment;
      let next = from;
      for (const frame of lost.filter((frame) => from <= frame && frame < to).sort((a, b) => a - b)) {
        yield* this.recordsOf(id, joined.subarray(0, frame), next);
        next = endOf(viewOf(joined), frame);
      }
      yield* this.recordsOf(id, joined.subarray(0, to), next);
    }
  }

  async acknowledge(saved: unknown): Promise<void> {
    const position = saved as JoinPosition | undefined;
    if (!position) return;
    for (const [hand, side] of this.sides.entries()) await side.acknowledge(position.sides[hand]);
    if (!this.segmenter || position.generation !== this.committed?.generation) return;
    this.committed = position;
    const upTo = position.id[0] - (isSettled(position) ? 0 : 1);
    const isLast = this.hasEnded && upTo === this.segmenter.position.id[0];
    if (Date.now() - this.droppedAtMs < DROP_MS && !isLast) return;
    await (await this.store).outbox.dropUpTo(upTo);
    this.droppedAtMs = Date.now();
  }

  get windowKeys(): number {
    return this.segmenter?.windows.reduce((sum, window) => sum + (window?.held ?? 0), 0) ?? 0;
  }

  knownLag(saved: unknown): number | undefined {
    const [left, right] = this.sides.map((side, hand) =>
      side.knownLag((saved as JoinPosition | undefined)?.sides[hand]),
    );
    return left === undefined || right === undefined ? undefined : left + right;
  }

  async lag(saved: unknown): Promise<number> {
    const { sides } = positionOf(saved, "");
    const [left, right] = await Promise.all(this.sides.map((side, hand) => side.lag(sides[hand])));
    return left + right;
  }

  async seek(from: unknown, target: SeekTarget, sideName?: string): Promise<JoinPosition> {
    if (target.to === "offsets" && !sideName) throw new ConfigError("A join has two sources. Name one with --source.");
    const { home, outbox, state } = await this.store;
    const position = { ...positionOf(from, home.generation) };
    const names = [this.config.left.source, this.config.right.source];
    position.sides = await Promise.all(
      this.sides.map((side, hand) =>
        names[hand] === (sideName ?? names[hand]) ? side.seek(position.sides[hand], target) : position.sides[hand],
      ),
    );
    if (target.to !== "available") return position;
    position.waiting = (await state.measure(position.id[0], ALL_LEFTS)).lefts;
    await state.mark(position.id);
    if (isSettled(position)) return position;
    return outbox.read(position.id).then(
      () => position,
      (error) =>
        error instanceof SourceGapError
          ? { ...position, loadedBytes: position.joinedBytes, hasRest: false }
          : Promise.reject(error),
    );
  }

  async check(saved: unknown): Promise<Remark[]> {
    const { sides } = positionOf(saved, "");
    const remarks = (await Promise.all(this.sides.map((side, hand) => side.check(sides[hand])))).flat();
    if (saved === undefined && (await this.sides[Hand.Right].mayBeCompacted())) {
      const message = `the right topic may be compacted, and then has only each key's last record. A left record that is older than that by more than left.window finds no match, so load a backlog with a window as long as it is`;
      remarks.push({ level: "warning", message });
    }
    return remarks;
  }

  async close(): Promise<void> {
    this.segmenter?.close();
    await Promise.all(this.sides.map((side) => side.close()));
  }
}
