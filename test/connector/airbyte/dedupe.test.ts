import { describe, expect, test } from "vitest";
import { destination } from "../../support/connector.ts";
import {
  dedupeStream,
  EMITTED_AT,
  INTEGER,
  NUMBER,
  OBJECT,
  range,
  record,
  records,
  STRING,
  seeded,
  settings,
  stream,
  TIMESTAMP,
} from "../../support/messages.ts";

const CDC = { _ab_cdc_deleted_at: STRING };
const DELETED = { _ab_cdc_deleted_at: "2024-06-01T00:00:00Z" };

/** What FINAL shows, which a full merge must not change. */
async function finalRows(target, columns) {
  const rows = await target.rows(columns, "events FINAL");
  await target.sql(`OPTIMIZE TABLE ${target.database}.events FINAL`);
  expect(await target.rows(columns, "events FINAL")).toEqual(rows);
  return rows;
}

describe("the right version wins", () => {
  // Each list is in rising order.
  test.each([
    ["integer", INTEGER, ["null", "-5", "0", "9007199254740992", "9007199254740993"]],
    ["decimal", NUMBER, ["null", "-1e20", "-0.5", "1.000000001", "1.000000002", "1e28"]],
    ["date", { type: "string", format: "date" }, ["null", '"1950-01-01"', '"2020-01-01"']],
    [
      "timestamp",
      TIMESTAMP,
      ["null", '"1950-01-01T00:00:00Z"', '"2020-01-01T05:00:00+05:00"', '"2020-01-01T00:00:00.000001Z"'],
    ],
    ["text", STRING, ["null", '"a"', '"ab"', '"b"', `"${"z".repeat(40)}"`, '"é"']],
    [
      "text of timestamps",
      STRING,
      ['"2020-01-01"', '"2020-01-01T05:00:01+05:00"', '"2020-01-01T00:00:02Z"', '"2020-01-01T00:00:02.000001Z"'],
    ],
    ["text of numbers", STRING, ['"0"', '"0.5"', '"9"', '"9.5"', '"010"', '"10.25"', '"100"']],
  ])("by a %s cursor, in either order of arrival, and on a tie the later", async (_, schema, cursors) => {
    const target = destination({ record_window_size: 5 });
    const version = (id, cursor, name) => record(`{"id":${id},"cursor":${cursor},"name":"${name}"}`);
    const lines = cursors
      .slice(1)
      .flatMap((higher, index) => [
        version(index * 3, cursors[index], "loser"),
        version(index * 3, higher, "winner"),
        version(index * 3 + 1, higher, "winner"),
        version(index * 3 + 1, cursors[index], "loser"),
        version(index * 3 + 2, cursors[index], "loser"),
        version(index * 3 + 2, cursors[index], "winner"),
      ]);
    await target.sync(dedupeStream({ id: INTEGER, cursor: schema, name: STRING }, ["id"], "cursor"), lines);
    expect(await finalRows(target, "toInt32(id), name")).toEqual(range(lines.length / 2).map((id) => [id, "winner"]));
    expect(await target.types()).toMatchObject({ id: "Int64", cursor: expect.stringMatching(/^Nullable/) });
  });

  test("with no cursor, by emitted_at and then by arrival, across syncs", async () => {
    const target = destination();
    const keyed = dedupeStream({ id: STRING, name: STRING }, ["id"]);
    await target.sync(keyed, [
      record({ id: "a", name: "winner" }, { emitted_at: EMITTED_AT + 1 }),
      record({ id: "b", name: "loser" }),
    ]);
    await target.sync(keyed, records({ id: "a", name: "loser" }, { id: "b", name: "winner" }));
    expect(await finalRows(target, "id, name")).toEqual([
      ["a", "winner"],
      ["b", "winner"],
    ]);
  });

  test.each([
    ["Postgres", { _ab_cdc_lsn: NUMBER }, [{ _ab_cdc_lsn: 99 }, { _ab_cdc_lsn: 100 }]],
    [
      "SQL Server",
      { _ab_cdc_lsn: STRING },
      [{ _ab_cdc_lsn: "0000002d:00000ab8:0009" }, { _ab_cdc_lsn: "0000002d:00000ab8:000a" }],
    ],
    [
      "MySQL",
      { _ab_cdc_log_file: STRING, _ab_cdc_log_pos: NUMBER },
      [
        { _ab_cdc_log_file: "bin.999999", _ab_cdc_log_pos: 900 },
        { _ab_cdc_log_file: "bin.1000000", _ab_cdc_log_pos: 4 },
      ],
    ],
  ])("by %s's log position, not by the cursor of a replay", async (_, position, [earlier, later]) => {
    const target = destination();
    const keyed = dedupeStream(
      { id: INTEGER, name: STRING, _ab_cdc_cursor: INTEGER, ...CDC, ...position },
      ["id"],
      "_ab_cdc_cursor",
    );
    const versions = [{ name: "winner", ...later }, { name: "replay", ...earlier }, { name: "snapshot" }];
    await target.sync(
      keyed,
      versions.map((data, index) => record({ id: 1, _ab_cdc_cursor: index, ...data })),
    );
    expect(await finalRows(target, "name")).toEqual([["winner"]]);
  });
});

