import { ConflictError, PauseError, SourceGapError, StuckBatchError } from "../errors.ts";
import type { Intent } from "../store/pipelines.ts";
import type { Session } from "./session.ts";
import { Sync } from "./sync.ts";

/** Returns what keeps the batch from being finished, if anything does. */
const trySettling = (session: Session, { acceptsLoss = false } = {}): Promise<Error | undefined> =>
  new Sync(session, acceptsLoss).settle().then(
    () => undefined,
    (error) =>
      [SourceGapError, StuckBatchError, PauseError].some((kind) => error instanceof kind)
        ? error
        : Promise.reject(error),
  );

/** The part of a batch whose rows would be doubled if it were read again. With no streams, there is none. */
function appendedPart(intent: Intent): Intent {
  const appends = (name: string) => intent.streams.some(({ source, mode }) => source === name && mode === "append");
  // A spool is whole, and the dead letters in one leave the store together.
  const isKept = (source: string) =>
    appends(source) || (intent.ranges.length === 0 && intent.streams.some(({ mode }) => mode === "append"));
  return {
    ...intent,
    streams: intent.streams.filter(({ source }) => isKept(source)),
    ranges: intent.ranges.filter(({ source }) => isKept(source)),
    positions: Object.fromEntries(Object.entries(intent.positions).filter(([source]) => isKept(source))),
  };
}

/**
 * Finishes the pending batch: whole, or else with what its sources have left of it. If that fails too, it is given up
 * only with `mayGiveUp`, since its rows that have landed stay.
 */
export async function clearPending(session: Session, mayGiveUp: boolean): Promise<void> {
  if (!(await trySettling(session))) return;
  session.log.warn("The batch that was in flight cannot be made again whole. What is left of it is loaded.");
  await session.ledger.amendIntent({ formerUuids: [], ...appendedPart(session.row.pending as Intent) });
  await session.rewind();
  const obstacle = await trySettling(session, { acceptsLoss: true });
  if (!obstacle) return;
  if (!mayGiveUp)
    throw new ConflictError(
      `The batch in flight cannot be finished, and reading it again would double any of its rows that have landed. Mend the cause, or give the batch up with a seek to another place than available. The cause: ${obstacle.message}`,
    );
  session.log.warn("That has failed too, so the batch is given up.");
  await session.giveUpPending();
}
