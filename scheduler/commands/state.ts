import { ConfigError } from "../../spec/parse.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { loadPipeline } from "../runtime/saved-pipeline.ts";
import { Session } from "../runtime/session.ts";
import { Sync } from "../runtime/sync.ts";
import { type AirbytePosition, formatStates, NO_STATES, parseStates, positionWith } from "../sources/airbyte/states.ts";
import { Inbox } from "../store/inbox.ts";
import { getPipeline, positionIn } from "../store/pipelines.ts";
import type { Call } from "./call.ts";
import { takingOver } from "./take-over.ts";

function airbyteSource({ sources, name }: Pipeline, wanted: string | undefined): string {
  const names = sources
    .filter((source) => source.airbyte && source.name === (wanted ?? source.name))
    .map((source) => source.name);
  if (names.length === 0)
    throw new ConfigError(`The pipeline ${name} has no Airbyte source${wanted ? ` named "${wanted}"` : ""}.`);
  if (names.length > 1) throw new ConfigError("The pipeline has several Airbyte sources. Name one with --source.");
  return names[0];
}

/** An Airbyte source's state, as JSON text in the form that its `--state` takes. With `set`, that replaces it first. */
export async function state(
  { host }: Call,
  { name, source, set }: { name: string; source?: string; set?: string },
): Promise<string> {
  const db = await host.store();
  const row = await getPipeline(db, name);
  const sourceName = airbyteSource(await loadPipeline(host, row), source);
  if (set === undefined)
    return (
      formatStates((positionIn(row.progress, sourceName) as AirbytePosition | undefined)?.states ?? NO_STATES) ?? "[]"
    );
  const states = parseStates(set);
  await takingOver(host, name, (lease, job) =>
    Session.with(host, lease, job, async (session) => {
      await new Sync(session).settle();
      // What it holds would bring the old state back.
      await new Inbox(db, lease, sourceName).empty();
      await session.ledger.save({
        positions: { ...session.ledger.progress.positions, [sourceName]: positionWith(states) },
      });
    }),
  );
  return formatStates(states) ?? "[]";
}
