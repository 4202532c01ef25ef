import type { Session } from "../runtime/session.ts";
import type { KafkaPosition } from "../sources/kafka/kafka-chunk.ts";
import type { Expiry, Progress } from "../store/pipelines.ts";
import { listReplicas } from "../store/replicas.ts";
import { topicPositions } from "./positions.ts";
import { ownsPartition, splitOf } from "./share.ts";

/** How far the replicas that split a topic have come. One that is behind may yet meet a stray whose twin another has. */
export interface Peers {
  /** Where the topic ends now. */
  ends: number[];
  /** The least among the others that have loaded keys lately, or have not read what the topic had at this one's last look. */
  watermarkMs: number;
  /** What has expired for all. */
  expiry: Omit<Expiry, "look">;
}

const NO_EXPIRY: Expiry = { floorMs: 0, beforeBatch: 0, look: { atMs: 0, watermarkMs: 0, batch: 0 } };

/** Nothing unless the topic is split. */
export async function askPeers(session: Session, source: string): Promise<Peers | undefined> {
  const { db, lease, ledger, job } = session;
  const split = splitOf(ledger.progress.share, source);
  const config = job.pipeline.sources.find(({ name }) => name === source);
  if (!split || !config) return undefined;
  const expiryOf = ({ expiries }: Progress) => (Object.hasOwn(expiries, source) ? expiries[source] : NO_EXPIRY);
  // The lag in the store says nothing of a replica that does not run.
  const { offsets: ends } = (await (await session.source(config)).seek(undefined, { to: "latest" })) as KafkaPosition;
  const { atMs, ends: lastEnds = ends } = expiryOf(ledger.progress).look;
  // A replica looks only when it has loaded keys, and may have missed one turn.
  const latelyMs = Date.now() - 2 * (Date.now() - atMs);
  const all = (await listReplicas(db, lease.id)).map(({ progress }) => progress);
  const busy = all.filter((progress, index) => {
    const offsets = topicPositions(progress.positions).get(source)?.offsets ?? [];
    const isUnread = (end: number, partition: number) =>
      ownsPartition({ index, count: all.length }, partition) && end > (offsets[partition] ?? 0);
    return index !== lease.replica && (expiryOf(progress).look.atMs > latelyMs || lastEnds.some(isUnread));
  });
  // The replicas beyond these load no record that has a key.
  const expiries = all.slice(0, split.partitions).map(expiryOf);
  return {
    ends,
    watermarkMs: Math.min(...busy.map((progress) => expiryOf(progress).look.watermarkMs)),
    expiry: {
      floorMs: Math.min(...expiries.map(({ floorMs }) => floorMs)),
      beforeBatch: Math.min(...expiries.map(({ beforeBatch }) => beforeBatch)),
    },
  };
}
