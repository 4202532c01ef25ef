import { once } from "node:events";
import type { Session } from "../runtime/session.ts";
import { Sync } from "../runtime/sync.ts";
import { hasStrays } from "../store/replicas.ts";
import { StrayError } from "./split.ts";

const LOOK_MS = 500;

/** Reads a replica's share. One that meets a stray notes it and waits, and the first then starts over, to regroup. */
export async function readShare(session: Session, isBounded: boolean): Promise<void> {
  const { db, lease } = session;
  const { share } = session.ledger.progress;
  const isFirst = lease.replica === 0;
  const stopIfAsked = async () => (await hasStrays(db, lease.id)) && lease.stop();
  const isWatching = isFirst && Object.values(share?.deals ?? {}).some(({ split }) => split);
  // A store that fails shows in the heartbeat.
  const timer = isWatching ? setInterval(() => stopIfAsked().catch(() => {}), LOOK_MS) : undefined;
  lease.ending.signal.addEventListener("abort", () => clearInterval(timer));
  try {
    await new Sync(session).read(isBounded);
  } catch (error) {
    if (!(error instanceof StrayError && share)) throw error;
    await session.ledger.save({ share: { ...share, stray: error.stray } });
    if (isFirst) lease.stop();
    if (!lease.stopping.signal.aborted) await once(lease.stopping.signal, "abort");
  } finally {
    clearInterval(timer);
  }
}
