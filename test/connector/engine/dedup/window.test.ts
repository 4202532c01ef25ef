import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { ClickHouse } from "../../../../connector/engine/clickhouse/client.ts";
import { ClaimBudget } from "../../../../connector/engine/dedup/budget.ts";
import { KeyFingerprint, murmur128, Sameness } from "../../../../connector/engine/dedup/fingerprint.ts";
import { tableClaims } from "../../../../connector/engine/dedup/table-claims.ts";
import { DedupWindow } from "../../../../connector/engine/dedup/window.ts";
import { ByteWriter, viewOf } from "../../../../connector/engine/records/byte-writer.ts";
import { JsonInput, scanDocument } from "../../../../connector/engine/records/json-input.ts";
import { RowBatch } from "../../../../connector/engine/records/row-batch.ts";
import { parseDestinationConfig } from "../../../../spec/destination-config.ts";
import { destination } from "../../../support/connector.ts";
import { INTEGER, range, record, seeded, settings, state, stream } from "../../../support/messages.ts";
import { startProxy } from "../../../support/proxy.ts";
import { keptByModel, longStream } from "../../../support/window.ts";

function claimOf({ key, time }) {
  const claim = Buffer.alloc(24);
  if (key !== null) createHash("md5").update(String(key)).digest().copy(claim);
  // Keys that share their first word share a slot of the index.
  if (key !== null && key % 3 === 0 && key < 12) claim.writeInt32LE(7);
  // Those that share two are one to the filter.
  if (key !== null && key % 6 === 0 && key < 12) claim.writeInt32LE(0, 4);
  claim.writeBigInt64LE(BigInt(time), 16);
  return claim;
}

/** A store in an array. It gives no more than it must, and counts what it is asked. */
function arrayStore(sketchUnitMs = 1) {
  const stored = [];
  const isIn = ({ time }, [from, to]) => time >= from && time < to;
  const within = (times) => stored.filter((event) => event.key !== null && isIn(event, times));
  return {
    stored,
    onTheirWay: [],
    land() {
      stored.push(...this.onTheirWay.splice(0));
    },
    asked: { keys: 0, sketches: 0, sketched: 0 },
    isInTimeOrder: true,
    count: async (times) => within(times).length,
    load: async (times) => Buffer.concat(within(times).map(({ claim }) => claim)),
    async find(keys, ranges) {
      this.asked.keys += keys.length / 16;
      const wanted = new Set(keys.toString("hex").match(/.{32}/g));
      const found = stored.filter((event) => wanted.has(event.hex) && ranges.some((times) => isIn(event, times)));
      return Buffer.concat(found.map(({ claim }) => claim));
    },
    sample: async (times, every) => within(times).flatMap(({ time }, index) => (index % every === 0 ? time : [])),
    async sketch(times, take) {
      this.asked.sketches++;
      this.asked.sketched += within(times).length;
      const rounded = ({ key, time }) => claimOf({ key, time: Math.floor(time / sketchUnitMs) * sketchUnitMs });
      await take(viewOf(Buffer.concat(within(times).map((event) => rounded(event).fill(1, 8, 16)))), sketchUnitMs);
    },
  };
}

/** Runs a batch through a window. The batch before lands only when it is waited for, or afterwards. `onRow` is called as the batch fills. */
async function pass(window, store, events, onRow = (_event, _batch) => {}) {
  const batch = new RowBatch([]);
  for (const [index, event] of events.entries()) {
    batch.out.text("x".repeat(Math.abs(event.time) % 5));
    batch.out.int32(index);
    batch.claims.copyBytes(claimOf(event));
    batch.endRow();
    onRow(event, batch);
  }
  // biome-ignore lint/suspicious/noThenProperty: a promise would not tell whether it is waited for
  await window.dropDuplicates(batch, { then: (resolve) => resolve(store.land()) });
  store.land();
  expect(batch.duplicates + batch.rowCount).toBe(events.length);
  for (const row of range(batch.rowCount)) {
    const event = events[batch.out.view.getInt32(batch.bounds[row + 1] - 4, true)];
    const claim = claimOf(event);
    store.onTheirWay.push({ ...event, claim, hex: claim.toString("hex", 0, 16) });
  }
}

