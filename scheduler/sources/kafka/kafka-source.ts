import type { KafkaConfig } from "../../../spec/kafka.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { SourceGapError } from "../../errors.ts";
import { type Deal, dealFor, ownsPartition } from "../../replicas/share.ts";
import { SplitCheck } from "../../replicas/split.ts";
import { Decoder } from "../formats/decoder.ts";
import type { KeptChunk } from "../kept-chunk.ts";
import type { Chunk, Reading, Remark, SeekTarget, Source, SourceOptions } from "../source.ts";
import type { Stream } from "../stream.ts";
import { checkNoFork, findForks } from "./forks.ts";
import { GroupMirror } from "./group-mirror.ts";
import type { KafkaChunk, KafkaPosition, KafkaRange } from "./kafka-chunk.ts";
import { KeyDealer } from "./key-dealer.ts";
import { type LeaderEpoch, PartitionReader } from "./partition-reader.ts";
import type { TopicState } from "./protocol.ts";
import { Edge, Topic } from "./topic.ts";
import { checkSameTopic, describeDamage, describeGap, TopicReader } from "./topic-reader.ts";

const RECALLED_OFFSETS = 100;

async function decodeTombstones(chunk: KafkaChunk, decoder: Decoder, lackedIds?: number[]): Promise<void> {
  const faults = new Map(chunk.faults);
  for (let index = 0; index < chunk.count; index++) {
    if (chunk.ends[index] >= 0) continue;
    const { json, fault, lacked } = await decoder.decodeKey(chunk.keyOf(index), lackedIds);
    if (lacked) chunk.lackedIds = [...new Set([...chunk.lackedIds, ...lacked])];
    if (json) chunk.decodedKeys.set(index, json);
    if (fault) faults.set(index, fault);
  }
  if (faults.size > 0) chunk.faults = faults;
}

/** Where `saved` has none for an offset, the present leader's will do, if `state` is from after the offset was known. */
const epochsFor = (offsets: number[], saved: KafkaPosition | undefined, { epochs }: TopicState) =>
  offsets.map((offset, partition): LeaderEpoch | null => {
    const kept = saved?.offsets[partition] === offset && saved.epochs?.[partition];
    return kept || (epochs[partition] >= 0 ? [epochs[partition], offset] : null);
  });

/** One topic, read without a consumer group: the positions in the store are the truth. */
export class KafkaSource implements Source {
  private readonly topic: Topic;
  private readonly mirror: GroupMirror;
  /** Plain JSON needs none. */
  private readonly decoder: Decoder | undefined;
  private reader: TopicReader | undefined;
  /** Absent unless replicas share the topic. */
  private readonly deal: Deal | undefined;

  constructor(
    private readonly stream: Stream,
    private readonly config: KafkaConfig,
    group: string,
    private readonly options: SourceOptions,
    isJoined = false,
  ) {
    const isPlain = !config.registry && !config.schema_file && !config.unwrap;
    this.deal = dealFor(options.share, stream.id, config.topic);
    this.decoder = isPlain ? undefined : new Decoder(config, stream, isJoined, options, this.deal?.schema);
    this.topic = new Topic(config, options.graceMs, options.onRetry);
    this.mirror = new GroupMirror(new Topic(config, options.graceMs), group, options.log);
  }

  async discover(): Promise<Stream[]> {
    return [(await this.decoder?.discover()) ?? { ...this.stream, hasTombstones: true }];
  }

  private async *decoded(chunks: AsyncIterable<KafkaChunk>, lackedIds?: number[]): AsyncGenerator<KafkaChunk> {
    const { decoder } = this;
    if (!decoder) return yield* chunks;
    for await (const chunk of chunks) {
      chunk.lackedIds = await decoder.decode(chunk, lackedIds);
      chunk.snapshots = decoder.snapshots.all;
      if (decoder.watchesLog) chunk.peaks = decoder.numbering.all;
      if (decoder.readsKeys) await decodeTombstones(chunk, decoder, lackedIds);
      yield chunk;
    }
  }

