import { expect, test } from "vitest";
import { range } from "../../support/messages.ts";
import { startRelay } from "../../support/proxy.ts";
import { kafkaPipeline } from "../../support/scheduler.ts";

test("a lone worker goes on after all its connections to the store have become half-open", async (context) => {
  const pipeline = await kafkaPipeline(context);
  const url = new URL(pipeline.environment.DATABASE_URL);
  const relay = await startRelay(url.port);
  url.port = relay.port;
  pipeline.start(["serve", "--port", "0", pipeline.file()], { DATABASE_URL: url.href });
  for (const id of range(3)) {
    await pipeline.topic.send([{ id }]);
    await pipeline.hasRows(
      "toInt32(id)",
      range(id + 1).map((stored) => [stored]),
    );
    for (const link of relay.links) link.silence(600_000);
  }
});

test("a query that waits for a lock keeps its connection", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.ask("apply", pipeline.file());
  const locking = pipeline.store("begin; lock weir_versions; select pg_sleep(12); commit");
  expect(await pipeline.ask("list")).toHaveLength(1);
  await locking;
});

test("`serve` waits for a store that is away when it starts, but not for one that refuses it", async (context) => {
  const pipeline = await kafkaPipeline(context);
  const url = new URL(pipeline.environment.DATABASE_URL);
  const relay = await startRelay(url.port, () => "cut");
  url.port = relay.port;
  const serve = (DATABASE_URL) => pipeline.start(["serve", "--port", "0"], { DATABASE_URL });
  const [patient, stopped] = [serve(url.href), serve(url.href)];
  for (const worker of [patient, stopped]) await worker.logged(/cannot be opened.*tried again/);
  expect((await stopped.kill("SIGTERM")).code).toBe(0);
  relay.watch = () => undefined;
  await patient.logged(/Serving on/);
  expect((await serve(`${url.href}_missing`).exited()).code).toBe(1);
});
