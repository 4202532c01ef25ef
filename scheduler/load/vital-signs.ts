import type { Counts } from "../counts.ts";
import type { DeadLetter } from "../store/dead-letters.ts";

const RATE_SPAN_MS = 10_000;
/** Fewer dead letters than this never pause a pipeline. */
const FAILURES_MIN = 100;
/** How many earlier records weigh in with a batch. */
const MEMORY_RECORDS = 1000;

/** Follows a pipeline's recent batches. */
export class VitalSigns {
  private readonly commits = [{ atMs: Date.now(), read: 0 }];
  private read = 0;
  private dead = 0;

  add({ read, dead_letters }: Counts, nowMs: number): void {
    const weight = Math.min(1, MEMORY_RECORDS / (this.read || 1));
    this.read = this.read * weight + read;
    this.dead = this.dead * weight + dead_letters;
    this.commits.push({ atMs: nowMs, read });
    while (this.commits.length > 2 && this.commits[1].atMs < nowMs - RATE_SPAN_MS) this.commits.shift();
  }

  get recordsPerSecond(): number {
    const [first, ...rest] = this.commits;
    const spanMs = (rest.at(-1)?.atMs ?? 0) - first.atMs;
    return Math.round((rest.reduce((sum, { read }) => sum + read, 0) * 1000) / Math.max(1, spanMs));
  }

  get isMostlyFailing(): boolean {
    return this.dead >= FAILURES_MIN && this.dead * 2 > this.read;
  }

  get isMostlySound(): boolean {
    return this.read >= FAILURES_MIN && this.dead * 2 <= this.read;
  }

  describeFailure(letters: readonly DeadLetter[]): string {
    const tally = new Map<string, number>();
    for (const [reason] of letters.map((letter) => letter.reason.split(" [")))
      tally.set(reason, (tally.get(reason) ?? 0) + 1);
    const [[commonest]] = [...tally].sort((a, b) => b[1] - a[1]);
    return `Most records are failing: ${Math.round(this.dead)} of the last ${Math.round(this.read)} became dead letters, most often because ${commonest}. Mend that and resume, or go on regardless with: scheduler resume NAME --force`;
  }
}
