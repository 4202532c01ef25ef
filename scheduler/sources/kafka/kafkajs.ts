// kafkajs's consumer makes several objects for each message and resets lost offsets unasked, so only its connections,
// authentication and simple requests are used.
import type { Socket } from "node:net";
import type { AuthenticationProviderArgs, Broker, Cluster, ISocketFactory, KafkaJSProtocolError } from "kafkajs";
import type { KafkaConfig } from "../../../spec/kafka.ts";
import type { Sasl } from "../../../spec/kafka-security.ts";
import { ConfigError } from "../../../spec/parse.ts";
import {
  createErrorFromCode,
  createLogger,
  Encoder,
  KafkaCluster,
  LEVELS,
  lookup,
  requests,
} from "./kafkajs-insides.ts";
import {
  Api,
  decodeEpochEnds,
  decodeFetch,
  decodeMetadata,
  type EpochEnd,
  epochEndsRequest,
  type Fetched,
  FIRST_EPOCH_ENDS_FOR_CONSUMERS,
  FIRST_METADATA_WITH_IDS,
  metadataRequest,
  type PartitionEpoch,
  type TopicState,
} from "./protocol.ts";
import { type Exchange, RefusedError } from "./security/exchange.ts";
import { signInWithKerberos } from "./security/kerberos.ts";
import { signInWithToken } from "./security/oauth.ts";
import { type Address, openSocket, tlsOptionsOf } from "./security/socket.ts";

const READ_COMMITTED = 1;
const TOPIC_RESOURCE = 2;
const GROUP_COORDINATOR = 0;
const NO_SUCH_PARTITION = 2 ** 31 - 1;
const CONNECT_TIMEOUT_MS = 10_000;

interface OpenBroker extends Broker {
  versions: Record<number, { minVersion: number; maxVersion: number }>;
  connectionPool: {
    send<Result>(exchange: {
      request: object;
      response: { decode(bytes: Buffer): Result; parse(result: Result): Result };
    }): Promise<Result>;
  };
  findGroupCoordinator(request: object): Promise<{ coordinator: { nodeId: number } }>;
  listOffsets(request: object): Promise<{ responses: { partitions: { partition: number; offset: string }[] }[] }>;
  describeConfigs(
    request: object,
  ): Promise<{ resources: { configEntries: { configName: string; configValue: string }[] }[] }>;
}

export type Offsets = Record<number, number>;

export interface FetchRequest {
  partitions: { partition: number; fetchOffset: number; maxBytes: number }[];
  maxBytes: number;
  maxWaitTime: number;
}

export const protocolErrorType = (error: unknown) => (error as KafkaJSProtocolError | undefined)?.type;

/** Where a connection or a sign-in failed. */
export function failedBroker(error: unknown): Address | undefined {
  const [, host, port] = /^(.+):(\d+)$/.exec(Object(error).broker ?? "") ?? [];
  return host ? { host, port: Number(port) } : undefined;
}

function exchangeOver({ saslAuthenticate }: AuthenticationProviderArgs): Exchange {
  const response = { decode: async (bytes: Buffer) => bytes, parse: async (bytes: Buffer) => bytes.subarray(4) };
  return async (message) => {
    const request = { encode: () => new Encoder().writeBytes(message).buffer };
    try {
      return (await saslAuthenticate({ request, response } as never)) as Buffer;
    } catch (error) {
      const isRefused = protocolErrorType(error) === "SASL_AUTHENTICATION_FAILED";
      throw isRefused ? new RefusedError((error as Error).message) : error;
    }
  };
}

/** Always a new object, since kafkajs writes to it. */
function saslOptionsOf(sasl: Sasl) {
  if (sasl.mechanism !== "oauthbearer" && sasl.mechanism !== "gssapi") return { ...sasl };
  const authenticationProvider = (broker: AuthenticationProviderArgs) => ({
    authenticate: () =>
      sasl.mechanism === "gssapi"
        ? signInWithKerberos(sasl, broker.host, exchangeOver(broker))
        : signInWithToken(sasl, exchangeOver(broker)),
  });
  return { mechanism: sasl.mechanism, authenticationProvider };
}

