import type { Pipeline, SourceConfig } from "../../spec/pipeline.ts";
import { KafkaSource } from "./kafka/kafka-source.ts";
import type { Source, SourceOptions } from "./source.ts";

/** It connects when it is first used. */
export function openSource(pipeline: Pipeline, { name, kafka }: SourceConfig, options: SourceOptions): Source {
  return new KafkaSource(name, kafka, kafka.group ?? `weir-${pipeline.name}`, options);
}
