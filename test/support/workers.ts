import { expect, onTestFailed } from "vitest";
import { until } from "./connector.ts";
import { range } from "./messages.ts";
import { kafkaPipeline } from "./scheduler.ts";

/** Several `serve` on one store, started at once, and what they say of it. */
export async function startWorkers(pipeline, count) {
  const workers = await Promise.all(range(count).map(() => pipeline.serve()));
  onTestFailed(() => console.log(workers.map(({ stderr }) => stderr.slice(-6000)).join("\n")));
  const get = async (path) => {
    const { url } = workers.findLast(({ code, isFrozen }) => code === undefined && !isFrozen);
    return (await fetch(`${url}/api/v1/pipelines${path}`)).json();
  };
  const pidsOf = ({ workers }) => workers.map((worker) => worker && Number(worker.split(":").at(-1)));
  const status = () => get("/events");
  return {
    workers,
    status,
    /** For each replica of each pipeline, the process that runs it. */
    pids: async () => (await get("")).items.flatMap(pidsOf),
    hasCounts: (counts) => until(async () => expect((await status()).counts).toMatchObject(counts)),
    hasDeal: (by) => until(async () => expect((await status()).deals).toMatchObject([{ by }])),
    /** Waits until that many replicas run, each on a worker of its own as far as there are any. */
    hasReplicas: (replicas) =>
      until(async () => {
        const pids = pidsOf(await status());
        expect(pids.filter(Boolean)).toHaveLength(replicas);
        expect(pids).toHaveLength(replicas);
        expect(new Set(pids).size).toBe(Math.min(replicas, workers.filter(({ code }) => code === undefined).length));
      }),
  };
}

/** With one worker, and a partition for each replica. */
export async function replicatedPipeline(context, replicas, base = {}) {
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