const speaks = ({ versions }: OpenBroker, api: Api, version: number) =>
  versions[api]?.minVersion <= version && version <= versions[api].maxVersion;

const asOffsets = (partitions: { partition: number; offset: string }[]): Offsets =>
  Object.fromEntries(partitions.map(({ partition, offset }) => [partition, Number(offset)]));

/** Connections to one topic's cluster. Each method makes one attempt; after a failure, destroy it and make another. */
export class KafkaConnection {
  private readonly cluster: Cluster & { brokerPool: { findConnectedBroker(): Promise<OpenBroker> } };
  private readonly sockets = new Set<Socket>();
  private readonly topic: string;
  private isDestroyed = false;

  constructor({ brokers, topic, sasl, tls }: KafkaConfig) {
    this.topic = topic;
    const tlsOptions = tlsOptionsOf(tls);
    const socketFactory: ISocketFactory = ({ host, port, onConnect }) => {
      if (this.isDestroyed) throw new Error("The connection is closed.");
      const socket = openSocket({ host, port }, tlsOptions, onConnect);
      this.sockets.add(socket);
      // A frozen broker still accepts connections, and the next in the list is tried only once this one has failed.
      const timer = setTimeout(() => {
        if (socket.bytesRead === 0) socket.destroy(new Error(`no answer in ${CONNECT_TIMEOUT_MS / 1000} s`));
      }, CONNECT_TIMEOUT_MS).unref();
      return socket.on("close", () => {
        clearTimeout(timer);
        this.sockets.delete(socket);
      });
    };
    this.cluster = new KafkaCluster({
      brokers,
      sasl: sasl && saslOptionsOf(sasl),
      socketFactory,
      clientId: "weir",
      logger: createLogger({ level: LEVELS.NOTHING, logCreator: () => () => {} }),
      connectionTimeout: CONNECT_TIMEOUT_MS,
      // It would poll ten times a second. The caller keeps the time.
      enforceRequestTimeout: false,
      allowAutoTopicCreation: false,
      metadataMaxAge: 60_000,
      // Enough to try each of the brokers named.
      retry: { retries: brokers.length - 1, initialRetryTime: 10, multiplier: 1 },
    });
  }

  async open(): Promise<this> {
    await this.cluster.connect();
    if (this.topic) await this.cluster.addTargetTopic(this.topic);
    return this;
  }

  private async broker(nodeId: number): Promise<OpenBroker> {
    if (nodeId < 0) throw createErrorFromCode(5);
    return (await this.cluster.findBroker({ nodeId: String(nodeId) })) as OpenBroker;
  }

  /** That of kafkajs hides why it found none, as when the user may not use the group. */
  private async coordinator(groupId: string): Promise<OpenBroker> {
    const broker = await this.cluster.brokerPool.findConnectedBroker();
    const { coordinator } = await broker.findGroupCoordinator({ groupId, coordinatorType: GROUP_COORDINATOR });
    return this.broker(coordinator.nodeId);
  }

