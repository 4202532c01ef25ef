import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { startServer } from "../../../dist/tools/clickhouse.js";
import { startKafka, startPostgres } from "../../../dist/tools/servers.js";
import { until } from "../../support/connector.ts";
import { needsKafka } from "../../support/kafka.ts";
import { range, seeded } from "../../support/messages.ts";
import { startProxy, startRelay } from "../../support/proxy.ts";
import { counts, kafkaPipeline, needsPostgres } from "../../support/scheduler.ts";

const SEED = Number(process.env.WEIR_TEST_SEED ?? 1);
const OUTAGE_MS = Number(process.env.WEIR_TEST_OUTAGE_SECONDS ?? 12) * 1000;
const T0 = Date.UTC(2026, 0, 1);
const WINDOW_MS = 500;
const PARTITIONS = 3;
const COLUMNS = "toInt32(n), toInt32(part), toFloat64(amount)";

const TABLES = {
  "Weir's table": {},
  "Weir's partitioned table, from a compacted topic": {
    destination: { partition_by: "part" },
    config: { "cleanup.policy": "compact", "min.compaction.lag.ms": 1e12 },
  },
  "a plain MergeTree": {
    given: "(n Int32, part Int32, amount Float64, CONSTRAINT sane CHECK n != 13) ENGINE = MergeTree ORDER BY n",
  },
  "a partitioned MergeTree with a default": {
    given:
      "(n Int32, part Int32, amount Float64, at DateTime64(9) DEFAULT now64(9)) ENGINE = MergeTree PARTITION BY part ORDER BY n",
  },
};

/** Seeded messages, and what a plain model makes of them. Many rows are equal, so content alone cannot tell what landed. */
function scenario(seed, { given }) {
  const below = seeded(seed);
  const keptAt = new Map();
  const model = { rows: [], counts: counts({}) };
  function next() {
    const serial = model.counts.read++;
    const id = below(600);
    const isRepeat = serial - (keptAt.get(id) ?? -1e9) < WINDOW_MS;
    // A repeat that the server would also refuse may be counted as either.
    const n = below(isRepeat ? 13 : 20);
    // Later records bring new fields and a wider type.
    const value = {
      id,
      n,
      part: n % 3,
      amount: serial > 500 && below(2) ? 1.5 : 1,
      [`field${serial >> 9}`]: 1,
    };
    const isBroken = below(40) === 0;
    if (isBroken || (given?.includes("CONSTRAINT") && n === 13)) model.counts.dead_letters++;
    else if (isRepeat) model.counts.duplicates++;
    else {
      keptAt.set(value.id, serial);
      model.counts.written++;
      model.rows.push([n, value.part, value.amount]);
    }
    return {
      key: String(serial),
      value: isBroken ? "{broken" : value,
      partition: below(PARTITIONS),
      timestamp: T0 + serial,
    };
  }
  return { below, model, messages: (count) => range(count).map(next) };
}

async function prepare(context, table, options = {}) {
  const pipeline = await kafkaPipeline(context, {
    ...options,
    topic: { partitions: PARTITIONS, config: table.config, broker: options.broker },
    source: { dedup: { key: "id", window: `${WINDOW_MS}ms` } },
    destination: { ...table.destination, batch: { max_rows: 60, max_delay: "50ms" } },
  });
  if (table.given) await pipeline.give(table.given);
  return pipeline;
}

async function expectModel({ rows, ask, deadLetters }, model) {
  expect(await rows(COLUMNS)).toEqual(model.rows.toSorted((a, b) => a[0] - b[0] || a[2] - b[2]));
  const [{ counts: totals }] = await ask("list");
  expect(totals).toMatchObject(model.counts);
  expect(totals.unverified_batches).toBeUndefined();
  expect(new Set((await deadLetters()).map(({ position }) => position)).size).toBe(model.counts.dead_letters);
}