/** The window is started afresh, or told to forget the past, where a batch says so. Returns what the store was asked. */
async function expectModel(batches, windowMs, budgetBytes, sketchUnitMs = 1) {
  const store = arrayStore(sketchUnitMs);
  const open = () => new DedupWindow(windowMs, store, new ClaimBudget(budgetBytes));
  let window = open();
  for (const { events, restarts, forgetsBefore } of batches) {
    if (restarts) window = open();
    if (forgetsBefore) await window.forgetBefore(forgetsBefore);
    await pass(window, store, events, ({ time }, batch) => {
      if (time % 7 === 0) window.tryInMemory(batch);
      // As when another window needs the memory, before the batch is sealed or while the store is asked.
      if (time % 9973 === 13) window.forget();
      if (time % 9973 === 14) queueMicrotask(() => window.forget());
    });
  }
  store.land();
  const expected = keptByModel(
    batches.flatMap(({ events }) => events),
    windowMs,
  );
  expect(store.stored.map(({ key, time }) => ({ key, time }))).toEqual(
    expected.map(({ key, time }) => ({ key, time })),
  );
  return store.asked;
}

test("the window agrees with the model for any order of times, any budget and any restarts", async () => {
  const seldom = (arbitrary) => fc.oneof({ arbitrary, weight: 1 }, { arbitrary: fc.constant(undefined), weight: 9 });
  const time = fc.integer({ min: -50, max: 300 });
  const event = fc.record({ key: fc.option(fc.oneof(fc.nat(12), fc.nat(150)), { freq: 10 }), time });
  const batch = fc.record({
    events: fc.array(event, { maxLength: 25, size: "max" }),
    restarts: seldom(fc.constant(true)),
    forgetsBefore: seldom(time),
  });
  let sketches = 0;
  await fc.assert(
    fc.asyncProperty(
      fc.array(batch, { maxLength: 30, size: "max" }),
      fc.integer({ min: 1, max: 100 }),
      fc.constantFrom(1, 100, 400, 1500, 1e8),
      fc.constantFrom(1, 8),
      async (...parameters) => {
        sketches += (await expectModel(...parameters)).sketches;
      },
    ),
    { seed: 1, numRuns: 600 },
  );
  expect(sketches).toBeGreaterThan(300);
});

const inBatches = (events, size) =>
  range(Math.ceil(events.length / size)).map((batch) => events.slice(batch * size, (batch + 1) * size));

test.for([
  ["part of the filter", 4000, 1],
  ["the filter", 20_000, 1],
  ["the filter, and time runs backwards", 40_000, -1],
  ["the index", 1e8, 1],
])("it agrees while time moves on and claims are shed, with room for %s", async ([_, budgetBytes, direction]) => {
  const below = seeded(budgetBytes);
  const events = range(20_000).map((index) => ({
    key: below(10) === 0 ? 1 : index - below(4000),
    time: below(2000) === 0 ? below(2) * 1e12 : direction * (index - below(50)),
  }));
  const batches = inBatches(events, 100).map((events) => ({ events }));
  expect((await expectModel(batches, 2500, budgetBytes)).sketches > 0).toBe(budgetBytes < 1e8);
});

/** A window in a budget, and a way to give it `count` new keys, a millisecond apart. Returns how many it asked for. */
function growingWindow(budget, windowMs = 1e6) {
  const store = arrayStore();
  const window = new DedupWindow(windowMs, store, budget);
  async function add(count) {
    const { keys } = store.asked;
    const events = range(count, store.stored.length + 100).map((key) => ({ key, time: key }));
    for (const batch of inBatches(events, 100)) await pass(window, store, batch);
    store.land();
    return store.asked.keys - keys;
  }
  return { window, store, add };
}

test("past the index, the store is asked only for old repeats, while the filter grows and while it sheds", async () => {
  const budget = new ClaimBudget(60_000);
  const { window, store, add } = growingWindow(budget, 10_000);
  await add(12_000);
  const { sketches } = store.asked;
  expect(await add(15_000)).toBe(0);
  await pass(
    window,
    store,
    [20_000, 25_000, 500].map((key) => ({ key, time: 27_100 })),
  );
  store.land();
  expect([store.stored.length, store.asked.sketches]).toEqual([27_001, sketches]);
  expect(budget.heldBytes).toBeLessThanOrEqual(60_000);
});

test.each([
  [45, 6],
  [300, 1],
])("after a restart, batches of %i load the filter in %i parts, and find the repeats of each", async (size, parts) => {
  const { store, add } = growingWindow(new ClaimBudget());
  await add(9000);
  const window = new DedupWindow(1e6, store, new ClaimBudget(100_000));
  for (const batch of range(9)) {
    const { sketched } = store.asked;
    const keys = [...range(size).map((index) => (9000 / size) * index + 100 + batch), 20_000 + batch];
    await pass(
      window,
      store,
      keys.map((key) => ({ key, time: 10_000 })),
    );
    expect(store.asked.sketched - sketched).toBeLessThan(12_000 / parts);
  }
  expect(store.asked.sketches).toBe(parts);
  store.land();
  expect([store.stored.length, window.held]).toEqual([9009, 9009]);
});

