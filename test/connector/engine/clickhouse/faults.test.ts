import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { startServer } from "../../../../dist/tools/clickhouse.js";
import { destination } from "../../../support/connector.ts";
import {
  dedupeStream,
  INTEGER,
  range,
  record,
  records,
  seeded,
  settings,
  state,
  stream,
} from "../../../support/messages.ts";
import { isChange, startProxy } from "../../../support/proxy.ts";

const events = stream({ id: INTEGER });
const lines = (ids, every = 100) =>
  ids.flatMap((id) => [record({ id }), ...(id % every === every - 1 ? [state(id)] : [])]);
const storedIds = async (target, from) => (await target.rows("toInt32(id)", from)).flat();
const LAYOUTS = { "one partition": {}, "150 partitions": settings({ partition_by: "id % 150" }) };
const unavailable = { status: 503, headers: {}, body: "<html>Service Unavailable</html>" };

test.each(Object.keys(LAYOUTS))(
  "%s: lost replies, cut bodies and late arrivals leave the table exact",
  async (layout) => {
    const below = seeded(layout.length);
    const late = [];
    const faults = [
      (call) => call.forward().then(() => undefined),
      (call) => call.forward({ keepBytes: call.body.length >> 1 }).then(() => undefined),
      (call) => void late.push(sleep(below(300)).then(() => call.forward())),
      () => unavailable,
    ];
    let inserts = 0;
    const { port } = await startProxy(inject("connection"), (call) => {
      if (call.isInsert) return inserts++ % 2 === 0 ? faults[(inserts >> 1) % faults.length](call) : call.forward();
      return below(8) === 0 && inserts > 0 ? undefined : call.forward();
    });
    const target = destination({ port, record_window_size: 200, ...LAYOUTS[layout] });
    const run = await target.sync(events, lines(range(2400)));
    await Promise.all(late);
    expect(await storedIds(target)).toEqual(range(2400));
    expect(run.states.map(({ id }) => id)).toEqual(range(24).map((index) => index * 100 + 99));
  },
);

test("a token that was logged without its rows does not swallow the retry", async () => {
  const target = destination(LAYOUTS["150 partitions"]);
  let isFirst = true;
  const { port } = await startProxy(inject("connection"), async (call) => {
    const reply = await call.forward();
    if (!call.isInsert || !isFirst) return reply;
    isFirst = false;
    // A delete keeps the token, as a crash between the log and the part does.
    await target.sql(`ALTER TABLE ${target.database}.events DELETE WHERE id % 150 < 3 SETTINGS mutations_sync = 1`);
    return undefined;
  });
  await target.sync(events, lines(range(300)), { port });
  expect(await storedIds(target)).toEqual(range(300));
});

test("ClickHouse killed again and again in mid-sync leaves the tables exact", async () => {
  const server = await startServer();
  onTestFinished(() => server.stop());
  const below = seeded(5);
  let [inserts, kills] = [0, 0];
  const { port } = await startProxy(server.connection, async (call) => {
    if (!call.isInsert || ++inserts % 5 !== 0) return call.forward();
    kills++;
    await Promise.allSettled([call.forward(), sleep(below(25)).then(() => server.restart())]);
    return undefined;
  });
  const streams = [{ name: "events", partition_by: "id % 7", dedup: { key: ["id"], window: "1h" } }];
  const target = destination({ port, record_window_size: 4000, streams }, server.connection);
  await target.sync(
    events,
    lines(
      range(120_000).map((index) => index - (index % 6 === 5 ? 1 : 0)),
      1000,
    ),
  );
  expect(await storedIds(target)).toEqual(range(120_000).filter((id) => id % 6 !== 5));
  expect(kills).toBeGreaterThan(5);
});

test("the window holds when the connector is killed and the source starts over", async () => {
  const below = seeded(9);
  const target = destination({ record_window_size: 5000, ...settings({ dedup: { key: ["id"], window: "1h" } }) });
  const all = lines(range(50_000));
  for (const _ of range(5)) {
    const { port } = await startProxy(inject("connection"), async (call) => {
      const replying = call.forward();
      if (call.isInsert) await sleep(below(10)).then(() => run.kill());
      return replying;
    });
    const run = target.start(events, { port }).send(all);
    expect((await run.exited()).code).toBe(null);
  }
  await target.sync(events, all);
  expect(await storedIds(target)).toEqual(range(50_000));
});

