import type { Counts } from "../counts.ts";
import type { Host } from "../runtime/host.ts";

/** What a command is given besides its input. Inputs and answers are JSON, so that another process can run it. */
export interface Call {
  host: Host;
  /** Aborted when the caller wants it to stop. */
  signal: AbortSignal;
  onProgress?(counts: Counts, lag: number | undefined): void;
}
