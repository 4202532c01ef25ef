import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, inject, test } from "vitest";
import { destination } from "./support/connector.ts";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");

test("the demo loads each event once", () => {
  const output = execFileSync(process.execPath, ["dist/examples/demo.js"], { encoding: "utf8" });
  expect(output).toMatch(/250,000 events, 41,667 of them repeats.*Read back 208,333 rows with 208,333 distinct ids/s);
});

test.each([
  ["examples/config.json", read("examples/config.json")],
  ["the config in the manual", /```json\n(.*?)```/s.exec(read("docs/connector.md"))[1]],
])("%s loads the README's record", async (_, config) => {
  const [, line] = /echo '(.*)'/.exec(read("README.md"));
  const target = destination({ ...JSON.parse(config), ...inject("connection"), database: `example_${config.length}` });
  await target.sync(read("examples/catalog.json"), [line, line]);
  expect(await target.rows("id, amount")).toEqual([["1", "9.99"]]);
});
