import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { MIGRATIONS } from "../../../dist/migrations/index.js";
import { until } from "../../support/connector.ts";
import { filePipeline } from "../../support/scheduler.ts";

const WORKERS = 4;

test("workers that start at once migrate the store once, and all serve", async (context) => {
  const { serve, store, environment } = await filePipeline(context);
  // A table of the same name holds them up, so every worker is inside its migration before any ends.
  const gate = new pg.Client(environment.DATABASE_URL);
  await gate.connect();
  onTestFinished(() => gate.end());
  await gate.query("begin; create table weir_migrations ()");
  const starting = Promise.all(Array.from({ length: WORKERS }, () => serve()));
  const waiting = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
  await until(async () => expect(await store(waiting)).toHaveLength(WORKERS));
  await gate.query("rollback");
  for (const { url } of await starting) expect((await fetch(`${url}/healthz`)).status).toBe(200);
  const applied = await store("select name from weir_migrations order by id");
  expect(applied.map(({ name }) => name)).toEqual(Object.keys(MIGRATIONS));
});

test("a worker refuses a newer store, and does not sign in", async (context) => {
  const { ask, refusal, store } = await filePipeline(context);
  await ask("list");
  await store("insert into weir_migrations (name) values ('999-future')");
  expect(await refusal("serve", "--port", "0")).toBe("The store was written by a newer Weir. Upgrade this one.");
  expect(await store("select from weir_workers")).toEqual([]);
});
