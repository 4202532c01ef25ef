// The requests that kafkajs lacks, and the answers that it reads too slowly.
import { createErrorFromCode, Decoder, Encoder } from "./kafkajs-insides.ts";

export const enum Api {
  Fetch = 1,
  Metadata = 3,
  OffsetForLeaderEpoch = 23,
  DescribeConfigs = 32,
}
const OFFSET_OUT_OF_RANGE = 1;
export const FIRST_METADATA_WITH_IDS = 10;
export const FIRST_EPOCH_ENDS_FOR_CONSUMERS = 3;

export interface TopicState {
  /** Absent before Kafka 2.8. */
  id: string | undefined;
  /** The leader of each partition, by number. */
  leaders: number[];
  /** The epoch of each leader. Empty before Kafka 2.8. */
  epochs: number[];
}

export interface PartitionEpoch {
  partition: number;
  epoch: number;
}

/** The log's last epoch up to the one asked for, and the offset after it. Both are -1 if all of its epochs are lower. */
export type EpochEnd = PartitionEpoch & { end: number };

export interface Fetched {
  partition: number;
  isOutOfRange: boolean;
  /** Where the committed records end. */
  end: number;
  aborted: { producer: bigint; firstOffset: number }[];
  /** Record batches as the broker stores them. The last may be cut short. */
  bytes: Buffer;
}

function throwIfFailed(code: number): void {
  if (code !== 0) throw createErrorFromCode(code);
}

/** Reads a response of version 4 to 11, and leaves the records as they are. */
export function decodeFetch(bytes: Buffer, version: number) {
  const reply = new Decoder(bytes);
  const readInt64 = () => {
    reply.forward(8);
    return bytes.readBigInt64BE(reply.offset - 8);
  };
  const throttleMs = reply.readInt32();
  if (version >= 7) {
    throwIfFailed(reply.readInt16());
    reply.readInt32();
  }
  const readPartition = (): Fetched => {
    const partition = reply.readInt32();
    const code = reply.readInt16();
    if (code !== OFFSET_OUT_OF_RANGE) throwIfFailed(code);
    const [highWatermark, lastStable] = [readInt64(), readInt64()];
    // A broker without transactions may leave the second unknown.
    const end = Number(lastStable < 0 ? highWatermark : lastStable);
    if (version >= 5) reply.forward(8);
    const aborted = reply.readArray(() => ({ producer: readInt64(), firstOffset: Number(readInt64()) }));
    if (version >= 11) reply.forward(4);
    return { partition, isOutOfRange: code !== 0, end, aborted, bytes: reply.readBytes() ?? Buffer.alloc(0) };
  };
  const topics: Fetched[][] = reply.readArray(() => {
    reply.readString();
    return reply.readArray(readPartition);
  });
  return { partitions: topics.flat(), clientSideThrottleTime: version >= 8 ? throttleMs : 0 };
}

/** Metadata version 10, which kafkajs lacks, is the first with topic ids. */
export function metadataRequest(topic: string) {
  const noTags = 0;
  const body = new Encoder()
    .writeInt8(noTags)
    .writeUVarInt(2)
    .writeBuffer(Buffer.alloc(16))
    .writeUVarIntString(topic)
    .writeInt8(noTags);
  // No topic is made, and no list of rights is wanted.
  body.writeBuffer(Buffer.alloc(3)).writeInt8(noTags);
  return { apiKey: Api.Metadata, apiVersion: FIRST_METADATA_WITH_IDS, apiName: "Metadata", encode: async () => body };
}

export function decodeMetadata(bytes: Buffer): TopicState {
  const reply = new Decoder(bytes);
  const readList = <Item>(read: () => Item) => Array.from({ length: reply.readUVarInt() - 1 }, read);
  const skipText = () => reply.forward(Math.max(0, reply.readUVarInt() - 1));
  const skipTags = () => {
    for (let count = reply.readUVarInt(); count > 0; count--) {
      reply.readUVarInt();
      reply.forward(reply.readUVarInt());
    }
  };
  skipTags();
  reply.readInt32();
  readList(() => [reply.readInt32(), skipText(), reply.readInt32(), skipText(), skipTags()]);
  skipText();
  reply.readInt32();
  reply.readUVarInt();
  throwIfFailed(reply.readInt16());
  skipText();
  const id = reply.readBytes(16);
  reply.readInt8();
  const leaders: number[] = [];
  const epochs: number[] = [];
  readList(() => {
    const [, partition] = [reply.readInt16(), reply.readInt32()];
    leaders[partition] = reply.readInt32();
    epochs[partition] = reply.readInt32();
    for (const _list of ["replicas", "in sync", "offline"]) readList(() => reply.readInt32());
    skipTags();
  });
  return { id: id.some(Boolean) ? id.toString("base64url") : undefined, leaders, epochs };
}

/** kafkajs lacks this request too. */
export function epochEndsRequest(topic: string, asked: PartitionEpoch[]) {
  const [consumer, anyLeader] = [-1, -1];
  const body = new Encoder().writeInt32(consumer).writeInt32(1).writeString(topic).writeInt32(asked.length);
  for (const { partition, epoch } of asked) body.writeInt32(partition).writeInt32(anyLeader).writeInt32(epoch);
  const [apiKey, apiVersion] = [Api.OffsetForLeaderEpoch, FIRST_EPOCH_ENDS_FOR_CONSUMERS];
  return { apiKey, apiVersion, apiName: "OffsetForLeaderEpoch", encode: async () => body };
}

export function decodeEpochEnds(bytes: Buffer): EpochEnd[] {
  const reply = new Decoder(bytes);
  // The throttle's time, and the number of topics.
  reply.forward(8);
  reply.readString();
  return reply.readArray(() => {
    throwIfFailed(reply.readInt16());
    return { partition: reply.readInt32(), epoch: reply.readInt32(), end: Number(reply.readInt64()) };
  });
}
