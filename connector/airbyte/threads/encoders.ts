import { availableParallelism } from "node:os";
import { Readable } from "node:stream";
import { Worker } from "node:worker_threads";
import type { RecordPlan } from "../record-writer.ts";
import { bufferOf, type Encoded, type Job, type Shared, share, sizeOf } from "./job.ts";

/** Whole lines, perhaps with the rows that a thread has made of them. Both are good until the next run is asked for. */
export interface Run {
  lines: Buffer;
  encoded?: Encoded;
}

interface Begun {
  lines: Shared;
  encoding: Promise<Encoded>;
}

interface Handed {
  parts: Buffer[];
  size: number;
  begun: Begun | undefined;
}

/** Beyond these, the main thread's reading and sending set the pace. */
const THREADS_MAX = 3;
const JOBS_AHEAD_MAX = 64;
const AHEAD_BYTES_PER_THREAD = 2 * 2 ** 20;
/** Threads take a while to warm up, so they start only if this much has kept the main thread busy. */
const TRIAL_BYTES = 64 * 2 ** 20;
const BUSY_SHARE = 0.75;

/** The main thread needs a core too, and so does a server on this machine. */
const threadsWorthStarting = (isServerHere: boolean) =>
  Math.min(availableParallelism() - 1 - Number(isServerHere), THREADS_MAX);

const plainRuns = (parts: Buffer[]): Run[] => parts.map((lines) => ({ lines }));

class Thread {
  readonly waiting: { resolve(encoded: Encoded): void; reject(error: unknown): void }[] = [];
  readonly worker: Worker;
  private failure: unknown;

  constructor(plans: RecordPlan[]) {
    this.worker = new Worker(new URL("./encoder-thread.js", import.meta.url), { workerData: plans });
    this.worker.on("message", (encoded: Encoded) => this.waiting.shift()?.resolve(encoded));
    this.worker.on("error", (error) => {
      this.failure = error;
      for (const { reject } of this.waiting.splice(0)) reject(error);
    });
  }

  async encode(job: Job): Promise<Encoded> {
    if (this.failure) throw this.failure;
    this.worker.postMessage(job);
    return new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
  }
}

/** Has threads encode ahead of the consumer, which gets the runs in their order. */
async function* inThreads(reads: AsyncIterable<Buffer[]>, plans: RecordPlan[], count: number): AsyncGenerator<Run[]> {
  const threads = Array.from({ length: count }, () => new Thread(plans));
  // By size, or else rare long lines would in time make every room large.
  const spares = Array.from({ length: 33 }, (): SharedArrayBuffer[][] => []);
  const sparesFor = (size: number) => spares[Math.clz32(size)];
  const aheadMax = count * AHEAD_BYTES_PER_THREAD;
  let bytesAhead = 0;
  let onTaken = () => {};

  function begin(parts: Buffer[]): Begun {
    const [linesRoom, room] = sparesFor(sizeOf(parts)).pop() ?? [new SharedArrayBuffer(0), new SharedArrayBuffer(0)];
    const lines = share(parts, linesRoom);
    const idlest = threads.reduce((a, b) => (b.waiting.length < a.waiting.length ? b : a));
    const encoding = idlest.encode({ lines, room });
    // The consumer meets a failure in its turn.
    encoding.catch(() => {});
    return { lines, encoding };
  }

  async function* handOut(): AsyncGenerator<Handed> {
    for await (const parts of reads) {
      const size = sizeOf(parts);
      bytesAhead += size;
      // A very long line is not copied. It stays where it was read, and holds up the next read.
      yield { parts, size, begun: size > aheadMax ? undefined : begin(parts) };
      while (bytesAhead > aheadMax) await new Promise<void>((resolve) => (onTaken = resolve));
    }
  }

  try {
    for await (const handed of Readable.from(handOut(), { highWaterMark: JOBS_AHEAD_MAX })) {
      const { parts, size, begun }: Handed = handed;
      if (begun) {
        const encoded = await begun.encoding;
        yield [{ lines: bufferOf(begun.lines), encoded }];
        sparesFor(size).push([begun.lines.buffer, encoded.rows.buffer]);
      } else yield plainRuns(parts);
      bytesAhead -= size;
      onTaken();
    }
  } finally {
    for (const { worker } of threads) void worker.terminate();
  }
}

/** Runs of lines. Threads encode them from the start if `threadCount` is given, or else once that would pay. */
export async function* encodeAhead(
  reads: AsyncGenerator<Buffer[]>,
  plans: RecordPlan[],
  { threadCount, isServerHere }: { threadCount: number | undefined; isServerHere: boolean },
): AsyncGenerator<Run[]> {
  const count = threadCount ?? threadsWorthStarting(isServerHere);
  let isWanted = threadCount !== undefined;
  let trial = { bytes: 0, since: performance.eventLoopUtilization() };
  while (count < 2 || !isWanted) {
    const { done, value: parts } = await reads.next();
    if (done) return;
    yield plainRuns(parts);
    trial.bytes += sizeOf(parts);
    if (trial.bytes < TRIAL_BYTES) continue;
    isWanted = performance.eventLoopUtilization(trial.since).utilization > BUSY_SHARE;
    trial = { bytes: 0, since: performance.eventLoopUtilization() };
  }
  yield* inThreads(reads, plans, count);
}
