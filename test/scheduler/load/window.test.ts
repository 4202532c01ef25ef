import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { until } from "../../support/connector.ts";
import { range, seeded } from "../../support/messages.ts";
import { counts, kafkaPipeline } from "../../support/scheduler.ts";
import { keptByModel, longStream } from "../../support/window.ts";

const T0 = Date.UTC(2026, 0, 1);
const MINUTE = 60_000;
const windowOf = (window, more = {}) => ({ dedup: { key: ["id"], window, ...more } });

test("of 250,000 messages with 41,667 repeats, 208,333 rows are stored", async (context) => {
  const { topic, run, sql, database } = await kafkaPipeline(context, {
    topic: { partitions: 4 },
    source: windowOf("1h"),
  });
  const below = seeded(1);
  let last = 0;
  await topic.send(
    range(250_000).map((index) => ({ id: index % 6 === 1 ? last - below(Math.min(last, 5000)) : ++last })),
  );
  expect(await run()).toEqual(counts({ read: 250_000, written: 208_333, duplicates: 41_667 }));
  expect(await sql(`SELECT arraySort(groupArray(id)) = range(1, 208334) AS isExact FROM ${database}.events`)).toEqual([
    { isExact: 1 },
  ]);
});

test("a counter that repeats at each multiple of 5 appears once, and again after the window, live or from a backlog", async (context) => {
  const { topic, file, serve, hasRows, ask } = await kafkaPipeline(context, {
    topic: { partitions: 4 },
    source: windowOf("3m"),
    destination: { batch: { max_delay: "50ms" } },
  });
  const lap = (minute) =>
    range(50)
      .flatMap((id) => (id % 5 === 0 ? [id, id] : [id]))
      .map((id, index) => ({
        value: { id, minute },
        partition: (index + minute) % 4,
        timestamp: T0 + minute * MINUTE + index,
      }));
  const keptAt = (...minutes) => minutes.flatMap((minute) => range(50).map((id) => [minute, id]));
  const columns = "toInt32(minute), toInt32(id)";
  await serve(file());
  for (const [index, minute] of [0, 2, 4, 6, 8].entries()) {
    await topic.sendMessages(lap(minute));
    await until(async () => expect((await ask("list"))[0].counts.read).toBe(60 * (index + 1)));
  }
  await hasRows(columns, keptAt(0, 4, 8));
  await ask("reset", "events", "--truncate");
  await hasRows(columns, keptAt(0, 4, 8));
});

test.for(["own", "given"])(
  "a backlog over many partitions and several runs agrees with a model, in a table that is %s",
  async (kind, context) => {
    const { topic, run, rows, give } = await kafkaPipeline(context, {
      topic: { partitions: 10 },
      source: { dedup: { key: ["user.id", "kind"], window: "2s" } },
      destination: { batch: { max_rows: 900 } },
    });
    if (kind === "given") await give("(serial Int64) ENGINE = MergeTree ORDER BY serial");
    const below = seeded(9);
    const keptAt = new Map();
    const expected = [];
    for (const round of range(3)) {
      const messages = range(4000, round * 4000).map((serial) => {
        const value = { serial, user: { id: below(30) === 0 ? null : below(400) }, kind: "ab"[below(2)] };
        const key = `${value.user.id} ${value.kind}`;
        if (value.user.id === null || serial - (keptAt.get(key) ?? -1e9) >= 2000) {
          keptAt.set(key, serial);
          expected.push([serial]);
        }
        return { value, partition: below(10), timestamp: T0 + serial };
      });
      await topic.sendMessages(messages);
      await run();
    }
    expect(await rows("toInt32(serial)")).toEqual(expected);
  },
);

test("time can come from a field, and a record that was not stored claims no key", async (context) => {
  const { topic, run, rows } = await kafkaPipeline(context, {
    source: { ...windowOf("1h", { time_field: "at" }), fields: { n: "int" } },
  });
  const at = (time) => `2026-01-01T${time}:00Z`;
  await topic.send([
    { id: 1, at: at("00:00"), n: "bad" },
    { id: 1, at: at("00:10"), n: 1 },
    { id: 1, at: at("01:05"), n: 2 },
    { id: 1, at: at("01:10"), n: 3 },
  ]);
  expect(await run()).toEqual(counts({ read: 4, written: 2, duplicates: 1, dead_letters: 1 }));
  expect((await rows("n")).flat()).toEqual(["1", "3"]);
});

test("keys expire with the watermark, and one record from the future expires nothing early", async (context) => {
  const { topic, run, tables, sql, database } = await kafkaPipeline(context, {
    source: windowOf("100ms", { lateness: "100ms", time_field: "at" }),
  });
  const step = async (...values) => {
    await topic.send(values);
    await sleep(50);
    return run();
  };
  await step({ id: 1, at: T0 });
  await step({ id: 2, at: T0 + 1e12 });
  expect(await step({ id: 1, at: T0 + 1 })).toMatchObject({ duplicates: 1 });
  for (const id of [3, 4, 5]) await step({ id, at: T0 + MINUTE + id });
  const state = (await tables()).find((name) => name.includes("window"));
  await until(async () =>
    expect(await sql(`SELECT count() AS keys FROM ${database}.${state}`)).toEqual([{ keys: "4" }]),
  );
  expect(await step({ id: 1, at: T0 + 2 }, { id: 5, at: T0 + MINUTE + 6 })).toEqual(
    counts({ read: 2, written: 1, duplicates: 1, late: 1 }),
  );
});

test("past its budget and through a kill, the window agrees with the model", async (context) => {
  const { topic, run, crash, rows, ask } = await kafkaPipeline(context, {
    source: { dedup: { key: ["key"], window: "80s", time_field: "time" } },
    destination: { batch: { max_rows: 5000 } },
    pipeline: { memory_mb: 1 },
  });
  const events = longStream(150_000);
  await topic.send(events);
  // A batch's rows are one insert, and its keys another.
  await crash(36);
  await run();
  expect((await rows("toInt32(serial)")).flat()).toEqual(keptByModel(events, 80_000).map(({ serial }) => serial));
  // A megabyte has 32,768 whole claims at most.
  expect((await ask("status", "events")).window_keys).toBeGreaterThan(70_000);
});

test("the keys of an idle topic expire, unless their time comes from a field", async (context) => {
  const start = async (more) => {
    const pipeline = await kafkaPipeline(context, { source: windowOf("1s", { lateness: "1s", ...more }) });
    const { topic, file, serve, hasRows, tables, sql, database } = pipeline;
    await topic.send([{ id: 1, at: T0 }]);
    await serve(file());
    await hasRows("toInt32(id)", [[1]]);
    const state = (await tables()).find((name) => name.includes("window"));
    const parts = `SELECT sum(rows) AS keys FROM system.parts WHERE active AND database = '${database}' AND table = '${state}'`;
    const hasKeys = (count) => until(async () => expect(await sql(parts)).toEqual([{ keys: `${count}` }]));
    await hasKeys(1);
    return { ...pipeline, hasKeys };
  };
  const byField = await start({ time_field: "at" });
  const byArrival = await start({});
  await byArrival.hasKeys(0);
  await byField.topic.send([1, 2].map((id) => ({ id, at: T0 })));
  await byField.hasRows("toInt32(id)", [[1], [2]]);
});
