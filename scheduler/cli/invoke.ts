import { setTimeout as sleep } from "node:timers/promises";
import { systemErrorCode } from "../../connector/engine/clickhouse/errors.ts";
import { ControlServer, handOver } from "../api/control.ts";
import type { Call } from "../commands/call.ts";
import { type AnswerOf, type InputOf, type Operation, perform } from "../commands/operations.ts";
import { openLog } from "../log.ts";
import { HeldError } from "../runtime/data-directory.ts";
import { Host } from "../runtime/host.ts";

/** The first signal asks for a clean stop, and a second one ends the process. */
function stopOnSignal(): AbortSignal {
  const stopping = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"])
    process.on(name, () => (stopping.signal.aborted ? process.exit(1) : stopping.abort()));
  return stopping.signal;
}

/** A process that `lasts` stops cleanly on a signal, and meanwhile runs commands for others. */
export async function withHost<Result>(
  lasts: boolean,
  work: (call: Call) => Promise<Result>,
  signal = lasts ? stopOnSignal() : new AbortController().signal,
): Promise<Result> {
  const control = new ControlServer();
  const host: Host = new Host(process.env, openLog(), lasts ? () => control.listen(host, signal) : undefined);
  try {
    return await work({ host, signal });
  } finally {
    await control.close();
    await host.close();
  }
}

/** Runs an operation here, or in the process that has the data directory. */
export async function invoke<Name extends Operation>(
  name: Name,
  input: InputOf<Name>,
  onProgress?: Call["onProgress"],
): Promise<AnswerOf<Name>> {
  const lasts = name === "run" || name === "sync";
  const signal = lasts ? stopOnSignal() : new AbortController().signal;
  for (; ; await sleep(100)) {
    try {
      return await withHost(lasts, (call) => perform({ ...call, onProgress }, name, input), signal);
    } catch (error) {
      if (!(error instanceof HeldError)) throw error;
      try {
        return await handOver(error.control, name, input, signal);
      } catch (failure) {
        // The holder is on its way out.
        if (systemErrorCode(failure) !== "ECONNREFUSED") throw failure;
      }
    }
  }
}
