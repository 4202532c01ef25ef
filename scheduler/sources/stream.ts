import type { Reading } from "../../connector/engine/records/encoders/encoder.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { Destination, SourceConfig } from "../../spec/pipeline.ts";
import type { Mode, StreamOptions } from "../../spec/sources.ts";

/** A field whose type the source states. */
export interface DeclaredField {
  name: string;
  type: string;
  reading?: Reading;
}

/** One topic, table, stream or set of files, with all that the pipeline's file and the source say of it. It is JSON. */
export interface Stream extends StreamOptions {
  /** Unique in its pipeline. */
  id: string;
  source: string;
  table: string;
  mode: Mode;
  /** The primary key's columns, in dedupe mode. */
  key: string[];
  /** The columns that order a key's versions. With none, arrival does. */
  version: string[];
  /** The field that marks a delete. */
  deletedField?: string;
  hasTombstones?: boolean;
  /** Whether a field may fill a column whose name differs in case or punctuation, as people type headers. */
  isLooselyNamed?: boolean;
  declared?: DeclaredField[];
  /** Whether the file names it. Otherwise a new one is a change of schema. */
  isListed: boolean;
}

/** The settings of the stream `name`: its own, then the destination's. */
export function optionsFor(
  source: SourceConfig,
  destination: Destination,
  name: string,
  own?: StreamOptions,
): StreamOptions & { table: string } {
  const { mode, primary_key, cursor, order_by, partition_by, ttl } = { ...destination, ...own };
  const table = (own?.table ?? destination.table).replace(/\{(stream|source)\}/g, (_, word) =>
    word === "stream" ? name : source.name,
  );
  const columns = [
    ...(own?.columns ?? []),
    ...destination.columns.filter((column) => !own?.columns.some(({ name }) => name === column.name)),
  ];
  return {
    table,
    mode,
    primary_key,
    cursor,
    order_by,
    partition_by,
    ttl,
    columns,
    fields: { ...source.fields, ...own?.fields },
  };
}

/** For a source that is one stream, and says nothing of its fields. */
export function onlyStream(source: SourceConfig, destination: Destination): Stream {
  const options = optionsFor(source, destination, source.name);
  const { mode = "append", primary_key = [], cursor } = options;
  const isDedupe = mode === "dedupe";
  return {
    ...options,
    id: source.name,
    source: source.name,
    mode,
    key: isDedupe ? primary_key : [],
    version: isDedupe && cursor ? [cursor] : [],
    isListed: true,
  };
}

/** Streams that share a table have to agree on its types. */
export const withSharedHints = (streams: readonly Stream[]): Stream[] =>
  streams.map((stream) => ({
    ...stream,
    fields: Object.assign({}, ...streams.filter(({ table }) => table === stream.table).map(({ fields }) => fields)),
  }));

/** Topics and files may share a table. A table that is replaced, or whose types a source states, has one stream. */
export function checkStreams(streams: readonly Stream[], sources: readonly SourceConfig[]): void {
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
    const windowKey = sources.find(({ name }) => name === stream.source)?.dedup?.key;
    const keyFields = stream.key.flatMap((key) => [key, stream.columns.find(({ name }) => name === key)?.from]);
    if (windowKey?.every((field) => keyFields.includes(field))) {
      throw new ConfigError(
        `The dedup.key of ${stream.id} is within its primary key, so the window would drop real updates. Add a field that differs between updates, or remove dedup.`,
      );
    }
  }
}
