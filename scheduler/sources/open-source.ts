import type { Pipeline, SourceConfig } from "../../spec/pipeline.ts";
import { StagedReader } from "../stages/staged-reader.ts";
import type { KafkaSource } from "./kafka/kafka-source.ts";
import { fieldsOfSignal } from "./push/otlp/fields.ts";
import type { Source, SourceOptions } from "./source.ts";
import { onlyStream } from "./stream.ts";

/** It connects when it is first used. Only the libraries of its kind are loaded. */
export async function openSource(pipeline: Pipeline, source: SourceConfig, options: SourceOptions): Promise<Source> {
  const { name, destination } = pipeline;
  const { kafka, file, postgres, airbyte, http, otlp, join } = source;
  if (join) {
    const sides = await Promise.all([join.left, join.right].map(({ config }) => openSource(pipeline, config, options)));
    return new (await import("../stages/join/join-source.ts")).JoinSource(
      pipeline,
      source,
      sides as KafkaSource[],
      options,
    );
  }
  if (kafka)
    return new (await import("./kafka/kafka-source.ts")).KafkaSource(
      onlyStream(source, destination),
      kafka,
      kafka.group ?? `weir-${name}`,
      options,
      pipeline.sources.some(({ join }) => join),
    );
  if (file) {
    const { topFields } = new StagedReader({ filter: source.filter, transform: pipeline.transform }).source;
    const { FileSource } = await import("./files/file-source.ts");
    return new FileSource(onlyStream(source, destination), file, [...topFields.keys()], options);
  }
  if (postgres)
    return new (await import("./postgres/postgres-source.ts")).PostgresSource(
      source,
      postgres,
      destination,
      options.log,
    );
  if (airbyte)
    return new (await import("./airbyte/airbyte-source.ts")).AirbyteSource(source, airbyte, destination, options);
  if (http || otlp) {
    const { PushSource } = await import("./push/push-source.ts");
    const stream = { ...onlyStream(source, destination), ...(otlp && { declared: fieldsOfSignal(otlp.signal) }) };
    const path = `/ingest/${name}${otlp ? `/v1/${otlp.signal}` : ""}`;
    return new PushSource(stream, otlp?.signal ?? "http", path, options.queues);
  }
  throw new Error(`The source ${source.name} is of no kind.`);
}