/** What each step of the protocol sends, to Postgres or to ClickHouse. */
const STEPS = {
  intent: /set "pending"/,
  rows: /^INSERT INTO `\w+`.`events` .*RowBinary/,
  "window keys": /^INSERT INTO `\w+`.`_weir_\w+_window/,
  positions: /set "progress"/,
  commit: /COMMIT/,
  "schema history": /insert into "weir_schemas"/,
  DDL: /^(CREATE TABLE|ALTER TABLE|EXCHANGE TABLES).*`events`/s,
};

/** Stands before both servers, and lets `onStep(text)` strike: it returns nothing, or what to do before or after. */
async function interpose(pipeline, onStep) {
  const connection = inject("connection");
  const { port } = await startProxy(connection, async (call) => {
    const { before, after } = onStep(call.sql) ?? {};
    if (before) return void before();
    const reply = await call.forward();
    return after ? void after() : reply;
  });
  const url = new URL(pipeline.environment.DATABASE_URL);
  const relay = await startRelay(url.port, (text) => {
    const { before, after } = onStep(text) ?? {};
    const cutAfter = (action) => () => {
      action();
      return "cut";
    };
    return before ? cutAfter(before)() : after && cutAfter(after);
  });
  url.port = relay.port;
  return () => pipeline.start(["run", pipeline.file({ clickhouse: { port } })], { DATABASE_URL: url.href });
}

test.for(Object.keys(TABLES))(
  "killed before and after each step, the scheduler leaves %s exact",
  { timeout: 300_000 },
  async (name, context) => {
    const table = TABLES[name];
    const pipeline = await prepare(context, table);
    const { below, model, messages } = scenario(SEED, table);
    let strike = () => undefined;
    const startRun = await interpose(pipeline, (text) => strike(text));
    const steps = Object.keys(STEPS).filter((step) => step !== "DDL" || !table.given);
    const faults = steps
      .flatMap((step) => ["before", "after"].map((when) => ({ step, when, place: below(1000) })))
      .sort((a, b) => a.place - b.place);
    for (const { step, when } of faults) {
      const changesSchema = step === "DDL" || step === "schema history";
      await pipeline.topic.sendMessages(messages(changesSchema ? 520 : 200));
      let toPass = changesSchema ? 0 : below(2);
      const run = startRun();
      strike = (text) =>
        STEPS[step].test(text) && toPass-- === 0 ? { [when]: () => process.kill(run.pid, "SIGKILL") } : undefined;
      expect((await run.exited()).code, `${when} ${step}: ${run.stderr}`).toBe(null);
    }
    await pipeline.run();
    await expectModel(pipeline, model);
  },
);

test.for(["Weir's table", "a plain MergeTree"])(
  "with requests and replies dropped at random, one run leaves %s exact",
  async (name, context) => {
    const table = TABLES[name];
    const pipeline = await prepare(context, table);
    const { below, model, messages } = scenario(SEED + 1, table);
    await pipeline.topic.sendMessages(messages(100));
    await pipeline.run();
    await pipeline.topic.sendMessages(messages(1500));
    let dropped = 0;
    let hasBegun = false;
    const startRun = await interpose(pipeline, (text) => {
      hasBegun ||= STEPS.rows.test(text);
      const odds = STEPS.rows.test(text) ? 3 : 12;
      return hasBegun && Object.values(STEPS).some((step) => step.test(text)) && below(odds) === 0
        ? { [below(3) ? "after" : "before"]: () => dropped++ }
        : undefined;
    });
    const run = await startRun().exited();
    expect(run.code, run.stderr).toBe(0);
    expect(run.stdout).toMatch(/^1,500 read/);
    expect(dropped).toBeGreaterThan(8);
    await expectModel(pipeline, model);
  },
);

test("a batch in flight is finished as its own version of the pipeline made it", async (context) => {
  const pipeline = await kafkaPipeline(context);
  await pipeline.topic.send([{ id: 1 }]);
  const run = (
    await interpose(pipeline, (text) =>
      STEPS.rows.test(text) ? { before: () => process.kill(run.pid, "SIGKILL") } : undefined,
    )
  )();
  await run.exited();
  await pipeline.topic.send([{ id: 2 }]);
  await pipeline.run({ destination: { table: "other" } });
  expect([await pipeline.rows("id"), await pipeline.rows("id", "other")]).toEqual([[["1"]], [["2"]]]);
});

test("a worker that is frozen past its lease changes nothing when it wakes", async (context) => {
  const table = TABLES["a plain MergeTree"];
  const pipeline = await prepare(context, table);
  const { model, messages } = scenario(SEED + 2, table);
  await pipeline.topic.sendMessages(messages(3000));
  const frozen = await pipeline.serve(pipeline.file());
  await until(async () =>
    expect(await pipeline.store("select from weir_pipelines where pending is not null")).toHaveLength(1),
  );
  process.kill(frozen.pid, "SIGSTOP");
  const other = await pipeline.serve();
  const isDone = () => until(async () => expect((await pipeline.ask("list"))[0].counts.read).toBe(model.counts.read));
  await other.logged(/Started/);
  process.kill(frozen.pid, "SIGCONT");
  await isDone();
  await expectModel(pipeline, model);
});

test("ClickHouse, Postgres and Kafka are killed, and stay away for a while, and nothing is lost, doubled or dead-lettered", {
  timeout: 300_000 + OUTAGE_MS,
}, async (context) => {
  needsKafka(context);
  needsPostgres(context);
  const servers = await Promise.all([startServer(), startPostgres(), startKafka()]);
  onTestFinished(() => Promise.all(servers.map((server) => server.stop())));
  const [clickhouse, postgres, kafka] = servers;
  const cases = [];
  for (const [index, table] of [TABLES["Weir's table"], TABLES["a partitioned MergeTree with a default"]].entries()) {
    const pipeline = await prepare(context, table, {
      connection: clickhouse.connection,
      postgresUrl: postgres.url,
      broker: kafka.broker,
    });
    cases.push({ pipeline, ...scenario(SEED + 3 + index, table) });
    await pipeline.serve(pipeline.file());
  }
  const readSoFar = async ({ pipeline }) =>
    (await pipeline.store("select (counts ->> 'read')::int as read from weir_pipelines"))[0].read ?? 0;
  const feed = () => Promise.all(cases.map(({ pipeline, messages }) => pipeline.topic.sendMessages(messages(1500))));
  for (const server of [clickhouse, postgres, clickhouse, kafka, clickhouse, postgres]) {
    // Paused meanwhile, so that the partitions fill in the order of the model's clock.
    await Promise.all(cases.map(({ pipeline }) => pipeline.ask("pause", "events")));
    await feed();
    const before = await readSoFar(cases[0]);
    await Promise.all(cases.map(({ pipeline }) => pipeline.ask("resume", "events")));
    await until(async () => expect(await readSoFar(cases[0])).toBeGreaterThan(before));
    await sleep(cases[0].below(60));
    await server.restart();
  }
  await Promise.all(cases.map(({ pipeline }) => pipeline.ask("pause", "events")));
  await feed();
  await clickhouse.kill();
  await Promise.all(cases.map(({ pipeline }) => pipeline.ask("resume", "events")));
  await sleep(OUTAGE_MS);
  expect((await cases[0].pipeline.ask("status", "events")).last_error.message).toMatch(/ClickHouse|Nothing listens/);
  await clickhouse.restart();
  for (const one of cases) {
    await until(async () => expect(await readSoFar(one)).toBe(one.model.counts.read));
    await expectModel(one.pipeline, one.model);
  }
});
