import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, inject, test } from "vitest";
import { sqlOn } from "../../../../dist/tools/clickhouse.js";
import { scratchDirectory, until } from "../../../support/connector.ts";

test("the embedded server dies with a parent that is killed", async () => {
  const module = new URL("../../../../dist/connector/engine/clickhouse/embedded.js", import.meta.url);
  const script = `const { startEmbeddedClickHouse } = await import(${JSON.stringify(module)});
    console.log(JSON.stringify((await startEmbeddedClickHouse({ directory: process.argv[1] })).connection));`;
  const parent = spawn(process.execPath, ["--input-type=module", "-e", script, scratchDirectory()]);
  const sql = sqlOn(JSON.parse(await once(parent.stdout, "data")));
  expect(await sql("SELECT 1 AS one")).toEqual([{ one: 1 }]);
  parent.kill("SIGKILL");
  await until(() => expect(sql("SELECT 1")).rejects.toThrow("fetch failed"));
});

test("without the password, nothing can be read", async () => {
  const sql = sqlOn({ ...inject("connection"), username: "default", password: "" });
  await expect(sql("SELECT * FROM file('users.xml', LineAsString)")).rejects.toThrow("ACCESS_DENIED");
  await expect(sql("CREATE DATABASE intruder")).rejects.toThrow("ACCESS_DENIED");
});
