import { createHash } from "node:crypto";
import { z } from "zod";
import type { Sink, V3File } from "../../spec/glassflow.ts";
import { ConfigError } from "../../spec/parse.ts";
import { pipelineSchema } from "../../spec/pipeline.ts";
import { asYaml } from "../pipeline-yaml.ts";
import { clickHouseOf } from "./connections.ts";
import { durationOf } from "./duration.ts";
import { hasReference } from "./encoded.ts";
import { joinOf } from "./join.ts";
import { mappingOf } from "./mapping.ts";
import { readGlassFlow } from "./read.ts";
import { sourcesOf } from "./sources.ts";
import type { Warn } from "./warn.ts";

function checkSourceIds({ sources, transforms, join }: V3File): void {
  const ids = sources.map(({ source_id }) => source_id);
  const users = [...transforms, ...(join ? [join.left_source, join.right_source, ...join.output_fields] : [])];
  const stray = users.find(({ source_id }) => source_id !== undefined && !ids.includes(source_id));
  if (stray) throw new ConfigError(`The source_id ${stray.source_id} is not one of the sources: ${ids.join(", ")}.`);
}

function consumerGroup(pipelineId: string): string {
  if (hasReference(pipelineId))
    throw new ConfigError("Write out pipeline_id: the name of GlassFlow's consumer group is made from it.");
  return `glassflow-consumer-group-${createHash("sha256").update(pipelineId).digest("hex").slice(0, 8)}`;
}

function resumeOffer(pipelineId: string): string {
  const group = hasReference(pipelineId) ? "" : `, ${consumerGroup(pipelineId)}`;
  return `This does not go on where GlassFlow stopped, so it may skip or repeat records.\nImport with --resume to start from its consumer group${group}.`;
}

function batchOf({ max_batch_size, max_delay_time }: Sink, warn: Warn) {
  if (max_batch_size !== undefined)
    warn("max_batch_size is left out, as small batches slow Weir down. To limit them, set destination.batch.max_rows.");
  const max_delay = max_delay_time && durationOf(max_delay_time);
  return max_delay ? { max_delay } : undefined;
}

/** Names what Weir would refuse, but for references, which have no value yet. */
function warnOfFaults(pipeline: object, warn: Warn): void {
  for (const { path, message } of pipelineSchema.safeParse(pipeline).error?.issues ?? []) {
    const value = path.reduce<unknown>((part, key) => Object(part)[key], pipeline);
    if (hasReference(JSON.stringify(value) ?? "")) continue;
    warn(`Mend ${z.core.toDotPath(path)} in the result before you run it: ${message}.`);
  }
}

/** A GlassFlow pipeline as the text of a Weir one. With `resume`, it goes on from GlassFlow's consumer group. */
export function importGlassFlow(document: unknown, { resume = false } = {}): { yaml: string; warnings: string[] } {
  const warnings = new Set<string>();
  const warn: Warn = (message) => warnings.add(message);
  const file = readGlassFlow(document, warn);
  checkSourceIds(file);
  const { pipeline_id, join, sink } = file;
  const hasKafka = file.sources.some(({ type }) => type === "kafka");
  if (resume && !hasKafka) warn("--resume changes nothing: only Kafka sources have a consumer group.");
  const offer = hasKafka && !resume ? resumeOffer(pipeline_id) : undefined;
  if (offer) warn(offer.replace("\n", " "));

  const sources = sourcesOf(file, resume && hasKafka ? consumerGroup(pipeline_id) : undefined, warn);
  const { transform, columns } = mappingOf(file, warn);
  const pipeline = {
    name: pipeline_id,
    sources,
    join: join && joinOf(join),
    transform,
    destination: {
      clickhouse: clickHouseOf(sink.connection_params, warn),
      database: sink.connection_params.database,
      table: sink.table,
      columns,
      batch: batchOf(sink, warn),
    },
  };
  warnOfFaults(pipeline, warn);
  return { yaml: asYaml(pipeline, offer), warnings: [...warnings] };
}
