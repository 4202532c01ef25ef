import type { SourceConfig } from "../../spec/pipeline.ts";
import type { Chunk, Source } from "../sources/source.ts";

export async function firstRecords(source: Source, position: unknown, stream: string): Promise<Chunk | undefined> {
  for await (const chunk of source.read(position, { isBounded: true, streams: new Set([stream]) }))
    if (chunk.count > 0) return chunk;
  return undefined;
}

/** A topic that starts at its end has samples too. */
export function fromEarliest(config: SourceConfig): SourceConfig {
  const { kafka, join } = config;
  if (!join) return { ...config, kafka: kafka && { ...kafka, start: "earliest" } };
  const [left, right] = [join.left, join.right].map((side) => ({ ...side, config: fromEarliest(side.config) }));
  return { ...config, join: { ...join, left, right } };
}
