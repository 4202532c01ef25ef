import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { literal, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import { ConfigError } from "../../spec/parse.ts";
import { listedSources } from "../../spec/pipeline.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { loadPipeline } from "../runtime/saved-pipeline.ts";
import { getPipeline } from "../store/pipelines.ts";
import { lastSchemas } from "../store/schemas.ts";
import type { Call } from "./call.ts";
import { Inspection } from "./inspection.ts";

const TABLES_MAX = 10_000;

export async function exploreTopics(_call: Call, file: PipelineFile & { source?: string }) {
  const { kafka } = listedSources(resolvePipeline(file)).find(({ name }) => name === (file.source ?? name)) ?? {};
  if (!kafka) throw ConfigError.at(["source"], "must name a Kafka source");
  const { listTopics } = await import("../sources/kafka/topic.ts");
  return listTopics(kafka);
}

export async function exploreStreams(call: Call, file: PipelineFile) {
  const inspection = await Inspection.open(call, resolvePipeline(file), await call.host.store(), file);
  return (await inspection.discover()).map(({ source, id, table, mode, key, declared = [] }) => ({
    ...{ source, id, table, mode, key },
    fields: declared.map(({ name, type }) => ({ name, type })),
  }));
}

function tablesWhere(server: ClickHouse, condition: string) {
  return server.rows<TableName & { engine: string; rows: number | null; bytes: number | null }>(
    `SELECT database, name, engine, total_rows AS rows, total_bytes AS bytes FROM system.tables
      WHERE ${condition} ORDER BY database, name LIMIT ${TABLES_MAX}`,
    { settings: { output_format_json_quote_64bit_integers: 0 } },
  );
}

export async function exploreClickHouse(call: Call, file: PipelineFile) {
  const pipeline = resolvePipeline(file);
  const server = await (await Inspection.open(call, pipeline, undefined)).connect();
  try {
    const databases = await server.rows<{ name: string }>(
      "SELECT name FROM system.databases WHERE lower(name) NOT IN ('system', 'information_schema') ORDER BY name",
    );
    const takesRows = "engine NOT IN ('View', 'Dictionary') AND NOT match(name, '^(_weir_|[.]inner)')";
    return {
      version: server.version,
      databases: databases.map(({ name }) => name),
      tables: await tablesWhere(server, `database = ${literal(pipeline.destination.database)} AND ${takesRows}`),
    };
  } finally {
    await server.close();
  }
}

/** The tables that a saved pipeline loads. */
export async function tables(call: Call, { name }: { name: string }) {
  const db = await call.host.store();
  const row = await getPipeline(db, name);
  const labels = [...(await lastSchemas(db, row.id)).values()].flatMap(({ mapping }) => mapping?.table ?? []);
  if (labels.length === 0) return [];
  const pipeline = await loadPipeline(call.host, row);
  const { clickhouse, database } = pipeline.destination;
  const condition = `database = ${literal(database)} AND concat(database, '.', name) IN (${labels.map(literal)})`;
  return call.host.connections.use(
    clickhouse,
    async (signal) => (await Inspection.open({ ...call, signal }, pipeline, undefined)).connect(),
    (server) => tablesWhere(server, condition),
  );
}
