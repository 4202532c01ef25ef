import { exec } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, inject, test } from "vitest";
import { sampleEvents } from "../examples/sample-events.ts";
import { scratchDirectory, until } from "./support/connector.ts";
import { needsKafka } from "./support/kafka.ts";
import { commandsIn } from "./support/scheduler.ts";

const pathTo = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const read = (path) => readFileSync(pathTo(path), "utf8");

/** A shell in a copy of the project's root, where the test's broker stands for the usual one. */
function shellWith(broker) {
  const cwd = scratchDirectory();
  symlinkSync(pathTo("dist"), join(cwd, "dist"));
  mkdirSync(join(cwd, "examples"));
  for (const path of ["examples/orders.yaml", "examples/logs.yaml", "examples/join.yaml"])
    writeFileSync(join(cwd, path), read(path).replaceAll("localhost:9092", broker));
  const env = { ...process.env, DATABASE_URL: "", WEIR_DATA_DIR: join(cwd, ".weir") };
  return async (command) =>
    (await promisify(exec)(command.replace("generate.js", `$& --broker ${broker}`), { cwd, env })).stdout;
}

test("the examples run as their README says, and store each event once", { timeout: 300_000 }, async (context) => {
  needsKafka(context);
  const shell = shellWith(inject("broker"));
  const steps = [...read("examples/README.md").matchAll(/```sh\n(.*?)\n```\s+```text\n(.*?)```/gs)];
  expect(steps).toHaveLength(4);
  for (const [, commands, expected] of steps) {
    let output = "";
    for (const command of commands.split("\n")) output = await shell(command);
    expect(output).toBe(expected);
  }

  const rows = async (query) => (await shell(`node dist/bin/scheduler.js sql "${query}"`)).trim().split("\n").sort();
  const expected = (events, toRow) => [...new Set(events)].map((event) => toRow(event).join("\t")).sort();
  const { customers, orders, logs } = sampleEvents(0);
  expect(await rows("SELECT id, customer_id, amount FROM orders")).toEqual(
    expected(orders, ({ id, customer_id, amount }) => [id, customer_id, amount]),
  );
  expect(await rows("SELECT * EXCEPT time FROM logs WHERE abs(now() - toDateTime(time)) < 86400")).toEqual(
    expected(
      logs.filter(({ level }) => level !== "debug"),
      (line) => [line.service.name, line.level.toUpperCase(), line.message, `{'route':'${line.attributes.route}'}`],
    ),
  );
  expect(await rows("SELECT id, amount, customer, email, country FROM customer_orders")).toEqual(
    expected(orders, ({ id, amount, customer_id }) => {
      const { name, email, country } = customers[customer_id - 1];
      return [id, amount, name, email.toLowerCase(), country];
    }),
  );

  await shell("node dist/examples/generate.js");
  const again = JSON.parse(await shell("node dist/bin/scheduler.js run examples/orders.yaml --json"));
  expect(again).toMatchObject({ read: 12_000, duplicates: 12_000, written: 0 });
});

test("the example of docs/push.md runs", async () => {
  const WEIR_DATA_DIR = scratchDirectory();
  const commands = commandsIn({ WEIR_DATA_DIR });
  const server = await commands.serve(pathTo("examples/pushed.yaml"));
  const [, post] = /^(curl .*)$/m.exec(read("docs/push.md"));
  const { stdout } = await promisify(exec)(post.replace("http://127.0.0.1:8080", server.url));
  expect(stdout).toBe('{"accepted":2}');
  await until(async () =>
    expect((await commands.attempt("sql", "SELECT id, message FROM pushed")).stdout).toBe("1\thello\n"),
  );
  expect(server.stderr).not.toMatch(/gRPC/);
  expect((await server.kill("SIGTERM")).code).toBe(0);
});
