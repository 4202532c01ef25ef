import type { Pipeline, SourceConfig } from "../../spec/pipeline.ts";
import type { Source, SourceOptions } from "./source.ts";
import { onlyStream } from "./stream.ts";

/** It connects when it is first used. Only the libraries of its kind are loaded. */
export async function openSource(
  { name, destination }: Pipeline,
  source: SourceConfig,
  options: SourceOptions,
): Promise<Source> {
  const { kafka, file, postgres, airbyte } = source;
  if (kafka)
    return new (await import("./kafka/kafka-source.ts")).KafkaSource(
      onlyStream(source, destination),
      kafka,
      kafka.group ?? `weir-${name}`,
      options,
    );
  if (file)
    return new (await import("./files/file-source.ts")).FileSource(onlyStream(source, destination), file, options);
  if (postgres)
    return new (await import("./postgres/postgres-source.ts")).PostgresSource(
      source,
      postgres,
      destination,
      options.log,
    );
  if (airbyte)
    return new (await import("./airbyte/airbyte-source.ts")).AirbyteSource(source, airbyte, destination, options);
  throw new Error(`The source ${source.name} is of no kind.`);
}
