import { randomBytes } from "node:crypto";
import kafkajs from "kafkajs";
import { expect, inject, onTestFinished } from "vitest";
// It stops the idle timer of kafkajs, here too.
import "../../scheduler/sources/kafka/kafkajs.ts";
import { until } from "./connector.ts";
import { needs } from "./programs.ts";

export function needsKafka(context) {
  for (const program of ["java", "mvn"]) needs(context, program, "apt-get install default-jre-headless maven");
}

/** A message's value may be bytes, text, null, or anything that JSON can hold. */
const asValue = (value) =>
  value === null || typeof value === "string" || Buffer.isBuffer(value) ? value : JSON.stringify(value);

/** A topic of the test's own. */
export async function makeTopic({ partitions = 1, config = {}, broker = inject("broker") } = {}) {
  const name = `topic_${randomBytes(6).toString("hex")}`;
  const kafka = new kafkajs.Kafka({
    brokers: [broker],
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 10_000,
    retry: { retries: 30, initialRetryTime: 50, maxRetryTime: 500 },
  });
  const admin = kafka.admin();
  async function connected(client) {
    await client.connect();
    onTestFinished(() => client.disconnect());
    return client;
  }
  const newProducer = (options) =>
    connected(
      kafka.producer({
        createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
        allowAutoTopicCreation: false,
        ...options,
      }),
    );
  const whenReady = (count) => until(async () => expect(await admin.fetchTopicOffsets(name)).toHaveLength(count));
  const configEntries = Object.entries(config).map(([key, value]) => ({ name: key, value: String(value) }));
  async function create() {
    await until(async () =>
      expect(
        await admin.createTopics({
          waitForLeaders: false,
          topics: [{ topic: name, numPartitions: partitions, configEntries }],
        }),
      ).toBe(true),
    );
    await whenReady(partitions);
  }
  await connected(admin);
  await create();
  let producer = await newProducer();
  async function sendMessages(messages, sender = producer) {
    for (let first = 0; first < messages.length; first += 2000) {
      await sender.send({
        topic: name,
        messages: messages.slice(first, first + 2000).map((message) => ({ ...message, value: asValue(message.value) })),
      });
    }
  }
  return {
    name,
    broker,
    admin,
    newProducer,
    sendMessages,
    /** Deals the values out over the partitions. */
    send: (values) => sendMessages(values.map((value, index) => ({ value, partition: index % partitions }))),
    async grow(count) {
      await admin.createPartitions({ topicPartitions: [{ topic: name, count }] });
      await whenReady(count);
      producer = await newProducer();
    },
    async recreate() {
      await admin.deleteTopics({ topics: [name] });
      await create();
      producer = await newProducer();
    },
  };
}
