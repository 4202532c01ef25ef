import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { counts, joinPipeline } from "../../support/scheduler.ts";

// The fixtures are what a release stored, when it was killed with a batch in flight. They never change.
test("a store of 001-pipelines goes on, with its pending batch, its dead letter, and its join's state and window", async (context) => {
  const forEver = { window: "36500d" };
  const { left, right, database, store, sql, run, rows, deadLetters, ask } = await joinPipeline(context, {
    left: { dedup: { key: "n", ...forEver } },
    join: { left: forEver, right: forEver },
  });
  const fixture = (name) =>
    readFileSync(new URL(`../../fixtures/${name}.sql`, import.meta.url), "utf8")
      .replaceAll("fx_database", database)
      .replaceAll("fx_left", left.name)
      .replaceAll("fx_right", right.name);
  await store(fixture("store-001"));
  for (const statement of fixture("store-001-tables").split(";\n").filter(Boolean)) await sql(statement);
  const loaded = (count) => Array(count).fill("loaded before");
  await left.send([...loaded(4), { id: 1, n: 1 }, { id: 1, n: 4 }]);
  await right.send([...loaded(1), { id: 2, role: "b" }]);
  expect(await run()).toEqual(counts({ read: 4, written: 3, duplicates: 1, right_records: 1 }));
  expect(await rows("toInt32(n), role")).toEqual([
    [1, "a"],
    [2, "b"],
    [3, "a"],
    [4, "a"],
  ]);
  expect(await deadLetters()).toMatchObject([{ record: "broken" }]);
  expect(await ask("status", "events")).toMatchObject({ dead_letters_kept: 1 });
});
