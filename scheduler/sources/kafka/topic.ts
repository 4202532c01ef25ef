import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, OutageError } from "../../../connector/engine/clickhouse/errors.ts";
import type { KafkaConfig } from "../../../spec/kafka.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { type FetchRequest, KafkaConnection, protocolErrorType } from "./kafkajs.ts";
import type { EpochEnd, Fetched, PartitionEpoch, TopicState } from "./protocol.ts";
import { diagnose } from "./security/diagnose.ts";

const REQUEST_TIMEOUT_MS = 30_000;
const RETRY_MS = 200;
export const enum Edge {
  Start = -2,
  End = -1,
}

/** kafkajs wraps a failure once for each layer that gave up. */
const rootOf = (error: unknown): unknown => (error instanceof Error && error.cause ? rootOf(error.cause) : error);

/** Each leader, with what is asked of its partitions. */
function byLeader<Asked extends { partition: number }>(leaders: number[], asked: Asked[]): [number, Asked[]][] {
  const all = [...new Set(leaders)].map((leader): [number, Asked[]] => [
    leader,
    asked.filter(({ partition }) => leaders[partition] === leader),
  ]);
  return all.filter(([, own]) => own.length > 0);
}

/** One topic. Requests are repeated through a change of leader or a short outage. */
export class Topic {
  private connection: KafkaConnection | undefined;
  private opening: Promise<KafkaConnection> | undefined;
  private readonly closing = new AbortController();
  private wasSeen = false;

  constructor(
    private readonly config: KafkaConfig,
    private readonly graceMs: number,
    private readonly onRetry?: () => void,
  ) {}

  private async attempt<Result>(action: (connection: KafkaConnection) => Promise<Result>): Promise<Result> {
    this.closing.signal.throwIfAborted();
    this.connection ??= new KafkaConnection(this.config);
    this.opening ??= this.connection.open();
    const { connection, opening } = this;
    const timer = setTimeout(
      () => connection.destroy(`no answer in ${REQUEST_TIMEOUT_MS / 1000} s`),
      REQUEST_TIMEOUT_MS,
    );
    try {
      return await action(await opening);
    } catch (error) {
      connection.destroy();
      if (this.connection === connection) this.connection = this.opening = undefined;
      throw rootOf(error);
    } finally {
      clearTimeout(timer);
    }
  }

  async request<Result>(action: (connection: KafkaConnection) => Promise<Result>): Promise<Result> {
    for (
      const deadline = Date.now() + this.graceMs;
      ;
      await sleep(RETRY_MS, undefined, { signal: this.closing.signal })
    ) {
      try {
        const result = await this.attempt(action);
        this.wasSeen = true;
        return result;
      } catch (error) {
        const { brokers, topic } = this.config;
        if (error instanceof ConfigError) throw error;
        const advice = await diagnose(error, this.config, { hasWorked: this.wasSeen, signal: this.closing.signal });
        if (advice) throw new ConfigError(advice);
        const isLast = Date.now() >= deadline;
        // A broker that has just started may not know its topics yet.
        if (protocolErrorType(error) === "UNKNOWN_TOPIC_OR_PARTITION" && (isLast || !this.wasSeen))
          throw new ConfigError(`Kafka at ${brokers.join(", ")} has no topic ${topic}.`);
        if (isLast && error instanceof OutageError) throw error;
        if (isLast)
          throw new OutageError(
            `Kafka at ${brokers.join(", ")} does not answer: ${messageOf(error)}. Check that it runs, and \`brokers\`, \`tls\` and \`sasl\`.`,
          );
        this.onRetry?.();
      }
    }
  }

  describe(): Promise<TopicState> {
    return this.request((connection) => connection.describe());
  }

  /** By partition: the offset at an edge of the log, or the first at or after a time. */
  offsetsAt(at: Edge | number): Promise<number[]> {
    return this.request(async (connection) => {
      const { leaders } = await connection.describe();
      const ask = async (timestamp: number) => {
        const ledBy = (leader: number) => [...leaders.keys()].filter((partition) => leaders[partition] === leader);
        const answers = await Promise.all(
          [...new Set(leaders)].map((leader) => connection.offsetsAt(leader, ledBy(leader), timestamp)),
        );
        return Object.values<number>(Object.assign({}, ...answers));
      };
      // The end is asked first, so that a record that comes in between is not passed over.
      const ends = at >= 0 ? await ask(Edge.End) : [];
      return (await ask(at)).map((offset, partition) => (offset < 0 ? ends[partition] : offset));
    });
  }

  /** Asks every leader at once. The state is from after the fetch, so its id tells which topic the records are from. */
  fetch(known: TopicState, request: FetchRequest): Promise<{ fetched: Fetched[]; state: TopicState }> {
    let isFirstTry = true;
    return this.request(async (connection) => {
      const needsLeaders = !isFirstTry;
      isFirstTry = false;
      const { leaders } = needsLeaders ? await connection.describe() : known;
      const asked = byLeader(leaders, request.partitions);
      const fetched = await Promise.all(
        asked.map(([leader, partitions]) =>
          connection.fetch(leader, {
            ...request,
            maxBytes: Math.ceil(request.maxBytes / asked.length),
            partitions,
          }),
        ),
      );
      return { fetched: fetched.flat(), state: await connection.describe() };
    });
  }

  epochEnds(asked: PartitionEpoch[]): Promise<EpochEnd[]> {
    return this.request(async (connection) => {
      const { leaders } = await connection.describe();
      return (await Promise.all(byLeader(leaders, asked).map((part) => connection.epochEnds(...part)))).flat();
    });
  }

  /** Fails unless the user may read, which nothing but a fetch shows. */
  async tryFetch(state: TopicState): Promise<void> {
    const [fetchOffset] = await this.offsetsAt(Edge.End);
    await this.fetch(state, { partitions: [{ partition: 0, fetchOffset, maxBytes: 1 }], maxBytes: 1, maxWaitTime: 0 });
  }

  /** Where the user may not ask, or is not told, it may be. */
  mayBeCompacted(): Promise<boolean> {
    return this.request((connection) =>
      connection.cleanupPolicy().then(
        (policy) => policy?.includes("compact") ?? true,
        (error) => (protocolErrorType(error)?.endsWith("AUTHORIZATION_FAILED") ? true : Promise.reject(error)),
      ),
    );
  }

  close(): void {
    this.closing.abort();
    this.connection?.destroy();
  }
}

/** The topics that the user may see, but for Kafka's own. */
export function listTopics(config: KafkaConfig): Promise<{ name: string; partitions: number }[]> {
  const cluster = new Topic({ ...config, topic: "" }, 0);
  return cluster.request((connection) => connection.listTopics()).finally(() => cluster.close());
}
