import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, inject, test } from "vitest";
import { ClickHouse } from "../../../../connector/engine/clickhouse/client.ts";
import { KeyFingerprint, murmur128, Sameness } from "../../../../connector/engine/dedup/fingerprint.ts";
import { tableClaims } from "../../../../connector/engine/dedup/table-claims.ts";
import { ClaimBudget, DedupWindow } from "../../../../connector/engine/dedup/window.ts";
import { ByteWriter } from "../../../../connector/engine/records/byte-writer.ts";
import { JsonInput, scanDocument } from "../../../../connector/engine/records/json-input.ts";
import { RowBatch } from "../../../../connector/engine/records/row-batch.ts";
import { parseDestinationConfig } from "../../../../spec/destination-config.ts";
import { destination } from "../../../support/connector.ts";
import { INTEGER, range, record, seeded, settings, stream } from "../../../support/messages.ts";

/** The rule, written plainly. */
function keptByModel(events, windowMs) {
  const kept = new Map();
  return events.filter(({ key, time }) => {
    if (key === null) return true;
    const times = kept.get(key) ?? [];
    if (times.some((other) => Math.abs(other - time) < windowMs)) return false;
    kept.set(key, [...times, time]);
    return true;
  });
}

function claimOf({ key, time }) {
  const claim = Buffer.alloc(24);
  if (key !== null) createHash("md5").update(String(key)).digest().copy(claim);
  // Keys that share their first word share a slot of the index.
  if (key !== null && key % 3 === 0) claim.writeInt32LE(7);
  claim.writeBigInt64LE(BigInt(time), 16);
  return claim;
}

/** Runs batches through a window, which is started afresh where a batch says so. Returns the claims kept. */
async function keptByWindow(batches, windowMs, claimsMax) {
  const stored = [];
  const within = (from, to) =>
    stored.filter(
      (claim) => claim.readInt32LE() !== 0 && claim.readBigInt64LE(16) >= from && claim.readBigInt64LE(16) < to,
    );
  const store = {
    count: async (from, to) => within(from, to).length,
    load: async (from, to, keys) =>
      Buffer.concat(within(from, to).filter((claim) => !keys || keys.includes(claim.subarray(0, 16)))),
  };
  let window = new DedupWindow(windowMs, store, new ClaimBudget(claimsMax));
  for (const { events, restarts } of batches) {
    if (restarts) window = new DedupWindow(windowMs, store, new ClaimBudget(claimsMax));
    const batch = new RowBatch([]);
    for (const event of events) {
      batch.out.text("x".repeat(Math.abs(event.time) % 5));
      for (const byte of claimOf(event)) for (const out of [batch.out, batch.claims]) out.byte(byte);
      batch.endRow();
      if (event.time % 7 === 0) window.tryInMemory(batch);
      // As when another window needs the memory.
      if (event.time % 997 === 13) window.forget();
    }
    if (events.length % 2 === 0) window.tryInMemory(batch);
    await window.dropDuplicates(batch);
    expect(batch.duplicates + batch.rowCount).toBe(events.length);
    for (const row of range(batch.rowCount))
      stored.push(Buffer.from(batch.out.bytes.subarray(batch.bounds[row + 1] - 24, batch.bounds[row + 1])));
  }
  return stored.map((claim) => claim.toString("hex"));
}

async function expectModel(batches, windowMs, claimsMax) {
  const expected = keptByModel(
    batches.flatMap(({ events }) => events),
    windowMs,
  );
  expect(await keptByWindow(batches, windowMs, claimsMax)).toEqual(
    expected.map((event) => claimOf(event).toString("hex")),
  );
}

test("the window agrees with the model for any order of times, any budget and any restarts", async () => {
  const event = fc.record({ key: fc.option(fc.nat(12), { freq: 10 }), time: fc.integer({ min: -50, max: 300 }) });
  const batch = fc.record({ events: fc.array(event, { maxLength: 25, size: "max" }), restarts: fc.boolean() });
  await fc.assert(
    fc.asyncProperty(
      fc.array(batch, { maxLength: 8 }),
      fc.integer({ min: 1, max: 100 }),
      fc.constantFrom(1, 20, 1e6),
      expectModel,
    ),
    { seed: 1, numRuns: 500 },
  );
});

test.each([300, 1e6])(
  "it agrees while time moves on and claims are evicted, with a budget of %i",
  async (claimsMax) => {
    const below = seeded(claimsMax);
    const event = (index) => ({
      key: below(10) === 0 ? 1 : index - below(400),
      time: below(2000) === 0 ? below(2) * 1e12 : index - below(50),
    });
    await expectModel(
      range(100).map((batch) => ({ events: range(200, batch * 200).map(event) })),
      250,
      claimsMax,
    );
  },
);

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

  // What the window asks once it is past its budget.
  const server = await ClickHouse.connect(parseDestinationConfig(inject("connection")).config, {
    graceMs: 0,
    warn: console.warn,
  });
  const claims = tableClaims(server, { database: target.database, name: "events" });
  const split = (bytes) =>
    range(bytes.length / 24)
      .map((index) => bytes.toString("hex", index * 24, index * 24 + 24))
      .sort();
  const all = split(await claims.load(0, Number.POSITIVE_INFINITY));
  const keys = [all[0], all.at(-1)].map((claim) => claim.slice(0, 32));
  const some = split(await claims.load(0, 2e12, Buffer.from(keys.join("") + "ff".repeat(16 * 20_000), "hex")));
  await server.close();
  expect(some).toEqual(all.filter((claim) => keys.includes(claim.slice(0, 32))));
});

test("a window that has gone idle gives up its memory to a busy one", async () => {
  const budget = new ClaimBudget(1200);
  const load = () => expect.unreachable("everything fits in memory");
  for (const _ of range(2)) {
    const window = new DedupWindow(1000, { count: async () => 0, load }, budget);
    for (const first of [0, 450]) {
      const batch = new RowBatch([]);
      for (const key of range(450, first)) {
        for (const byte of claimOf({ key, time: 0 })) batch.claims.byte(byte);
        batch.endRow();
      }
      await window.dropDuplicates(batch);
    }
    expect(budget.held).toBe(900);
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
