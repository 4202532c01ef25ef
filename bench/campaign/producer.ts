import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import pRetry from "p-retry";
// It stops the idle timer of kafkajs, here too.
import "../../scheduler/sources/kafka/kafkajs.ts";
import { type History, type Message, PARTITIONS, TOPICS, type Topic } from "./events.ts";

const ROUND_MS = 200;
const THROUGH_A_RESTART = { retries: 300, minTimeout: 300, factor: 1 };

/** Sends a history to Kafka, each message exactly once, also while the broker restarts. */
export class Producer {
  private readonly kafka: kafkajs.Kafka;
  private clients: { admin: kafkajs.Admin; sender: kafkajs.Producer } | undefined;
  private readonly ends = Object.fromEntries(TOPICS.map((topic) => [topic, Array(PARTITIONS).fill(0)]));

  constructor(
    broker: string,
    private readonly history: History,
  ) {
    this.kafka = new kafkajs.Kafka({
      brokers: [broker],
      logLevel: kafkajs.logLevel.NOTHING,
      connectionTimeout: 10_000,
      retry: { retries: 0 },
    });
  }

  private retrying(action: (clients: NonNullable<Producer["clients"]>, attempt: number) => Promise<unknown>) {
    const { kafka } = this;
    const attempt = async (number: number) => {
      if (!this.clients) {
        const sender = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
        this.clients = { admin: kafka.admin(), sender };
        for (const client of Object.values(this.clients)) await client.connect();
      }
      await action(this.clients, number);
    };
    return pRetry(attempt, { ...THROUGH_A_RESTART, onFailedAttempt: () => this.close() });
  }

  async createTopics(): Promise<void> {
    const topics = TOPICS.map((topic) => ({ topic, numPartitions: PARTITIONS }));
    await this.retrying(({ admin }) => admin.createTopics({ topics }));
  }

  /** After a failure, the partitions' ends tell which have their part. */
  private async send(topic: Topic, all: Message[]): Promise<void> {
    const ends = this.ends[topic];
    await this.retrying(async ({ admin, sender }, attempt) => {
      const found = attempt > 1 ? await admin.fetchTopicOffsets(topic) : [];
      const served = found.filter(({ partition, high }) => Number(high) > ends[partition]);
      const messages = all.filter((message) => !served.some(({ partition }) => partition === message.partition));
      if (messages.length > 0) await sender.send({ topic, messages });
    });
    for (const { partition } of all) ends[partition]++;
  }

  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      const messages = this.history.next();
      const pace = sleep(ROUND_MS);
      for (const topic of TOPICS) await this.send(topic, messages[topic]);
      await pace;
    }
  }

  async close(): Promise<void> {
    const clients = Object.values(this.clients ?? {});
    this.clients = undefined;
    await Promise.allSettled(clients.map((client) => client.disconnect()));
  }
}
