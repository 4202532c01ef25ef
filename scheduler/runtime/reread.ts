import { listedSources, type Pipeline, type SourceConfig } from "../../spec/pipeline.ts";
import { KeptChunk, runsOfOneStream } from "../sources/kept-chunk.ts";
import type { Chunk, Source } from "../sources/source.ts";
import { unpackRecords } from "../sources/spool.ts";
import { readSpool } from "../store/leases.ts";
import type { Intent } from "../store/pipelines.ts";
import type { Session } from "./session.ts";

/** A topic's messages are kept as they came. */
export async function* decoded(
  session: Session,
  chunks: AsyncIterable<KeptChunk> | KeptChunk[],
  pipeline: Pipeline,
): AsyncGenerator<KeptChunk> {
  const topics = new Map<string, Source>();
  try {
    for (const config of listedSources(pipeline))
      if (config.kafka) topics.set(config.name, await session.openSource(pipeline, config));
    for await (const chunk of chunks) {
      await topics.get(chunk.stream)?.decode?.(chunk, session.positionOf(chunk.stream));
      yield chunk;
    }
  } finally {
    for (const source of topics.values()) await source.close?.();
  }
}

/** The records of a pending batch: from the spool, or from its sources again. */
export async function* recordsOf(
  session: Session,
  { ranges, timeMs, positions }: Intent,
  pipeline: Pipeline,
  acceptsLoss: boolean,
): AsyncGenerator<Chunk> {
  if (ranges.length === 0)
    yield* decoded(
      session,
      runsOfOneStream(unpackRecords(await readSpool(session.db, session.lease), timeMs)).map(
        (records) => new KeptChunk(records),
      ),
      pipeline,
    );
  for (let first = 0, end = 0; first < ranges.length; first = end) {
    const { source: name } = ranges[first];
    while (ranges[end]?.source === name) end++;
    const source = await session.openSource(
      pipeline,
      pipeline.sources.find((config) => config.name === name) as SourceConfig,
    );
    try {
      const own = ranges.slice(first, end).map(({ range }) => range);
      const from = session.positionOf(name);
      yield* (acceptsLoss ? source.salvage?.(own, from, positions[name]) : undefined) ??
        source.replay?.(own, from) ??
        [];
    } finally {
      await source.close?.();
    }
  }
}
