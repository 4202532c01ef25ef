import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchDirectory } from "../../support/connector.ts";

test("a commit syncs the embedded store's log, and a checkpoint its tables", async () => {
  const { fsyncSync } = fs;
  const synced = new Set();
  const spy = vi.spyOn(fs, "fsyncSync").mockImplementation((fd) => {
    synced.add(fs.fstatSync(fd).ino);
    fsyncSync(fd);
  });
  syncBuiltinESMExports();
  onTestFinished(() => spy.mockRestore());
  const { openPGlite } = await import("../../../dist/scheduler/store/embedded.js");
  const directory = join(scratchDirectory(), "store");
  const store = await openPGlite(directory);
  const isSynced = async (pathSql) => {
    const [{ path }] = (await store.query(`select ${pathSql} as path`)).rows;
    return synced.has(fs.statSync(join(directory, path)).ino);
  };
  await store.exec("create table t (n integer)");
  synced.clear();
  await store.exec("insert into t values (1)");
  expect(await isSynced("'pg_wal/' || pg_walfile_name(pg_current_wal_lsn())")).toBe(true);
  await store.exec("checkpoint");
  expect(await isSynced("pg_relation_filepath('t')")).toBe(true);
  await store.close();
});
