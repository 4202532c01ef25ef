// `node dist/examples/generate.js [--broker HOST:PORT]`: sends the sample events to Kafka.
import { parseArgs } from "node:util";
import kafkajs from "kafkajs";
import { sampleEvents } from "./sample-events.ts";

const MESSAGES_PER_REQUEST = 1000;

const { broker } = parseArgs({ options: { broker: { type: "string", default: "localhost:9092" } } }).values;
const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING, connectionTimeout: 10_000 });
// A topic is made on first use, and has no leader for a moment.
const producer = kafka.producer({
  createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  retry: { retries: 20, initialRetryTime: 100, maxRetryTime: 500 },
});

await producer.connect().catch(() => {
  console.error(`No Kafka broker answers at ${broker}. Start one with: npm run kafka`);
  process.exit(1);
});
for (const [topic, events] of Object.entries(sampleEvents(Date.now()))) {
  const messages = events.map((event) => ({ value: JSON.stringify(event) }));
  for (let first = 0; first < messages.length; first += MESSAGES_PER_REQUEST)
    await producer.send({ topic, messages: messages.slice(first, first + MESSAGES_PER_REQUEST) });
  console.log(`${topic}: ${events.length} events, ${events.length - new Set<object>(events).size} of them repeats`);
}
await producer.disconnect();