test.each([1e8, 60_000])("claims that have expired leave a memory of %i bytes", async (budgetBytes) => {
  const budget = new ClaimBudget(budgetBytes);
  const { window, add } = growingWindow(budget);
  await add(5000);
  expect(window.held).toBe(5000);
  await window.forgetBefore(1e6);
  expect([window.held, budget.heldBytes]).toEqual([0, 0]);
});

test("busy windows share the memory and keep their filters, and an idle one gives its part up", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers());
  const budget = new ClaimBudget(120_000);
  const [first, second] = [growingWindow(budget), growingWindow(budget)];
  await first.add(9000);
  const inTurn = async (turns) => {
    let asked = 0;
    for (const _ of range(turns)) asked += (await first.add(100)) + (await second.add(100));
    return asked;
  };
  await inTurn(25);
  expect(await inTurn(5)).toBe(0);
  vi.advanceTimersByTime(60_000);
  await second.add(17_000);
  expect([await second.add(1000), first.window.held, second.window.held]).toEqual([0, 0, 21_000]);
});

test("through the connector, over several syncs, it agrees too", async () => {
  const below = seeded(3);
  const events = range(6000).map((serial) => ({
    serial,
    key: below(20) === 0 ? null : below(300),
    time: 1.7e12 + serial * 10 - below(3) * below(20_000),
  }));
  const target = destination({
    record_window_size: 700,
    ...settings({ dedup: { key: ["key"], window: "5s", time_field: "time" } }),
  });
  for (const from of [0, 2000, 4000]) {
    await target.sync(
      stream({ serial: INTEGER, key: INTEGER, time: INTEGER }),
      events.slice(from, from + 2000).map((event) => record(event)),
    );
  }
  expect((await target.rows("toInt32(serial)")).flat()).toEqual(keptByModel(events, 5000).map(({ serial }) => serial));
});

test.for([
  ["time", {}],
  ["another column", { order_by: "key" }],
])("past its budget and through a kill, the connector agrees, in a table sorted by %s", async ([_, layout]) => {
  const events = longStream(150_000);
  // Two of three loads of the filter fail: one as an old server ends a result that it cannot finish, and one by a cut.
  const error = Buffer.from("Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)\n");
  let loads = 0;
  const { port, calls } = await startProxy(inject("connection"), async ({ sql, forward }) => {
    const reply = await forward();
    if (!sql.startsWith("SELECT toUInt64(_weir_window_key)") || ++loads % 3 === 0) return reply;
    return loads % 3 === 1 ? { ...reply, body: Buffer.concat([reply.body.subarray(0, 100_001), error]) } : undefined;
  });
  const target = destination({
    ...{ port, record_window_size: 5000, memory_mb: 1 },
    ...settings({ dedup: { key: ["key"], window: "80s" }, ...layout }),
  });
  const catalog = stream({ serial: INTEGER, key: INTEGER });
  const records = events.map(({ time, ...data }) => record(data, { emitted_at: time }));
  const killed = target.start(catalog).send(records.slice(0, 90_000), state(1));
  await killed.echoed(1);
  await killed.kill();
  const callsBefore = calls.length;
  await target.sync(catalog, records.slice(90_000));
  expect((await target.rows("toInt32(serial)")).flat()).toEqual(
    keptByModel(events, 80_000).map(({ serial }) => serial),
  );
  const lookups = calls.slice(callsBefore).flatMap(({ sql }) => /FROM numbers\((\d+)\)/.exec(sql)?.[1] ?? []);
  expect(Number(lookups.at(-1))).toBeLessThan(500);
  expect(loads).toBeGreaterThanOrEqual(6);
});

async function connect(changes = {}) {
  const { config } = parseDestinationConfig({ ...inject("connection"), ...changes });
  const server = await ClickHouse.connect(config, { graceMs: 0, warn: console.warn });
  onTestFinished(() => server.close());
  return server;
}

