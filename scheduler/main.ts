#!/usr/bin/env node
import { explain } from "../connector/engine/clickhouse/errors.ts";
import { printable } from "./cli/print.ts";
import { buildProgram } from "./cli/program.ts";
import { openLog } from "./log.ts";

// A reader such as `head` may leave early.
process.stdout.on("error", () => {});
try {
  await buildProgram().parseAsync();
} catch (error) {
  openLog().error(printable(explain(error)));
  process.exitCode = 1;
}
// Requests that were given up may still hold sockets.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write("", resolve))),
);
process.exit();
