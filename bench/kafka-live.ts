// How `scheduler serve` behaves over time: its delay at a steady rate, its cost at rest, and its memory when held up.
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
// It stops the idle timer of kafkajs, here too.
import "../scheduler/sources/kafka/kafkajs.ts";
import { cpuSecondsOf, residentMegabytesOf } from "./measure.ts";
import { whole } from "./report.ts";
import { recordMaker, type Shape } from "./shapes.ts";
import { type Stand, startScheduler } from "./stand.ts";

const RATE = 10_000;
const LIVE_SECONDS = 20;
const TICK_MS = 10;
const PARTITIONS = 4;
const IDLE_SECONDS = 20;
const SLOW_INSERT_MS = 1500;

async function stop(scheduler: ReturnType<typeof startScheduler>, stand: Stand): Promise<void> {
  await scheduler.stop();
  await stand.command("DROP DATABASE IF EXISTS bench SYNC");
}

/** A record's delay runs from when it is handed to the producer until a query counts it. */
export async function measureLive(
  stand: Stand,
  shape: Shape,
  source: { kafka: { brokers: string[]; topic: string } },
): Promise<void> {
  const { brokers, topic } = source.kafka;
  const producer = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING }).producer({
    createPartitioner: kafkajs.Partitioners.DefaultPartitioner,
  });
  await producer.connect();
  const recordAt = recordMaker(shape, 1);
  const sentAtMs: number[] = [];
  function send(count: number) {
    const messages = Array.from({ length: count }, () => {
      const id = sentAtMs.push(performance.now()) - 1;
      return { partition: id % PARTITIONS, value: JSON.stringify({ ...recordAt(id), id }) };
    });
    return producer.send({ topic, messages });
  }
  const landed = () =>
    stand
      .rows(`SELECT id % ${PARTITIONS} AS part, count() FROM bench.events GROUP BY part ORDER BY part`)
      .catch(() => []);
  await send(PARTITIONS);
  // With the embedded store, the slower of the two.
  const serve = startScheduler(["serve", "--port", "0", await stand.pipeline(source)], {
    DATABASE_URL: "",
    WEIR_DATA_DIR: join(stand.directory, "live"),
  });
  while ((await landed()).length < PARTITIONS) await sleep(100);

  const total = RATE * LIVE_SECONDS;
  const sending = (async () => {
    for (const startMs = performance.now(); sentAtMs.length < total; await sleep(TICK_MS)) {
      const due = Math.min(total, Math.floor(((performance.now() - startMs) * RATE) / 1000)) - sentAtMs.length;
      if (due > 0) await send(due);
    }
  })();
  const delaysMs: number[] = [];
  for (const seen = Array(PARTITIONS).fill(1); delaysMs.length < total - PARTITIONS; await sleep(25)) {
    for (const [partition, count] of await landed()) {
      for (; seen[partition] < count; seen[partition]++)
        delaysMs.push(performance.now() - sentAtMs[seen[partition] * PARTITIONS + partition]);
    }
  }
  await sending;
  await producer.disconnect();
  delaysMs.sort((a, b) => a - b);
  const [half, most, all] = [0.5, 0.99, 1].map((share) => whole(delaysMs[Math.ceil(delaysMs.length * share) - 1]));
  console.log(
    `\nAt ${whole(RATE)} a second, with max_delay at 1 s: half can be queried in ${half} ms, 99% in ${most} ms, and all in ${all} ms`,
  );

  await sleep(5000);
  const cpuBefore = cpuSecondsOf(serve.child.pid);
  await sleep(IDLE_SECONDS * 1000);
  console.log(`Idle: ${(((cpuSecondsOf(serve.child.pid) - cpuBefore) / IDLE_SECONDS) * 100).toFixed(1)}% of a core`);
  await stop(serve, stand);
}

/** Reads a backlog through a proxy that holds each insert up. */
export async function measureSlowServer(stand: Stand, source: object): Promise<void> {
  const { connection } = stand.clickhouse;
  const proxy = createServer(async (incoming, outgoing) => {
    if (incoming.url?.includes("query=INSERT")) await sleep(SLOW_INSERT_MS);
    const { url: path, method, headers } = incoming;
    const onward = request({ host: connection.host, port: connection.port, path, method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
    );
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  });
  await once(proxy.listen(0, connection.host), "listening");
  const clickhouse = { ...connection, port: String((proxy.address() as AddressInfo).port) };
  const run = startScheduler(["run", await stand.pipeline(source, { clickhouse })], stand.environment);
  const megabytes: number[] = [];
  for (await sleep(5000); megabytes.length < 6 && run.child.exitCode === null; await sleep(5000))
    megabytes.push(residentMegabytesOf(run.child.pid));
  console.log(
    `\nWith each insert held up for ${SLOW_INSERT_MS} ms, memory every 5 s: ${megabytes.filter(Number.isFinite).map(whole).join(", ")} MB`,
  );
  await stop(run, stand);
  proxy.close().closeAllConnections();
}
