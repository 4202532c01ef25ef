import { z } from "zod";
import { choice, count } from "./sources.ts";

export const SIGNALS = ["logs", "traces", "metrics"] as const;
export type Signal = (typeof SIGNALS)[number];

/** Which of a pipeline's sources a request is for. */
export type Channel = "http" | Signal;

export const httpSchema = z.strictObject({
  buffer_mb: count(1, 1_000_000)
    .default(1024)
    .describe("How many MiB of events may wait in the store. Past that, senders are told to retry."),
});
export const otlpSchema = httpSchema.extend({ signal: choice(...SIGNALS).describe("What the source takes.") });

export interface Push {
  channel: Channel;
  bufferBytes: number;
}

/** Nothing for a source that Weir reads by itself. */
export function pushOf(source: {
  http?: z.output<typeof httpSchema>;
  otlp?: z.output<typeof otlpSchema>;
}): Push | undefined {
  const settings = source.http ?? source.otlp;
  return settings && { channel: source.otlp?.signal ?? "http", bufferBytes: settings.buffer_mb * 2 ** 20 };
}
