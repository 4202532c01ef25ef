import { setTimeout as sleep } from "node:timers/promises";
import { OutageError } from "../../../connector/engine/clickhouse/errors.ts";
import { SourceGapError } from "../../errors.ts";
import { checkNoFork } from "./forks.ts";
import { type ChunkLabel, KafkaChunk } from "./kafka-chunk.ts";
import { FAR_FUTURE_MS, type PartitionReader } from "./partition-reader.ts";
import type { Fetched, TopicState } from "./protocol.ts";
import { Edge, type Topic } from "./topic.ts";

const ROUND_BYTES = 4 * 2 ** 20;
const PARTITION_BYTES_MIN = 2 ** 18;
/** With more partitions, each gets a copy of its bytes: one that waits its turn would pin a whole response. */
const SHARING_PARTITIONS_MAX = 8;
/** Rounds at the log's end are spaced, or each would carry a handful of records. */
const LIVE_ROUND_MS = 20;
const SPARE_ROUND_MS = 1000;
const STALL_MS = 120_000;

export function checkSameTopic(topic: string, savedId: string | undefined, { id }: TopicState): void {
  if (savedId && id && savedId !== id) {
    throw new SourceGapError(
      `The topic ${topic} was deleted and made again, so its saved offsets mean nothing, and any records that were not yet read are gone. To load the new topic: scheduler seek NAME --to earliest`,
    );
  }
}

export async function describeGap(
  topic: Topic,
  name: string,
  partition: number,
  offset: number,
): Promise<SourceGapError> {
  const start = (await topic.offsetsAt(Edge.Start))[partition];
  const loss =
    offset < start
      ? `now starts at offset ${start}: offsets ${offset} to ${start - 1} were deleted before they were read.`
      : `ends before the saved offset ${offset}: it was truncated, or the topic was made again.`;
  return new SourceGapError(
    `Partition ${partition} of ${name} ${loss} To accept that and go on: scheduler seek NAME --to available`,
  );
}

export const describeDamage = (name: string, { partition, fetchOffset, damageEnd = 0 }: PartitionReader, to: string) =>
  new SourceGapError(
    `Partition ${partition} of ${name} has a damaged record batch at the offsets ${fetchOffset} to ${damageEnd - 1}. Make a broker with a sound copy its leader, or to go on without those records: scheduler seek NAME --to ${to}`,
  );

/** Fetches in rounds from all of a topic's partitions, and merges what comes. */
export class TopicReader {
  /** Called once all before a damaged batch is given out, so that a seek past it skips nothing else. */
  onDamage = (reader: PartitionReader): void => {
    throw describeDamage(this.label.topic, reader, `${reader.partition}=${reader.damageEnd}`);
  };
  private round: ReturnType<Topic["fetch"]> | undefined;
  private roundAtMs = 0;
  private stuckSinceMs: number | undefined;

  /** With `follow` it never ends, and has that make a reader for each partition that is added. */
  constructor(
    private readonly topic: Topic,
    private readonly label: ChunkLabel,
    private state: TopicState,
    readonly partitions: PartitionReader[],
    private readonly follow?: (partition: number, start: number) => PartitionReader,
  ) {}

  /** Ends once every partition is at its limit. A chunk with no records only moves the position. */
  async *chunks(): AsyncGenerator<KafkaChunk> {
    for (let reported = ""; ; ) {
      this.round ??= this.startRound();
      let chunk = new KafkaChunk(this.label, this.partitions);
      for (; chunk.count > 0; chunk = new KafkaChunk(this.label, this.partitions)) {
        reported = this.positions();
        yield chunk;
      }
      if (reported !== this.positions() || this.label.isJoined) {
        reported = this.positions();
        yield chunk;
      }
      if (!this.follow && this.partitions.every(({ position, limit }) => position >= limit)) return;
      for (const reader of this.partitions) if (reader.isAtDamage) this.onDamage(reader);
      await this.finishRound();
    }
  }

