import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";
import { startWorkers } from "../../support/workers.ts";

/** With one worker, and a partition for each replica. */
async function splitPipeline(context, replicas, base = {}) {
  const pipeline = await kafkaPipeline(context, {
    topic: { partitions: replicas },
    pipeline: { replicas },
    destination: { batch: { max_delay: "50ms" } },
    ...base,
  });
  const crew = await startWorkers(pipeline, 1);
  return {
    ...pipeline,
    ...crew,
    apply: (changes) => pipeline.ask("apply", pipeline.file(changes)),
    sendTo: (partition, values) => pipeline.topic.sendMessages(values.map((value) => ({ value, partition }))),
  };
}

test("the heartbeat does not deadlock with a transaction that takes the replicas in their order", async (context) => {
  const { apply, hasReplicas, store } = await splitPipeline(context, 3);
  await apply();
  await hasReplicas(3);
  const touch = (replica) => `update weir_replicas set lag = 0 where replica = ${replica};`;
  // A scan now comes to it last.
  await store(touch(1));
  await store(`do $$ begin ${touch(1)} perform pg_sleep(3); ${touch(2)} end $$`);
  expect(await store("select from weir_replicas where lease_until > now()")).toHaveLength(2);
});
