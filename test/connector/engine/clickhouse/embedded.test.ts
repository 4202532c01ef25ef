import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { startEmbeddedClickHouse } from "../../../../dist/connector/engine/clickhouse/embedded.js";
import { sqlOn, startServer } from "../../../../dist/tools/clickhouse.js";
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

test("a client that resets its connection does not take the server down", async () => {
  const server = await startServer();
  onTestFinished(server.stop);
  const socket = connect(Number(server.connection.port), server.connection.host);
  socket.write("G");
  await sleep(200);
  socket.resetAndDestroy();
  await sleep(1500);
  expect(await server.sql("SELECT 1 AS one")).toEqual([{ one: 1 }]);
});

test("a port that is taken is reported without a wait", { timeout: 30_000 }, async () => {
  const options = { directory: scratchDirectory(), httpPort: Number(inject("connection").port) };
  await expect(startEmbeddedClickHouse(options)).rejects.toThrow("Address already in use");
});
