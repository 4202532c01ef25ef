import { describe, expect, inject, test } from "vitest";
import { destination } from "../../support/connector.ts";
import {
  dedupeStream,
  generation,
  INTEGER,
  range,
  record,
  STRING,
  settings,
  state,
  status,
  stream,
} from "../../support/messages.ts";
import { startProxy } from "../../support/proxy.ts";

const fields = { id: INTEGER };
const at = (...ids) => stream(fields, generation(...ids));
const row = (id) => record({ id });
const COMPLETE = status("COMPLETE");
const ids = async (target, from) => (await target.rows("toInt32(id)", from)).flat();

async function loaded() {
  const target = destination();
  await target.sync(at(41, 0), [row(1), COMPLETE]);
  return target;
}

async function killAfterEcho(target, streams, id) {
  const run = target.start(streams, { record_window_size: 2 }).send(row(id), state(1));
  await run.echoed(1);
  await run.kill();
}

describe("with generation ids", () => {
  test("an append keeps earlier rows, each with its generation, even in overwrite mode", async () => {
    const target = await loaded();
    await target.sync({ ...at(42, 0), sync_id: 43, destination_sync_mode: "overwrite" }, [row(1), COMPLETE]);
    expect(await target.rows("_airbyte_generation_id, JSONExtractString(_airbyte_meta, 'sync_id')")).toEqual([
      [41, "42"],
      [42, "43"],
    ]);
  });

  test("old rows stay visible until a refresh completes, and it keeps the rows of every attempt", async () => {
    const target = await loaded();
    await killAfterEcho(target, at(42), 2);
    expect((await target.sync(at(42), [row(3), state(1)])).warnings).toEqual([
      expect.stringContaining("no table was replaced"),
    ]);
    const failed = await target.attempt(at(42), [row(4), status("INCOMPLETE")]);
    expect([failed.code, failed.error.failure_type]).toEqual([1, "transient_error"]);
    expect(await ids(target)).toEqual([1]);
    await target.sync(at(42), [row(5), COMPLETE]);
    expect(await ids(target)).toEqual([2, 3, 4, 5]);
    expect(await target.tables()).toEqual(["events"]);
  });

  test("with no earlier data, rows are visible at once and kept", async () => {
    const target = destination();
    await killAfterEcho(target, at(42), 1);
    expect(await ids(target)).toEqual([1]);
    await target.sync(at(42), [row(2), COMPLETE]);
    expect(await ids(target)).toEqual([1, 2]);
  });

  test("an append after a refresh that was given up keeps that refresh's rows and columns", async () => {
    const target = await loaded();
    await target.sync(stream({ ...fields, staged: STRING }, generation(42)), [
      record({ id: 2, staged: "x" }),
      state(1),
    ]);
    await target.sync(stream({ id: STRING }, generation(43, 0)), [row(3), COMPLETE]);
    expect(await target.rows("id, staged")).toEqual([
      ["1", null],
      ["2", "x"],
      ["3", null],
    ]);
    expect(await target.tables()).toEqual(["events"]);
  });

  test("those rows keep values of another type, and pass through the window", async () => {
    const target = destination(settings({ dedup: { key: ["id"], window: "1h" } }));
    await target.sync(stream({ ...fields, x: INTEGER }, generation(1, 0)), [record({ id: 1, x: 5 })]);
    await target.sync(stream({ ...fields, x: STRING }, generation(2)), [
      record({ id: 1, x: "repeat" }),
      record({ id: 2, x: "abc" }),
    ]);
    await target.sync(at(3, 0), [row(2), row(3)]);
    expect(await target.rows("id, x")).toEqual([
      ["1", "5"],
      ["2", "abc"],
      ["3", null],
    ]);
  });

  test("they are kept though the refresh had hidden columns that the table lacks", async () => {
    const target = await loaded();
    await target.sync(at(42), [row(2)], settings({ dedup: { key: ["id"], window: "1h" } }));
    await target.sync(at(43, 0), []);
    expect(await ids(target)).toEqual([1, 2]);
  });

  test("a resumed refresh keeps what the user added meanwhile", async () => {
    const target = await loaded();
    await target.sync(at(42), [row(2)]);
    await target.sql(
      `ALTER TABLE ${target.database}.events ADD COLUMN mine UInt8 DEFAULT 7, ADD INDEX own id TYPE minmax, MODIFY TTL toDateTime(_airbyte_extracted_at) + INTERVAL 50 YEAR`,
    );
    await target.sync(at(42), [COMPLETE]);
    expect(await target.rows("id, mine")).toEqual([["2", 7]]);
    expect((await target.table()).create_table_query).toMatch(/INDEX own.*toIntervalYear\(50\)/);
  });

  test("a newer refresh starts afresh, in another mode too", async () => {
    const target = destination();
    await target.sync(dedupeStream(fields, ["id"], undefined, generation(12)), [row(1)]);
    await target.sync(at(13), [row(2)]);
    await target.sync(at(14), [row(3), row(3), COMPLETE]);
    expect(await ids(target)).toEqual([3, 3]);
    expect(await target.tables()).toEqual(["events"]);
  });

  test("a new connection's first generation replaces the old one's rows, and what it had staged", async () => {
    const target = await loaded();
    await target.sync(at(42), [row(2)]);
    await target.sync(at(1), [row(3), COMPLETE]);
    expect(await ids(target)).toEqual([3]);
  });

  test("a clear empties the table", async () => {
    const target = await loaded();
    const global = {
      type: "GLOBAL",
      global: { shared_state: null, stream_states: [] },
      sourceStats: { recordCount: 0 },
    };
    const run = await target.sync(at(42), [{ type: "STATE", state: global }, COMPLETE]);
    expect(run.states).toEqual([{ ...global, destinationStats: { recordCount: 0 } }]);
    expect(await ids(target)).toEqual([]);
  });

  test("21 streams are replaced together or not at all", async () => {
    const target = destination();
    const names = range(21).map((index) => `s${index}`);
    const sync = (id, completed) =>
      target.sync(
        names.map((name) => stream(fields, { name, ...generation(id) })),
        [
          ...names.map((name) => record({ id }, { stream: name })),
          ...completed.map((name) => status("COMPLETE", name)),
        ],
      );
    const all = () => Promise.all(names.map((name) => ids(target, name)));
    await sync(1, names);
    await sync(2, names.slice(1));
    expect(await all()).toEqual(names.map(() => [1]));
    await sync(3, names);
    expect(await all()).toEqual(names.map(() => [3]));
  });

  test("a refresh may change a type freely, and the next append changes nothing", async () => {
    const target = destination();
    await target.sync(stream({ id: STRING }, generation(1, 0)), [row("text")]);
    await target.sync(at(2), [row(2), COMPLETE]);
    expect(await target.plan(at(2, 0))).toBe("");
    expect([(await target.types()).id, await ids(target)]).toEqual(["Nullable(Int64)", [2]]);
  });

  test("a kill just after the swap does not bring the old rows back", async () => {
    const target = await loaded();
    const { port } = await startProxy(inject("connection"), async (call) => {
      const reply = await call.forward();
      if (call.sql.startsWith("EXCHANGE")) await run.kill();
      return reply;
    });
    const run = target.start(at(42), { port }).send(row(2), COMPLETE);
    await run.end();
    expect(await target.tables()).toHaveLength(2);
    await target.sync(at(42, 0), [row(3), COMPLETE]);
    expect([await ids(target), await target.tables()]).toEqual([[2, 3], ["events"]]);
  });

  test("a hybrid refresh is refused", async () => {
    expect((await destination().attempt(at(5, 3), [])).error.message).toMatch(/hybrid refresh/);
  });
});

