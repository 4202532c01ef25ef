import { label } from "../../connector/engine/clickhouse/sql.ts";
import { listedSources, type SourceConfig, type WindowConfig } from "../../spec/pipeline.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { plannedRows } from "../preview/planned-rows.ts";
import { type StageView, trace } from "../preview/trace.ts";
import { prepareStreams } from "../stages/prepare-streams.ts";
import { StreamPlan } from "../tables/stream-plan.ts";
import { StreamSchema } from "../tables/stream-schema.ts";
import type { Call } from "./call.ts";
import { Inspection } from "./inspection.ts";

const RECORDS_MAX = 1000;

/** Shows some records of each stream after each stage, and the rows that they would give. It writes nothing. */
export async function preview(call: Call, file: PipelineFile & { limit: number }) {
  const pipeline = resolvePipeline(file);
  const count = Math.min(file.limit, RECORDS_MAX);
  const db = await call.host.store();
  const inspection = await Inspection.open(call, pipeline, db);
  const server = await inspection.connect();
  try {
    const discovered = await Promise.all(
      pipeline.sources.map((config) => inspection.withSource(config, (source) => source.discover())),
    );
    const streams = [];
    for (const stream of prepareStreams(discovered.flat(), pipeline)) {
      const config = pipeline.sources.find(({ name }) => name === stream.source) as SourceConfig;
      const plan = await StreamPlan.resolve(server, pipeline, stream);
      const stages: StageView[] = [];
      for (const side of config.join ? listedSources(pipeline) : []) {
        const chunk = await inspection.sample(side, side.name);
        if (chunk) stages.push(...trace(chunk, count, side.name, { filter: side.filter }, side.dedup).views);
      }
      const chunk = await inspection.sample(config, stream.id);
      const schema = await StreamSchema.read(inspection.schemaContext(db, server), plan);
      let made: Awaited<ReturnType<typeof plannedRows>> = { records: new Map(), columns: [] };
      let passed: number[] = [];
      if (chunk) {
        const traceWith = (window?: WindowConfig, lands?: (index: number) => boolean) =>
          trace(chunk, count, stream.id, plan.stages, window, lands);
        made = await plannedRows(schema, chunk, traceWith().passed);
        const traced = traceWith(plan.window, (index) => made.records.get(index)?.record !== undefined);
        stages.push(...traced.views);
        ({ passed } = traced);
      }
      const { records, columns } = made;
      stages.push({ stage: "row", source: stream.id, records: passed.flatMap((index) => records.get(index) ?? []) });
      streams.push({ stream: stream.id, table: label(plan.live), columns, stages });
    }
    return streams;
  } finally {
    await server.close();
  }
}