  private positions(): string {
    return this.partitions.map(({ position }) => position).join();
  }

  private startRound(): TopicReader["round"] {
    const maxBytes = Math.max(PARTITION_BYTES_MIN, Math.floor(ROUND_BYTES / this.partitions.length));
    // The broker fills a response in order, and exceeds a limit only for the first partition that has records.
    const wanting = this.partitions
      .filter(({ fetchOffset, limit, bufferedBytes }) => fetchOffset < limit && bufferedBytes < 1.5 * maxBytes)
      .sort((a, b) => Number(a.hasHead) - Number(b.hasHead) || a.bufferedBytes - b.bufferedBytes);
    // A replica with no partitions only looks for new ones.
    const isSpare = this.follow && this.partitions.every(({ limit }) => Number.isFinite(limit));
    if (wanting.length === 0 && !isSpare) return undefined;
    const isLive = !this.partitions.some(
      (reader) => reader.isBehind || (reader.fetchOffset < reader.limit && !wanting.includes(reader)),
    );
    // A round lasts as long as its quietest leader waits.
    const maxWaitTime = !isLive ? 0 : new Set(this.state.leaders).size === 1 ? 2000 : 200;
    const partitions = wanting.map(({ partition, fetchOffset }) => ({ partition, fetchOffset, maxBytes }));
    const fetch = () => this.topic.fetch(this.state, { partitions, maxBytes: ROUND_BYTES, maxWaitTime });
    this.roundAtMs = Date.now();
    const round = isLive ? sleep(isSpare ? SPARE_ROUND_MS : LIVE_ROUND_MS).then(fetch) : fetch();
    // It is awaited later, or never.
    round.catch(() => {});
    return round;
  }

  private async finishRound(): Promise<void> {
    const { round } = this;
    this.round = undefined;
    if (!round) return;
    const startMs = Date.now();
    const { fetched, state } = await round;
    checkSameTopic(this.label.topic, this.label.topicId, state);
    this.state = state;
    const readerOf = (answer: Fetched) =>
      this.partitions.find(({ partition }) => partition === answer.partition) as PartitionReader;
    const doubtful = fetched.filter((answer) => readerOf(answer).mayHaveForked(answer));
    await checkNoFork(this.topic, this.label.topic, doubtful.map(readerOf));
    let hasMoved = false;
    for (const answer of fetched) {
      const reader = readerOf(answer);
      if (answer.isOutOfRange)
        throw await describeGap(this.topic, this.label.topic, reader.partition, reader.fetchOffset);
      const { fetchOffset } = reader;
      reader.endAtMs = this.roundAtMs;
      if (this.label.isJoined) reader.farMs = Date.now() + FAR_FUTURE_MS;
      reader.add(
        this.partitions.length > SHARING_PARTITIONS_MAX ? { ...answer, bytes: Buffer.from(answer.bytes) } : answer,
      );
      hasMoved ||= reader.fetchOffset > fetchOffset;
    }
    await this.checkStall(hasMoved, startMs);
    if (this.follow && state.leaders.length > this.partitions.length) {
      for (const start of (await this.topic.offsetsAt(Edge.Start)).slice(this.partitions.length)) {
        this.partitions.push(this.follow(this.partitions.length, start));
      }
    }
  }

  private async checkStall(hasMoved: boolean, roundStartMs: number): Promise<void> {
    const stuck = this.partitions.find((reader) => !reader.hasHead && reader.isBehind);
    if (hasMoved || !stuck) this.stuckSinceMs = undefined;
    else if (this.stuckSinceMs === undefined) this.stuckSinceMs = roundStartMs;
    else if (Date.now() - this.stuckSinceMs < STALL_MS) await sleep(LIVE_ROUND_MS);
    else
      throw new OutageError(
        `Partition ${stuck.partition} of ${this.label.topic} gives nothing at offset ${stuck.fetchOffset}, though it ends at ${stuck.end}.`,
      );
  }
}