  private async *dealt(chunks: AsyncIterable<KafkaChunk>): AsyncGenerator<KafkaChunk> {
    const { deal, options } = this;
    if (deal?.by !== "key" || !deal.dedup || !options.share) return yield* chunks;
    const dealer = new KeyDealer(options.share, deal.dedup.key);
    for await (const chunk of chunks) {
      chunk.keep((index) => dealer.isOwn(chunk, index));
      yield chunk;
    }
  }

  /** A batch that is made again has been checked. */
  private async *checked(chunks: AsyncIterable<KafkaChunk>): AsyncGenerator<KafkaChunk> {
    const { split, dedup } = this.deal ?? {};
    if (!split || !dedup) return yield* chunks;
    const check = new SplitCheck(split, dedup.key);
    for await (const chunk of chunks) {
      chunk.findStray = check.of(chunk);
      yield chunk;
    }
  }

  private reads(partition: number): boolean {
    const { share } = this.options;
    return !share || this.deal?.by !== "partition" || ownsPartition(share, partition);
  }

  private readerAt(partition: number, offset: number, epoch?: LeaderEpoch | null): PartitionReader {
    const reader = new PartitionReader(partition, offset, epoch);
    if (!this.reads(partition)) reader.leaveAlone();
    return reader;
  }

  /** Replicas that all read a partition each count a part of its lag. */
  private distance(from: number[], to: number[]): number {
    const { share } = this.options;
    const gaps = to.map((end, partition) => (this.reads(partition) ? Math.max(0, end - (from[partition] ?? 0)) : 0));
    const readers = share && this.deal && this.deal.by !== "partition" ? share.count : 1;
    return Math.ceil(gaps.reduce((sum, gap) => sum + gap, 0) / readers);
  }

  private recallSnapshots(position: unknown): void {
    for (const start of this.own(position)?.snapshots ?? []) this.decoder?.snapshots.add(start);
  }

  /** A position of an earlier release has none, nor one that replicas were dealt. The last records before it give them. */
  private async recallPeaks({ numbering }: Decoder, position: unknown): Promise<void> {
    const saved = this.own(position);
    numbering.recall(saved?.peaks);
    const spans = saved?.offsets
      .map((offset, partition) => [partition, offset - RECALLED_OFFSETS, offset])
      .filter(([partition]) => this.reads(partition));
    if (spans) for await (const _decoded of this.salvage([{ spans }], position, position));
  }

  async decode(chunk: KeptChunk, position: unknown): Promise<void> {
    this.recallSnapshots(position);
    await this.decoder?.decode(chunk);
  }

  /** A position in another topic is none. */
  private own(position: unknown): KafkaPosition | undefined {
    const saved = position as KafkaPosition | undefined;
    return saved?.topic === this.config.topic ? saved : undefined;
  }

  private async firstOffsets(starts: number[]): Promise<number[]> {
    const { start, topic } = this.config;
    if (start === "earliest") return starts;
    if (start === "latest") return this.topic.offsetsAt(Edge.End);
    if ("timestamp" in start) return this.topic.offsetsAt(start.timestamp);
    const offsets = await this.topic.request((connection) => connection.groupOffsets(start.group, [...starts.keys()]));
    if (Object.values(offsets).every((offset) => offset < 0))
      throw new ConfigError(
        `The group ${start.group} has no offsets in ${topic}. Check \`start.group\`, or start from earliest.`,
      );
    return starts.map((first, partition) => (offsets[partition] >= 0 ? offsets[partition] : first));
  }

