#!/usr/bin/env node
import { runCli } from "./airbyte/cli.ts";

// After a failure, stdin may still be open.
process.exit(await runCli(process.argv.slice(2)));