test("a key that is null or does not fit merges with no other, and that is recorded", async () => {
  const target = destination();
  const pairs = [
    [0, ""],
    [null, null],
    [null, null],
    [1, null],
    [1, ""],
    ["x", "a"],
    ["y", "a"],
    [1, null],
    ["y", "a"],
  ];
  await target.sync(
    dedupeStream({ a: INTEGER, b: STRING, n: INTEGER }, ["a", "b"]),
    pairs.map(([a, b], n) => record({ a: a ?? undefined, b, n })),
  );
  expect(await finalRows(target, "toInt32(n), JSONLength(_airbyte_meta, 'changes')::Int32")).toEqual([
    [0, 0],
    [1, 2],
    [2, 2],
    [4, 0],
    [5, 1],
    [7, 1],
    [8, 1],
  ]);
});

test("a key and a cursor may be nested", async () => {
  const target = destination();
  const about = { type: "object", properties: { id: INTEGER, rev: INTEGER } };
  const keyed = dedupeStream({ about, n: INTEGER }, ["about.id"], "about.rev");
  await target.sync(
    stream({ about, n: INTEGER }),
    records({ n: 1, about: { id: 1, rev: 10 } }, { n: 2, about: { id: 2, rev: 1 } }, { n: 3 }),
  );
  await target.sync(
    keyed,
    records({ n: 4, about: { id: 1, rev: 9 } }, { n: 5, about: { id: 2, rev: 1 } }, { n: 6, about: {} }),
  );
  expect((await finalRows(target, "toInt32(n)")).flat()).toEqual([1, 3, 5, 6]);
  expect(Object.keys(await target.types()).slice(4)).toEqual(["about", "n"]);
  expect(await target.plan(keyed)).toBe("");
});

describe("deletes", () => {
  const keyed = dedupeStream({ id: INTEGER, name: STRING, at: TIMESTAMP, _ab_cdc_lsn: NUMBER, ...CDC }, ["id"], "at");
  const update = (id, lsn) => record({ id, name: `v${lsn}`, _ab_cdc_lsn: lsn });
  const remove = (id, lsn) => record({ id, _ab_cdc_lsn: lsn, ...DELETED });

  test.each([
    [
      "soft",
      [
        ["1", null],
        ["2", "v5"],
        ["3", null],
      ],
    ],
    ["hard", [["2", "v5"]]],
  ])("%s: a replayed update does not revive a row, and a later insert does", async (cdc_deletes, expected) => {
    const target = destination({ cdc_deletes });
    await target.sync(keyed, [update(1, 1), update(2, 2), remove(1, 3), remove(2, 4), remove(3, 4)]);
    await finalRows(target, "id");
    await target.sync(keyed, [update(1, 1), update(2, 5)], settings({ order_by: ["name"] }));
    expect(await finalRows(target, "id, name")).toEqual(expected);
    expect(await target.rows("id, name", "events_current")).toEqual([["2", "v5"]]);
  });

  test("soft can become hard, and back", async () => {
    const target = destination();
    await target.sync(keyed, [update(1, 1), remove(1, 2), update(2, 3)]);
    await target.sync(keyed, [], { cdc_deletes: "hard" });
    expect(await finalRows(target, "id")).toEqual([["2"]]);
    await target.sync(keyed, []);
    expect(await finalRows(target, "id")).toEqual([["1"], ["2"]]);
  });

  test.each([
    [TIMESTAMP, "2024-01-01T00:00:00Z"],
    [STRING, "2024-01-01T00:00:00Z"],
    [STRING, "v1"],
    [INTEGER, 7],
  ])("one that carries only the key beats a row with the cursor %j", async (schema, cursor) => {
    const target = destination({ cdc_deletes: "hard" });
    const live = (id) => ({ id, cursor });
    await target.sync(
      dedupeStream({ id: INTEGER, cursor: schema, ...CDC }, ["id"], "cursor"),
      records(live(1), live(2), { id: 1, ...DELETED }, live(1)),
    );
    expect(await finalRows(target, "id")).toEqual([["2"]]);
  });

  test("the window never drops one", async () => {
    const target = destination(settings({ dedup: { key: ["id", "_ab_cdc_lsn"], window: "1h" } }));
    await target.sync(keyed, [update(1, 1), update(1, 1), remove(1, 1)]);
    expect([await target.rows("name"), await target.rows("id", "events_current")]).toEqual([[["v1"], [null]], []]);
  });
});