  /** Where each partition goes on. One that is new since `position` starts at its beginning. */
  private async offsetsFrom(position: unknown): Promise<number[]> {
    const starts = await this.topic.offsetsAt(Edge.Start);
    const offsets = this.own(position)?.offsets ?? (await this.firstOffsets(starts));
    if (offsets.length > starts.length)
      throw new SourceGapError(
        `The topic ${this.config.topic} has lost partitions, so it was made again. To load the new topic: scheduler seek NAME --to earliest`,
      );
    return starts.map((start, partition) => offsets[partition] ?? start);
  }

  /** Fails unless the topic is still the one that was read up to `position`. */
  private async readersAt(position: unknown): Promise<{ state: TopicState; partitions: PartitionReader[] }> {
    const { topic } = this.config;
    const offsets = await this.offsetsFrom(position);
    const state = await this.topic.describe();
    checkSameTopic(topic, this.own(position)?.topicId, state);
    const epochs = epochsFor(offsets, this.own(position), state);
    const partitions = offsets.map((offset, partition) => this.readerAt(partition, offset, epochs[partition]));
    await checkNoFork(
      this.topic,
      topic,
      partitions.filter(({ partition }) => this.reads(partition)),
    );
    return { state, partitions };
  }

  async *read(from: unknown, { isBounded, until, isJoined }: Reading): AsyncGenerator<KafkaChunk> {
    const { topic } = this.config;
    const { state, partitions } = await this.readersAt(from);
    this.recallSnapshots(from);
    if (this.decoder?.watchesLog) await this.recallPeaks(this.decoder, from);
    const ends = isBounded ? await this.topic.offsetsAt(Edge.End) : [];
    const limits = until?.get(this.stream.id) ?? ends;
    for (const reader of partitions.filter(({ partition }) => isBounded && this.reads(partition))) {
      // An offset past the end is either inside an open transaction or lost, and only a fetch can tell which.
      if (reader.position > ends[reader.partition]) await this.checkOffset(state, reader);
      reader.limit = Math.max(reader.position, limits[reader.partition] ?? 0);
    }
    // Compaction can take records from the middle of a range before it is read again.
    const isReplayable = !(await this.topic.mayBeCompacted());
    this.reader = new TopicReader(
      this.topic,
      { source: this.stream.id, topic, topicId: state.id, isReplayable, isJoined },
      state,
      partitions,
      isBounded ? undefined : (partition, offset) => this.readerAt(partition, offset),
    );
    yield* this.checked(this.dealt(this.decoded(this.reader.chunks())));
  }

  private async checkOffset(state: TopicState, { partition, fetchOffset }: PartitionReader): Promise<void> {
    const { fetched } = await this.topic.fetch(state, {
      partitions: [{ partition, fetchOffset, maxBytes: 1 }],
      maxBytes: 1,
      maxWaitTime: 0,
    });
    if (fetched[0].isOutOfRange) throw await describeGap(this.topic, this.config.topic, partition, fetchOffset);
  }

  async *replay(saved: unknown[], from: unknown, skipsDamage = false): AsyncGenerator<Chunk> {
    this.recallSnapshots(from);
    const ranges = saved as KafkaRange[];
    const { topic } = this.config;
    const state = await this.topic.describe();
    checkSameTopic(topic, ranges[0].topicId, state);
    const readers = new Map<number, PartitionReader>();
    for (const [partition, first] of ranges.flatMap(({ spans }) => spans)) {
      if (!readers.has(partition))
        readers.set(partition, Object.assign(new PartitionReader(partition, first), { limit: first }));
    }
    const reader = new TopicReader(
      this.topic,
      { source: this.stream.id, topic, topicId: state.id, isReplayable: true },
      state,
      [...readers.values()],
    );
    reader.onDamage = (damaged) => {
      if (!skipsDamage) throw describeDamage(topic, damaged, "available");
      damaged.skipDamage();
    };
    for (const { spans, lackedIds } of ranges) {
      for (const [partition, first, end] of spans) readers.get(partition)?.confine(first, end);
      for await (const chunk of this.dealt(this.decoded(reader.chunks(), lackedIds))) if (chunk.count > 0) yield chunk;
    }
  }

