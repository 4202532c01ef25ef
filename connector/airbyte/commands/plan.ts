import { formatStep } from "../../engine/tables/steps.ts";
import { readCatalog, readConfig } from "../files.ts";
import { isStaged, planOpening, planSwap } from "../refresh.ts";
import { resolveStreams } from "../streams.ts";
import { withServer } from "../with-server.ts";

/** Prints SQL for people to read, with remarks on stderr. It changes nothing. */
export async function plan(configPath: string, catalogPath: string): Promise<void> {
  const warn = console.error;
  const config = await readConfig(configPath, warn);
  const catalog = await readCatalog(catalogPath);
  await withServer(config, { graceMs: 0, warn }, async (server) => {
    let isUnchanged = true;
    for (const stream of await resolveStreams(server, config, catalog)) {
      const opening = await server.retrying(() => planOpening(server, config, stream));
      const lines = opening.steps.map(formatStep);
      if (isStaged(stream, opening)) {
        const swap = await server.retrying(() => planSwap(stream, opening));
        lines.push("-- When the sync has succeeded", ...swap.steps.map(formatStep));
      }
      for (const warning of opening.warnings) warn(warning);
      if (lines.length > 0) console.log([`-- Stream ${JSON.stringify(stream.label)}`, ...lines, ""].join("\n"));
      isUnchanged &&= lines.length === 0;
    }
    if (isUnchanged) warn("Nothing to change.");
  });
}
