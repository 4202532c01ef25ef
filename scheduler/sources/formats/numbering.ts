import { ConfigError } from "../../../spec/parse.ts";
import { type PositionFields, placeInLog, raisesChanges } from "./log-position.ts";
import { higher, numbersOf, type Placed } from "./snapshots.ts";

/** By partition and log: the highest place so far, and the latest time at the source. */
export type LogPeaks = Record<string, [place: string, timeMs: number]>;

/** Above any position, and with room for 99 restarts in a version. */
const ERA = 10n ** 36n;

/** Several databases may fill one topic. Only MySQL sends those of one server in one order. */
const logOf = ({ name = "", db = "", file }: PositionFields) => (file ? name : `${name}.${db}`);

/** An incremental snapshot reads at any time, also while old changes are sent again. */
const isIncremental = ({ snapshot, lsn, sequence }: PositionFields, isRead: boolean) =>
  isRead && (snapshot === "incremental" || (sequence !== undefined && lsn === undefined));

/** Unless `sequence` begins with the commit before, Postgres's changes fall back by as far as their transaction was open. */
const mayLag = ({ lsn, sequence = "" }: PositionFields, isRead: boolean) =>
  !isRead && lsn !== undefined && !/^\[\s*"?\d/.test(sequence);

/**
 * Watches for a log whose numbering starts again. A change that is sent again has a lower position and an old time; one with
 * a lower position and a later time than any before it would lose to older rows. The times of restarts are kept in the
 * pipeline's file, so that they hold for every partition and replica, and outlast a reset.
 */
export class Numbering {
  private readonly peaks = new Map<string, { place: bigint; timeMs: number }>();

  constructor(private readonly restartsMs: readonly number[] = []) {}

  get all(): LogPeaks {
    return Object.fromEntries([...this.peaks].map(([key, { place, timeMs }]) => [key, [String(place), timeMs]]));
  }

  recall(saved: LogPeaks = {}): void {
    for (const [key, [place, timeMs]] of Object.entries(saved))
      if (!this.peaks.has(key)) this.peaks.set(key, { place: BigInt(place), timeMs });
  }

  private eraAt(timeMs: number): number {
    return this.restartsMs.reduce((era, restartMs) => era + Number(timeMs >= restartMs), 0);
  }

  /** Puts a position above all those from before the last restart. */
  rank(position: bigint, source: PositionFields): bigint {
    return BigInt(this.eraAt(Number(source.ts_ms))) * ERA + position;
  }

  /** Fails if the event shows a restart that is not known. */
  watch(position: bigint, source: PositionFields, isRead: boolean, event: Placed): void {
    const timeMs = Number(source.ts_ms);
    if (!(timeMs > 0) || isIncremental(source, isRead)) return;
    const logKey = `${numbersOf(event)[0]}/${logOf(source)}`;
    // Changes may lie below such a snapshot, so it has a peak of its own.
    const key = raisesChanges(source, isRead) ? `snapshots/${logKey}` : logKey;
    const place = placeInLog(position, source);
    const reach = mayLag(source, isRead) ? 2n * place : place;
    if (this.hasFallen(logKey, reach, timeMs) || this.hasFallen(key, reach, timeMs))
      throw this.describeRestart(event, timeMs);
    const peak = this.peaks.get(key);
    if (!peak || this.eraAt(timeMs) > this.eraAt(peak.timeMs)) this.peaks.set(key, { place, timeMs });
    else if (this.eraAt(timeMs) === this.eraAt(peak.timeMs)) {
      peak.place = higher(peak.place, place);
      peak.timeMs = Math.max(peak.timeMs, timeMs);
    }
  }

  private hasFallen(key: string, reach: bigint, timeMs: number): boolean {
    const peak = this.peaks.get(key);
    if (!peak) return false;
    return reach < peak.place && timeMs > peak.timeMs && this.eraAt(timeMs) === this.eraAt(peak.timeMs);
  }

  /** It names the earliest time that can be right: later changes may be from before the first that shows the restart. */
  private describeRestart(event: Placed, timeMs: number): ConfigError {
    const earlierMs = [...this.peaks.values()].map((peak) => peak.timeMs).filter((peakMs) => peakMs < timeMs);
    const restart = new Date(Math.max(...earlierMs) + 1).toISOString();
    return new ConfigError(
      `The database's log is numbered anew, as after a failover or a restore: the change at ${event.place()} is the latest, but has a lower position than older ones, and would lose to them. To rank it and those after it above them, add "${restart}" to the list kafka.log_restarts.`,
    );
  }
}
