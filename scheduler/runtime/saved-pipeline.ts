import { isDeepStrictEqual } from "node:util";
import { ConfigError } from "../../spec/parse.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import type { Environment } from "../../spec/references.ts";
import { resolvePipeline } from "../pipeline-file.ts";
import { addVersion, type PipelineRow, readDocument, updatePipeline } from "../store/pipelines.ts";
import { withdrawPendingSchemas } from "../store/schemas.ts";
import type { Host } from "./host.ts";

export async function loadPipeline(host: Host, { id, version, name }: PipelineRow): Promise<Pipeline> {
  const document = await readDocument(await host.store(), id, version);
  if (!document) throw new ConfigError(`The pipeline ${name} was not saved whole. Apply its file again.`);
  return resolvePipeline({ document: host.secrets.open(document), environment: host.environment });
}

/** Adds a version, unless the last one is the same. Returns the version in force. */
export async function savePipeline(
  host: Host,
  { id, version, pause }: PipelineRow,
  document: unknown,
): Promise<number> {
  const db = await host.store();
  if (isSaved(host, await readDocument(db, id, version), document)) return version;
  if (pause && pause.by !== "user") {
    // The new version may have mended what paused it.
    await withdrawPendingSchemas(db, id);
    await updatePipeline(db, id, { pause: null });
  }
  return addVersion(db, id, host.secrets.seal(document));
}

function isSaved(host: Host, stored: unknown, document: unknown): boolean {
  try {
    return isDeepStrictEqual(host.secrets.open(stored), document);
  } catch (error) {
    if (error instanceof ConfigError) return false;
    throw error;
  }
}

/**
 * The version that made a pending batch, reaching its servers as `current` does: a password or an address may have been
 * mended since, and the old one's key or variable may be gone.
 */
export async function loadFormerPipeline(
  host: Host,
  id: string,
  version: number,
  current: Pipeline,
  environment: Environment,
): Promise<Pipeline> {
  const document = (await readDocument(await host.store(), id, version)) as {
    sources: { name: string; kafka: object }[];
    destination: object;
  };
  const sources = document.sources.map((source) => {
    const isKept = current.sources.some(({ name }) => name === source.name);
    return isKept ? { ...source, kafka: { ...source.kafka, ...UNREACHED } } : host.secrets.open(source);
  });
  const former = resolvePipeline({
    document: { ...document, sources, destination: { ...document.destination, clickhouse: "embedded" } },
    environment,
  });
  return {
    ...former,
    destination: { ...former.destination, clickhouse: current.destination.clickhouse },
    sources: former.sources.map((source) => {
      const { brokers, sasl, tls } = (current.sources.find(({ name }) => name === source.name) ?? source).kafka;
      return { ...source, kafka: { ...source.kafka, brokers, sasl, tls } };
    }),
  };
}

const UNREACHED = { brokers: ["none:0"], sasl: undefined, tls: false };