  async *salvage(saved: unknown[], from: unknown, to: unknown): AsyncGenerator<Chunk> {
    const { topicId, offsets: ends } = await this.seek(to, { to: "available" });
    const starts = await this.topic.offsetsAt(Edge.Start);
    const left = (spans: KafkaRange["spans"]) =>
      spans
        .map(([partition, first, end]) => [
          partition,
          Math.max(first, starts[partition]),
          Math.min(end, ends[partition]),
        ])
        .filter(([, first, end]) => first < end);
    const ranges = (saved as KafkaRange[]).map((range) => ({ ...range, topicId, spans: left(range.spans) }));
    yield* this.replay(ranges, from, true);
  }

  async acknowledge(position: unknown): Promise<void> {
    const offsets = this.deal ? await this.options.commonOffsets?.(this.stream.id) : this.own(position)?.offsets;
    if (offsets) this.mirror.show(offsets);
  }

  knownLag(position: unknown): number | undefined {
    const [offsets, ends] = [
      this.own(position)?.offsets,
      this.reader?.partitions.map(({ end, position }) => (Number.isFinite(end) ? end : position)),
    ];
    return offsets && ends && this.distance(offsets, ends);
  }

  async lag(position: unknown): Promise<number> {
    return this.distance(await this.offsetsFrom(position), await this.topic.offsetsAt(Edge.End));
  }

  async seek(from: unknown, target: SeekTarget): Promise<KafkaPosition> {
    const { topic } = this.config;
    const { id } = await this.topic.describe();
    const [starts, ends] = [await this.topic.offsetsAt(Edge.Start), await this.topic.offsetsAt(Edge.End)];
    const saved = this.own(from);
    const kept = saved?.topicId === id ? saved : undefined;
    const at = async (offsets: number[]) => {
      const epochs = epochsFor(offsets, kept, await this.topic.describe());
      // The table's rows outlast their topic.
      return { ...kept, topic, topicId: id, offsets, epochs, peaks: saved?.peaks };
    };
    if (target.to === "earliest") return at(starts);
    if (target.to === "latest") return at(ends);
    if (target.to === "time") return at(await this.topic.offsetsAt(target.timeMs));
    const offsets = saved && saved.topicId !== id ? starts : (saved?.offsets ?? (await this.firstOffsets(starts)));
    const current = starts.map((start, partition) => offsets[partition] ?? start);
    if (target.to !== "offsets") {
      const places = current.map((offset, partition) => ({ partition, offset, epoch: kept?.epochs?.[partition] }));
      for (const { partition, fork } of await findForks(this.topic, places)) current[partition] = fork;
      return at(current.map((offset, partition) => Math.max(starts[partition], Math.min(offset, ends[partition]))));
    }
    for (const [partition, offset] of Object.entries(target.offsets).map((entry) => entry.map(Number))) {
      if (partition >= starts.length) throw new ConfigError(`The topic ${topic} has no partition ${partition}.`);
      if (offset < starts[partition] || offset > ends[partition])
        throw new ConfigError(
          `Partition ${partition} of ${topic} has the offsets ${starts[partition]} to ${ends[partition]}.`,
        );
      current[partition] = offset;
    }
    return at(current);
  }

  async check(position: unknown): Promise<Remark[]> {
    const { state } = await this.readersAt(position);
    await this.topic.tryFetch(state);
    const message = `the topic ${this.config.topic} has ${state.leaders.length} partitions, and ${await this.lag(position)} offsets to read`;
    return [
      { level: "ok", message },
      ...(await this.mirror.check()),
      ...((await this.decoder?.check(this.config.topic)) ?? []),
    ];
  }

  mayBeCompacted(): Promise<boolean> {
    return this.topic.mayBeCompacted();
  }

  async close(): Promise<void> {
    this.topic.close();
    this.decoder?.close();
    await this.mirror.close();
  }
}
