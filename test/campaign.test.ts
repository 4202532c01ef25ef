import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { needsKafka } from "./support/kafka.ts";
import { needsPostgres } from "./support/scheduler.ts";

const CAMPAIGN = fileURLToPath(new URL("../dist/bench/campaign/main.js", import.meta.url));

test("every kind of fault, once, loses and doubles no row", { timeout: 480_000 }, async (context) => {
  needsKafka(context);
  needsPostgres(context);
  const args = [CAMPAIGN, "--seed", process.env.WEIR_TEST_SEED ?? "1"];
  const { code, stdout, stderr } = await promisify(execFile)(process.execPath, args, { signal: context.signal }).catch(
    (failure) => failure,
  );
  expect(code, stdout + stderr).toBeUndefined();
  expect(stdout).not.toMatch(/^\| [^|]+ \| 0 \|/m);
  expect(stdout.match(/^\| \w+ \| [\d,]+ \| 0 \| 0 \|$/gm)).toHaveLength(6);
});
