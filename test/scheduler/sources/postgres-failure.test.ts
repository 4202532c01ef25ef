import { expect, test } from "vitest";
import { ids, postgresPipeline } from "./postgres-pipeline.ts";

test("a query that fails after many rows fails its run, and the last overwrite stays", async (context) => {
  const { run, rows, source, refusal, file } = await postgresPipeline(
    context,
    "create table size as select 2 as n; create view events as select id, 1 / (200000 - id) as x from generate_series(1, (select n from size)) id",
    { postgres: { tables: "events" } },
  );
  await run();
  await source("update size set n = 200000");
  expect(await refusal("run", file())).toMatch(/events" cannot be read: division by zero/);
  expect(await rows("id")).toEqual(ids(1, 2));
});
