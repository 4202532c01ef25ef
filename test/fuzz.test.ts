import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { TARGETS } from "../dist/tools/fuzz/targets/index.js";
import { shrink, tryInput } from "../dist/tools/fuzz/trial.js";

test("a short run of the fuzzer reaches every parser, and finds nothing", { timeout: 600_000 }, async () => {
  const args = ["dist/tools/fuzz/main.js", "--cases", "100", "--seed", "1"];
  const { stdout } = await promisify(execFile)(process.execPath, args).catch((failure) => failure);
  expect(stdout.trim().split("\n").slice(1)).toEqual(
    Object.keys(TARGETS).map((name) => expect.stringMatching(`^${name}: [1-9]\\d* taken, \\d+ refused, 0 findings$`)),
  );
});

test("the fuzzer tells a refusal from another error, and shrinks the input of that", async () => {
  const target = { refusals: [SyntaxError], check: (bytes) => JSON.parse(bytes).length };
  const kindOf = async (text) => (await tryInput(target, Buffer.from(text))).kind;
  expect(await tryInput(target, Buffer.from("{"))).toBe("refused");
  expect(await kindOf("null")).toMatch(/^TypeError/);
  expect(`${await shrink(Buffer.from("   null  "), async (bytes) => Boolean(await kindOf(bytes)))}`).toBe("null");
});
