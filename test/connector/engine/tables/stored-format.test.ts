import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { destination } from "../../../support/connector.ts";
import { dedupeStream, INTEGER, records, STRING, settings } from "../../../support/messages.ts";

// The fixture is what a release stored. It never changes.
test("a table of format 1 opens unchanged, with its window, versions and deletes", async () => {
  const target = destination({ cdc_deletes: "hard", ...settings({ dedup: { key: ["id", "the rev"], window: "1h" } }) });
  const stored = readFileSync(new URL("../../../fixtures/format-1.sql", import.meta.url), "utf8");
  for (const statement of stored.replaceAll("`fx`", target.database).split(";\n").filter(Boolean))
    await target.sql(statement);
  const keyed = dedupeStream({ id: INTEGER, "the rev": INTEGER, _ab_cdc_deleted_at: STRING }, ["id"], "the rev");
  expect(await target.plan(keyed)).toBe("");
  const run = await target.sync(
    keyed,
    records({ id: 1, "the rev": 5 }, { id: 1, "the rev": 4 }, { id: 2, "the rev": 4 }),
  );
  expect(run.stdout).toContain("2 written, 1 duplicates");
  expect(await target.rows("id, the_rev", "events_current")).toEqual([["1", "5"]]);
});
