import { ConfigError } from "../../spec/parse.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { type Stream, sourceOf } from "../sources/stream.ts";
import { renamed, transformedStream } from "./transformed-stream.ts";

/** Streams that share a table have to agree on its types. */
const withSharedHints = (streams: readonly Stream[]): Stream[] =>
  streams.map((stream) => ({
    ...stream,
    fields: Object.assign({}, ...streams.filter(({ table }) => table === stream.table).map(({ fields }) => fields)),
  }));

/** Topics and files may share a table. A table that is replaced, or whose types a source states, has one stream. */
function checkStreams(streams: readonly Stream[], pipeline: Pipeline): void {
  const { transform } = pipeline;
  const byTable = new Map<string, Stream>();
  for (const stream of streams) {
    const other = byTable.get(stream.table);
    if (other && [stream, other].some(({ mode, declared }) => declared || mode === "overwrite")) {
      throw new ConfigError(
        `${other.id} and ${stream.id} would share the table ${stream.table}. Give one a \`table\` of its own, or put {stream} and {source} in the destination's.`,
      );
    }
    byTable.set(stream.table, stream);
    if (stream.mode === "dedupe" && stream.key.length === 0)
      throw new ConfigError(
        `${stream.id} is set to dedupe but has no primary key. Give it a primary_key, or another mode.`,
      );
    const source = sourceOf(pipeline, stream);
    const windowKey = (source.join?.left.config ?? source).dedup?.key;
    const keyFields = stream.key.flatMap((key) => [key, stream.columns.find(({ name }) => name === key)?.from]);
    if (windowKey?.every((field) => keyFields.includes(transform ? renamed(transform, field) : field))) {
      throw new ConfigError(
        `The dedup.key of ${stream.id} is within its primary key, so the window would drop real updates. Add a field that differs between updates, or remove dedup.`,
      );
    }
  }
}

/** The streams that a pipeline's sources have discovered, as their tables are to meet them. */
export function prepareStreams(discovered: readonly Stream[], pipeline: Pipeline): Stream[] {
  const { transform } = pipeline;
  const streams = discovered.map((stream) => (transform ? transformedStream(stream, transform) : stream));
  checkStreams(streams, pipeline);
  return withSharedHints(streams);
}