  async listTopics(): Promise<{ name: string; partitions: number }[]> {
    const { topicMetadata } = await (await this.cluster.brokerPool.findConnectedBroker()).metadata([]);
    return topicMetadata
      .map(({ topic, partitionMetadata }) => ({ name: topic, partitions: partitionMetadata.length }))
      .filter(({ name }) => !name.startsWith("__"))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  async describe(): Promise<TopicState> {
    const broker = await this.cluster.brokerPool.findConnectedBroker();
    if (speaks(broker, Api.Metadata, FIRST_METADATA_WITH_IDS)) {
      return broker.connectionPool.send({
        request: metadataRequest(this.topic),
        response: { decode: decodeMetadata, parse: (state) => state },
      });
    }
    const [{ partitionMetadata }] = (await broker.metadata([this.topic])).topicMetadata;
    return {
      id: undefined,
      epochs: [],
      leaders: partitionMetadata.toSorted((a, b) => a.partitionId - b.partitionId).map(({ leader }) => leader),
    };
  }

  async fetch(leader: number, { partitions, ...limits }: FetchRequest): Promise<Fetched[]> {
    const broker = await this.broker(leader);
    const topics = [{ topic: this.topic, partitions }];
    const { request } = lookup(broker.versions)(Api.Fetch, requests.Fetch)({
      ...limits,
      minBytes: 1,
      isolationLevel: READ_COMMITTED,
      topics,
    });
    if (request.apiVersion < 4) throw new Error("The brokers are older than Kafka 0.11.");
    const decode = (bytes: Buffer) => decodeFetch(bytes, request.apiVersion);
    try {
      return (await broker.connectionPool.send({ request, response: { decode, parse: (reply) => reply } })).partitions;
    } catch (error) {
      if (protocolErrorType(error) !== "TOPIC_AUTHORIZATION_FAILED") throw error;
      throw new ConfigError(`This user may not read the topic ${this.topic}. Grant Read on it.`);
    }
  }

  /** The first offset at or after a time, or -1. Kafka reads the time -2 as the log's start, and -1 as its end. */
  async offsetsAt(leader: number, partitions: number[], timestamp: number): Promise<Offsets> {
    const topics = [{ topic: this.topic, partitions: partitions.map((partition) => ({ partition, timestamp })) }];
    const { responses } = await (await this.broker(leader)).listOffsets({ isolationLevel: READ_COMMITTED, topics });
    return asOffsets(responses[0].partitions);
  }

  /** Empty before Kafka 2.3. */
  async epochEnds(leader: number, asked: PartitionEpoch[]): Promise<EpochEnd[]> {
    const broker = await this.broker(leader);
    if (!speaks(broker, Api.OffsetForLeaderEpoch, FIRST_EPOCH_ENDS_FOR_CONSUMERS)) return [];
    return broker.connectionPool.send({
      request: epochEndsRequest(this.topic, asked),
      response: { decode: decodeEpochEnds, parse: (ends) => ends },
    });
  }

  /** -1 where the group has none. */
  async groupOffsets(groupId: string, partitions: number[]): Promise<Offsets> {
    const coordinator = await this.coordinator(groupId);
    const { responses } = await coordinator.offsetFetch({
      groupId,
      topics: [{ topic: this.topic, partitions: partitions.map((partition) => ({ partition, offset: "" })) }],
    });
    return asOffsets(responses[0].partitions);
  }

  async commitOffsets(groupId: string, offsets: Readonly<Offsets>): Promise<void> {
    const coordinator = await this.coordinator(groupId);
    const partitions = Object.entries(offsets).map(([partition, offset]) => ({
      partition: Number(partition),
      offset: String(offset),
    }));
    await coordinator.offsetCommit({
      groupId,
      groupGenerationId: -1,
      memberId: "",
      topics: [{ topic: this.topic, partitions }],
    });
  }

  /** Commits nothing: a broker checks the right to the group before it finds that the partition does not exist. */
  isDeniedGroup(groupId: string): Promise<boolean> {
    return this.commitOffsets(groupId, { [NO_SUCH_PARTITION]: 0 }).then(
      () => false,
      (error) => protocolErrorType(error) === "GROUP_AUTHORIZATION_FAILED",
    );
  }

  /** Absent if the brokers do not tell. */
  async cleanupPolicy(): Promise<string | undefined> {
    const broker = await this.cluster.brokerPool.findConnectedBroker();
    if (!broker.versions[Api.DescribeConfigs]) return undefined;
    const { resources } = await broker.describeConfigs({
      resources: [{ type: TOPIC_RESOURCE, name: this.topic, configNames: ["cleanup.policy"] }],
    });
    return resources[0].configEntries.find(({ configName }) => configName === "cleanup.policy")?.configValue;
  }

  /** Fails every request that waits. */
  destroy(reason = "The connection is closed."): void {
    this.isDestroyed = true;
    for (const socket of this.sockets) socket.destroy(new Error(reason));
  }
}
