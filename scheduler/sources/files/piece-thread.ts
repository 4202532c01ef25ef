import { on } from "node:events";
import { Worker } from "node:worker_threads";
import { FileError, type ReadPiece } from "./decoder.ts";
import type { Job, Report } from "./piece-worker.ts";
import type { AskEnding } from "./read-file.ts";

/** As `readPieces`, in a thread of its own, which reads ahead while this one makes rows. */
export async function* readPiecesApart(job: Job, askEnding: AskEnding, signal: AbortSignal): AsyncGenerator<ReadPiece> {
  signal.throwIfAborted();
  const worker = new Worker(new URL("./piece-worker.js", import.meta.url), { workerData: job });
  // The loop below hears of it too, unless it has ended.
  worker.on("error", () => {});
  // A run that is stopped leaves this generator where it is.
  const stop = () => void worker.terminate();
  signal.addEventListener("abort", stop);
  try {
    for await (const [report] of on(worker, "message", { signal }) as AsyncIterable<[Report]>) {
      if (report.kind === "end") return;
      if (report.kind === "fault") throw new FileError(report.message);
      worker.postMessage(report.kind === "question" ? await askEnding() : undefined);
      if (report.kind === "piece") {
        const { buffer, byteOffset, length } = report.piece.bytes;
        yield { ...report.piece, bytes: Buffer.from(buffer, byteOffset, length) };
      }
    }
  } finally {
    signal.removeEventListener("abort", stop);
    stop();
  }
}
