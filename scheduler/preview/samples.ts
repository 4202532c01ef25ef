import type { SourceConfig } from "../../spec/pipeline.ts";
import type { Chunk, Source } from "../sources/source.ts";
import { pastedChunk } from "./pasted.ts";

export async function firstFilled(chunks: AsyncIterable<Chunk> | Chunk[]): Promise<Chunk | undefined> {
  for await (const chunk of chunks) if (chunk.count > 0) return chunk;
  return undefined;
}

export const firstRecords = (source: Source, position: unknown, stream: string) =>
  firstFilled(source.read(position, { isBounded: true, streams: new Set([stream]) }));

/** A topic that starts at its end has samples too. */
export function fromEarliest(config: SourceConfig): SourceConfig {
  const { kafka, join } = config;
  if (!join) return { ...config, kafka: kafka && { ...kafka, start: "earliest" } };
  const [left, right] = [join.left, join.right].map((side) => ({ ...side, config: fromEarliest(side.config) }));
  return { ...config, join: { ...join, left, right } };
}

/** OTLP's records have a known shape, so they can be shown before any has come. */
export async function exampleFor({ name, otlp }: SourceConfig): Promise<Chunk | undefined> {
  return otlp && pastedChunk(name, (await import("../sources/push/otlp/example.ts")).exampleRecord(otlp.signal));
}
