import type { Reading } from "../../connector/engine/records/encoders/encoder.ts";
import type { Destination, Pipeline, SourceConfig } from "../../spec/pipeline.ts";
import type { Mode, StreamOptions } from "../../spec/sources.ts";

/** A field whose type the source states. */
export interface DeclaredField {
  name: string;
  type: string;
  reading?: Reading;
}

/** What a message's schema says of a value. */
export interface StatedType {
  /** A ClickHouse type, or `object` or `array`. Absent if only the values can tell. */
  type?: string;
  fields?: ReadonlyMap<string, StatedType>;
}

/** The schema that a message was written with. A topic may have many, in any order. */
export interface WriterSchema extends StatedType {
  id: string;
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
  /** What a transform may add to those. */
  undeclared?: string[];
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

export const sourceOf = ({ sources }: Pipeline, stream: Stream) =>
  sources.find(({ name }) => name === stream.source) as SourceConfig;
