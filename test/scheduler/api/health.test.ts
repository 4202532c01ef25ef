import { expect, inject, test } from "vitest";
import { send } from "../../support/api.ts";
import { until } from "../../support/connector.ts";
import { startProxy } from "../../support/proxy.ts";
import { joinPipeline, kafkaPipeline } from "../../support/scheduler.ts";

test("an outage shows in the metrics and the health check, and clears", async (context) => {
  const { topic, file, serve, hasRows } = await kafkaPipeline(context, {
    source: { dedup: { key: "id", window: "1h" } },
  });
  let isDown = false;
  const { port } = await startProxy(inject("connection"), (call) => (isDown ? undefined : call.forward()));
  await topic.send([{ id: 1 }, { id: 1 }, { id: 2 }, "bad"]);
  const { url } = await serve(file({ clickhouse: { port } }));
  async function metrics() {
    const lines = [
      ...(await send(`${url}/metrics`)).text.matchAll(/^weir_(\w+)\{pipeline="events"(?:,\w+="(\w+)")?\} (\S+)$/gm),
    ];
    return Object.fromEntries(
      lines.map(([, name, label, value]) => [label ? `${name} ${label}` : name, Number(value)]),
    );
  }
  const health = async (query = "") => {
    const { status, text } = await send(`${url}/healthz${query}`);
    return [status, JSON.parse(text)];
  };
  await until(async () =>
    expect(await metrics()).toMatchObject({
      ...{ records_read_total: 4, "records_total written": 2, "records_total duplicates": 1, dead_letters: 1 },
      ...{ lag_records: 0, window_keys: 2, stalled: 0, "state running": 1, "retries_total clickhouse": 0 },
      batch_seconds_sum: expect.toSatisfy((seconds) => seconds > 0),
    }),
  );
  expect(await health("?strict")).toEqual([200, { status: "ok" }]);

  isDown = true;
  await topic.send([{ id: 3 }, { id: 4 }]);
  await until(async () => expect((await health())[1].status).toBe("stalled"));
  expect(await health()).toMatchObject([
    200,
    { stalled: [{ name: "events", reason: expect.stringMatching(/ClickHouse/) }] },
  ]);
  expect((await health("?strict"))[0]).toBe(503);
  expect(await metrics()).toMatchObject({
    ...{ lag_records: 2, stalled: 1, "state failing": 1 },
    "retries_total clickhouse": expect.toSatisfy((count) => count > 1),
  });

  isDown = false;
  await hasRows("toInt32(id)", [[1], [2], [3], [4]]);
  await until(async () => expect(await health("?strict")).toEqual([200, { status: "ok" }]));
});

test("a request that comes through when it is tried again leaves no error", async (context) => {
  const { file, serve, ask } = await kafkaPipeline(context);
  let refusals = 0;
  const { port } = await startProxy(inject("connection"), (call) =>
    call.sql.includes("system.tables") && refusals++ < 5 ? { status: 503 } : call.forward(),
  );
  await (await serve(file({ clickhouse: { port } }))).logged(/will be retried/);
  await until(async () => expect(await ask("status", "events")).toMatchObject({ state: "running", last_error: null }));
});

test("a join shows as stalled while ClickHouse says nothing", async (context) => {
  const { left, right, file, serve, hasRows } = await joinPipeline(context);
  let silence = Promise.resolve();
  const { port } = await startProxy(inject("connection"), (call) => silence.then(() => call.forward()));
  await right.send([{ id: 1 }]);
  await left.send([{ id: 1, n: 1 }]);
  const { url } = await serve(file({ clickhouse: { port } }));
  const isHealthy = async () => (await send(`${url}/healthz?strict`)).status === 200;
  await hasRows("toInt32(n)", [[1]]);
  let speak = () => {};
  silence = new Promise((resolve) => (speak = resolve));
  await left.send([{ id: 1, n: 2 }]);
  await until(async () => expect(await isHealthy()).toBe(false));
  speak();
  await hasRows("toInt32(n)", [[1], [2]]);
  await until(async () => expect(await isHealthy()).toBe(true));
});