test.each(["soft", "hard"])(
  "%s deletes: FINAL has one row per key while sort and partition columns change",
  async (cdc_deletes) => {
    const below = seeded(cdc_deletes.length);
    const target = destination({
      cdc_deletes,
      record_window_size: 50,
      ...settings({ order_by: ["tenant", "at"], partition_by: "toYYYYMM(at)" }),
    });
    const keyed = dedupeStream(
      { id: INTEGER, n: INTEGER, tenant: STRING, at: TIMESTAMP, _ab_cdc_lsn: NUMBER, ...CDC },
      ["id"],
    );
    const model = new Map();
    for (const sync of range(3)) {
      const changes = range(200, sync * 200).map((n) => {
        const body =
          below(6) === 0
            ? DELETED
            : { tenant: [null, "a", "b"][below(3)], at: [null, "2024-01-05", "2024-02-05"][below(3)] };
        return { id: below(60), n, _ab_cdc_lsn: n - below(2) * below(150), ...body };
      });
      for (const change of changes)
        if (!(model.get(change.id)?._ab_cdc_lsn > change._ab_cdc_lsn)) model.set(change.id, change);
      await target.sync(keyed, records(...changes));
      const winners = [...model.values()].sort((a, b) => a.id - b.id);
      const live = winners.filter((change) => !change._ab_cdc_deleted_at);
      const asRows = (all) => all.map(({ id, n }) => [id, n]);
      expect(await target.rows("toInt32(id), toInt32(n)", "events_current")).toEqual(asRows(live));
      expect(await finalRows(target, "toInt32(id), toInt32(n)")).toEqual(
        asRows(cdc_deletes === "soft" ? winners : live),
      );
    }
  },
);

test.each(["append", "append_dedup", "overwrite"])(
  "%s: nulls in sort, partition and TTL columns neither fail nor expire",
  async (mode) => {
    const options = {
      dedup: { key: ["id", "n"], window: "1h", time_field: "created_at" },
      order_by: ["tenant", "created_at"],
      partition_by: "toYYYYMM(created_at)",
      ttl: "created_at + INTERVAL 90 DAY",
      columns: [{ name: "status", type: "LowCardinality(String)" }],
    };
    const target = destination(settings(options));
    const fields = { id: INTEGER, n: INTEGER, tenant: STRING, created_at: TIMESTAMP, status: STRING, about: OBJECT };
    const times = [null, new Date().toISOString(), "2250-01-01", "2020-01-01", "1950-01-01"];
    await target.sync(
      dedupeStream(fields, ["id"], undefined, { destination_sync_mode: mode }),
      times.map((created_at, id) => record({ id, created_at, status: null })),
    );
    await target.sql(`OPTIMIZE TABLE ${target.database}.events FINAL`);
    expect((await target.rows("toInt32(id)")).flat()).toEqual([0, 1, 2]);
    expect(await target.table()).toMatchObject({
      partition_key: "toYYYYMM(created_at)",
      sorting_key: expect.stringMatching(/^tenant, created_at/),
    });
  },
);

describe("deletes through a change of layout", () => {
  const fields = { id: INTEGER, b: INTEGER, rev: INTEGER, at: TIMESTAMP, ...CDC };

  test.each([
    [["id", "b"], ["b", "id"], [["2", "3"]]],
    [
      ["id"],
      ["id", "b"],
      [
        ["2", "2"],
        ["2", "3"],
      ],
    ],
  ])("a hard delete outlives a change of key from %j to %j", async (from, to, expected) => {
    const target = destination({ cdc_deletes: "hard" });
    const first = { id: 1, b: 1, rev: 1 };
    await target.sync(
      dedupeStream(fields, from, "rev"),
      records(first, { ...first, rev: 5, ...DELETED }, { id: 2, rev: 2 }),
    );
    await target.sync(dedupeStream(fields, to, "rev"), records(first, { id: 2, rev: 3 }));
    expect(await finalRows(target, "id, rev")).toEqual(expected);
  });

  test("a key that was deleted under an earlier cursor can come back", async () => {
    const target = destination();
    await target.sync(dedupeStream(fields, ["id"], "at"), records({ id: 1, at: "2024-01-01", ...DELETED }));
    const changed = dedupeStream(fields, ["id"], "rev");
    await target.sync(changed, records({ id: 1, rev: 99 }, { id: 2, rev: 1 }, { id: 2, ...DELETED }));
    await target.sync(changed, [], settings({ order_by: ["id"] }));
    expect(await target.rows("id, rev", "events_current")).toEqual([["1", "99"]]);
  });

  test("the column that marks them stays nullable, whatever type is chosen", async () => {
    const target = destination({
      cdc_deletes: "hard",
      ...settings({ columns: [{ name: "_ab_cdc_deleted_at", type: "DateTime64(3)" }] }),
    });
    await target.sync(dedupeStream(fields, ["id"]), records({ id: 1 }, { id: 2, ...DELETED }));
    expect(await target.rows("id", "events_current")).toEqual([["1"]]);
  });
});

test("a stream may have the name of another's view", async () => {
  const target = destination();
  await target.sync(
    [dedupeStream({ id: INTEGER }, ["id"]), stream({ id: INTEGER }, { name: "events_current" })],
    [record({ id: 1 }, { stream: "events_current" })],
  );
  expect(await target.rows("id", "events_current")).toEqual([["1"]]);
});