test.for([
  ["max_rows_to_read", "read_overflow_mode"],
  ["max_result_rows", "result_overflow_mode"],
  ["max_rows_in_set", "set_overflow_mode"],
])("a profile's %s cannot cut an answer short", async ([limit, mode]) => {
  const sql = "SELECT number FROM numbers(300000) WHERE number + 1 IN (SELECT number FROM numbers(300000))";
  const { port } = await startProxy(inject("connection"), (call) => {
    if (!call.sql.startsWith(sql)) return call.forward();
    call.parameters.set(limit, "1000");
    if (!call.parameters.has(mode)) call.parameters.set(mode, "break");
    return call.forward();
  });
  await expect((await connect({ port })).rows(sql)).rejects.toThrow(/Limit/i);
});

test("a streamed result that fails on the way gives only rows, and then an error", async () => {
  const pieces = (await connect()).stream("SELECT number + throwIf(number = 900000) FROM numbers(1000000)", 8);
  let count = 0;
  const readAll = async () => {
    for await (const rows of pieces) {
      count += rows.length / 8;
      expect(rows.readUInt32LE(rows.length - 8)).toBe(count - 1);
    }
  };
  await expect(readAll()).rejects.toThrow(/throwIf|aborted/);
  expect(count).toBeGreaterThan(0);
});

test("a table gives its claims in each form, for times of any size", async () => {
  const times = [-4e12, -4097, -4096, -1, 0, 1, 4095, 4096, 1.7e12, 1.7e12 + 1, 2.5e14];
  const events = [{ key: null, time: 0 }, ...times.map((time, index) => ({ key: index + 20, time }))];
  const { database } = destination();
  const server = await connect();
  await server.command(`CREATE DATABASE ${database}`);
  await server.command(
    `CREATE TABLE ${database}.claims (_weir_window_key UInt128, _weir_window_time Int64,
     INDEX by_time _weir_window_time TYPE minmax GRANULARITY 1) ENGINE = MergeTree ORDER BY tuple() SETTINGS index_granularity = 1`,
  );
  const claims = Buffer.concat(events.map(claimOf));
  await server.insert(`INSERT INTO ${database}.claims FORMAT RowBinary`, claims, {});
  const store = tableClaims(server, { database, name: "claims" });
  const timesOf = (bytes) => range(bytes.length / 24).map((index) => Number(bytes.readBigInt64LE(index * 24 + 16)));
  const all = [-5e12, Number.POSITIVE_INFINITY];
  expect([await store.count(all), await store.sample(all, 1)]).toEqual([times.length, times]);
  expect(await store.load([-1, 4096])).toEqual(claims.subarray(4 * 24, 8 * 24));

  const keys = Buffer.concat([...events.map((event) => claimOf(event).subarray(0, 16)), Buffer.alloc(320_000, 255)]);
  for (const time of times) {
    const ranges = [time, 1.7e12].map((from) => [from, from + 1]);
    for (const width of [1, 4096]) {
      const found = timesOf(
        await store.find(
          keys,
          ranges.map(([from, to]) => [from, to + width - 1]),
        ),
      );
      expect(found).toEqual(expect.arrayContaining([time, 1.7e12]));
    }
  }
  expect(timesOf(await store.find(claimOf(events[3]).subarray(0, 16), [[-5e12, 3e14]]))).toEqual([-4096]);

  for (const [from, to] of [all, [-4097, 4097]]) {
    const sketched = [];
    let unit = 0;
    await store.sketch([from, to], async ({ buffer, byteOffset, byteLength }, unitMs) => {
      sketched.push(Buffer.from(new Uint8Array(buffer, byteOffset, byteLength)));
      unit = unitMs;
    });
    const expected = events
      .filter(({ key, time }) => key !== null && time >= from && time < to)
      .map(({ key, time }) =>
        claimOf({ key, time: Math.floor(time / unit) * unit })
          .fill(0, 8, 16)
          .fill(1, 8, 9),
      );
    expect(Buffer.concat(sketched)).toEqual(Buffer.concat(expected));
  }
});

test("the hash is MurmurHash3, by the verification value of its reference test suite", () => {
  const [key, hashes, result] = [new ByteWriter(), new ByteWriter(), new ByteWriter()];
  for (const length of range(256)) {
    murmur128(key, 256 - length, hashes);
    key.byte(length);
  }
  murmur128(hashes, 0, result);
  expect(result.written().readUInt32LE()).toBe(0xb3ece62a);
});

test("stored fingerprints never change", () => {
  const [input, out] = [new JsonInput(Buffer.from("12.50")), new ByteWriter()];
  new KeyFingerprint([{ path: ["id"], span: scanDocument(input), sameness: Sameness.Number }]).write(input, out);
  expect(out.written().toString("hex")).toBe("e469fcf8076489a3dcc5f55ddcc5f55d");
});
