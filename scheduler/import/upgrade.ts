import type { Join, Sink, Source, Transform, V2File, V3File } from "../../spec/glassflow.ts";
import { ConfigError } from "../../spec/parse.ts";
import { decodeBase64, hasReference } from "./encoded.ts";
import { bracketed } from "./expressions.ts";
import type { Warn } from "./warn.ts";

function refuse(problem: string): never {
  throw new ConfigError(`The GlassFlow file is not valid. ${problem}`);
}

function sourcesOf({ source, schema }: V2File, warn: Warn): Source[] {
  const { type, connection_params, topics } = source;
  if (type !== "kafka") return [{ type, source_id: source.id ?? type }];
  if (!connection_params) refuse("source.connection_params: is required");
  if (topics.length === 0) refuse("source.topics: must list a topic");
  if (topics.some(({ replicas = 1 }) => Number(replicas) > 1))
    warn("The topics' replicas are left out. If one worker is too slow, set the pipeline's `replicas`.");
  return topics.map((topic) => {
    const source_id = topic.id ?? topic.name;
    const declared = schema?.fields.filter((field) => [source_id, topic.name, undefined].includes(field.source_id));
    return {
      type,
      source_id,
      topic: topic.name,
      connection_params,
      consumer_group_initial_offset: topic.consumer_group_initial_offset,
      schema_registry: topic.schema_registry,
      schema_fields: [...topic.schema_fields, ...(topic.schema?.fields ?? []), ...(declared ?? [])],
    };
  });
}

function dedupsOf({ source }: V2File, sources: Source[]): Transform[] {
  return sources.flatMap(({ source_id }, index): Transform[] => {
    const dedup = source.topics[index]?.deduplication ?? source.deduplication;
    if (!dedup) return [];
    const key = dedup.key ?? dedup.id_field ?? refuse(`The deduplication of ${source_id} has no key or id_field.`);
    return [{ type: "dedup", source_id, config: { key, time_window: dedup.time_window } }];
  });
}

function joinOf({ join }: V2File, idOf: (name: string) => string): Join | undefined {
  if (!join) return undefined;
  const [left_source, right_source] = ["left", "right"].map((orientation) => {
    const side = join.sources.find((source) => source.orientation === orientation);
    if (!side || join.sources.length !== 2) refuse("join.sources: must have one left and one right");
    return { source_id: idOf(side.source_id), key: side.join_key, time_window: side.time_window };
  });
  const output_fields = join.fields.map(({ source_id, source_name, output_name }) => ({
    source_id: idOf(source_id),
    name: source_name,
    output_name,
  }));
  return { left_source, right_source, output_fields };
}

function plainPassword(encoded: string, warn: Warn): string {
  if (hasReference(encoded)) {
    warn("The ClickHouse password's variable must now hold the password itself, not its base64.");
    return encoded;
  }
  const plain = decodeBase64(encoded);
  if (plain === undefined) warn("The ClickHouse password is not base64, as V2 has it, so it is kept as written.");
  return plain ?? encoded;
}

function sinkOf({ sink, schema }: V2File, idOf: (name: string) => string, warn: Warn): Sink {
  const server = sink.connection_params ?? { ...sink, host: sink.host ?? refuse("sink.host: is required") };
  const mappings: Sink["mapping"][] = [
    sink.mapping,
    (schema?.fields ?? []).flatMap(({ column_name, ...field }) => (column_name ? { ...field, column_name } : [])),
    sink.table_mapping.map(({ field_name, ...column }) => ({ name: field_name, ...column })),
  ];
  const mapping = mappings.find(({ length }) => length > 0) ?? [];
  return {
    ...sink,
    connection_params: { ...server, password: server.password && plainPassword(server.password, warn) },
    mapping: mapping.map((entry) => ({ ...entry, source_id: entry.source_id && idOf(entry.source_id) })),
  };
}

/** A V1 or V2 file as the V3 file that does the same. */
export function upgrade(file: V2File, warn: Warn): V3File {
  const sources = sourcesOf(file, warn);
  // V2 refers to a topic by its id or by its name.
  const idOf = (name: string) =>
    sources.some(({ source_id }) => source_id === name)
      ? name
      : (file.source.topics.find((topic) => topic.name === name)?.id ?? name);
  const join = joinOf(file, idOf);
  const { source_id } = join?.left_source ?? sources[0];
  const transforms = dedupsOf(file, sources);
  if (file.filter) {
    warn(`The filter is negated: in V2 true drops a record, and in Weir it keeps it. It applies to ${source_id}.`);
    transforms.push({ type: "filter", source_id, config: { expression: `not ${bracketed(file.filter.expression)}` } });
  }
  const outputs = file.stateless_transformation?.config.transform;
  if (outputs) transforms.push({ type: "stateless", source_id, config: { transforms: outputs } });
  return { pipeline_id: file.pipeline_id, sources, transforms, join, sink: sinkOf(file, idOf, warn) };
}