test("a kill between an insert and its cancellations is mended by the next sync", async () => {
  const target = destination(settings({ order_by: ["place"] }));
  const keyed = dedupeStream({ id: INTEGER, place: INTEGER }, ["id"]);
  await target.sync(keyed, records({ id: 1, place: 1 }));
  const { port } = await startProxy(inject("connection"), (call) =>
    call.isInsert
      ? call
          .forward()
          .then(() => run.kill())
          .then(() => undefined)
      : call.forward(),
  );
  const run = target.start(keyed, { port }).send(record({ id: 1, place: 2 }), state(1));
  expect((await run.end()).states).toEqual([]);
  await target.sync(keyed, []);
  expect(await target.rows("place", "events FINAL")).toEqual([["2"]]);
});

test("no state is echoed while its rows are not stored, and a long outage is a transient error", async () => {
  const { port } = await startProxy(inject("connection"), (call) => (call.isInsert ? unavailable : call.forward()));
  const run = await destination({ port, timeouts: { outage: "1s" } })
    .start(events)
    .send(lines(range(100)))
    .exited();
  expect([run.code, run.error.failure_type, run.states]).toEqual([1, "transient_error", []]);
});

test.each([
  ["throws", "SELECT throwIf(id = 1, 'refused') AS x FROM events"],
  [
    "times out",
    "SELECT uniqExact(number) AS x FROM events CROSS JOIN numbers(1e9) AS n SETTINGS max_execution_time = 0.2",
  ],
  ["reads a missing table", "SELECT count() AS x FROM events WHERE id IN (SELECT id FROM lookup)"],
])("a view that %s stops the sync, and doubles nothing", async (_, query) => {
  const target = destination();
  const { database, sql } = target;
  await target.sync([events, stream({ id: INTEGER }, { name: "lookup" })], []);
  await sql(
    `CREATE MATERIALIZED VIEW ${database}.view ENGINE = Memory AS ${query.replace(/events|lookup/g, `${database}.$&`)}`,
  );
  await sql(`DROP TABLE ${database}.lookup`);
  const run = await target.attempt(events, lines(range(100)));
  expect([run.code, run.error.failure_type, run.states]).toEqual([1, "system_error", []]);
  expect([[], range(100)]).toContainEqual(await storedIds(target));
});

test("a service that hangs and answers 503 while it wakes is waited for", async () => {
  let requests = 0;
  const { port } = await startProxy(inject("connection"), (call) =>
    [() => new Promise(() => {}), () => unavailable, () => unavailable, call.forward][Math.min(3, requests++)](),
  );
  const target = destination({ port, timeouts: { request: "1s" } });
  expect((await target.check()).messages.at(-1).connectionStatus).toEqual({ status: "SUCCEEDED" });
  expect(requests).toBeGreaterThan(4);
});

test("an older server is sent only the settings that it has, and one that is too old is refused", async () => {
  const lacking =
    /deduplicate_insert|connection_handling|distributed_foreground|merge_selector|json|max_table_size_to_drop/;
  let version = "23.8.1.1";
  const { port, calls } = await startProxy(inject("connection"), ({ sql, forward }) =>
    forward({
      sql: sql
        .replace("version()", `'${version}'`)
        .replace(/FROM system.(merge_tree_)?settings/, `$& WHERE NOT match(name, '${lacking.source}')`),
    }),
  );
  const target = destination({ port });
  await target.sync(events, lines(range(10)));
  expect(await storedIds(target)).toEqual(range(10));
  expect(
    calls
      .flatMap(({ parameters, sql }) => [...parameters.keys(), isChange(sql) ? sql : ""])
      .filter((text) => lacking.test(text)),
  ).toEqual([]);
  expect((await target.check({ enable_json: true })).error.message).toMatch(/enable_json needs 25.2 or later/);
  version = "23.3.9.55";
  expect((await target.attempt(events, [])).error.message).toMatch(/needs 23.8 or later/);
});