describe("without them", () => {
  const overwrite = stream(fields, { destination_sync_mode: "overwrite" });

  test("an overwrite is swapped in at the end of the input, and only then acknowledged", async () => {
    const target = await loaded();
    const streams = [overwrite, stream(fields, { name: "other" })];
    const killed = target.start(streams).send(row(2), state(1), state(2, "other"));
    await killed.echoed(1);
    await killed.kill();
    expect([killed.states.map(({ id }) => id), await ids(target)]).toEqual([[2], [1]]);

    const run = await target.sync(streams, [row(3), state(3), row(4), state(4)]);
    expect([run.states.map(({ id }) => id), await ids(target), await target.tables()]).toEqual([
      [3, 4],
      [3, 4],
      ["events", "other"],
    ]);
  });

  test.each([
    ["a broken line", "{"],
    ["an error from the source", { type: "TRACE", trace: { type: "ERROR", error: { message: "x" } } }],
    ["a stream that started and never completed", status("STARTED")],
  ])("%s leaves the old rows, and a later append does not pick up the new", async (_, line) => {
    const target = await loaded();
    const run = await target.attempt(overwrite, [row(2), state(1), line]);
    expect([run.code, run.states]).toEqual([1, []]);
    await target.sync(stream(fields), []);
    expect([await ids(target), await target.tables()]).toEqual([[1], ["events"]]);
  });

  test("a swap whose reply is lost is not undone", async () => {
    const target = await loaded();
    const { port, calls } = await startProxy(inject("connection"), async (call) => {
      const reply = await call.forward();
      return call.sql.startsWith("EXCHANGE") ? undefined : reply;
    });
    await target.sync(overwrite, [row(2)], { port });
    expect([await ids(target), calls.filter(({ sql }) => sql.startsWith("EXCHANGE")).length]).toEqual([[2], 1]);
  });
});
