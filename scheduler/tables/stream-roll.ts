import { isDeepStrictEqual } from "node:util";
import { label, literal } from "../../connector/engine/clickhouse/sql.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import type { Stream } from "../sources/stream.ts";
import { lastSchemas, type SchemaVersion, saveSchema } from "../store/schemas.ts";
import type { Mapping } from "./mapping.ts";
import { declaredOf } from "./mapping-changes.ts";
import { tableOf } from "./stream-plan.ts";
import type { SchemaContext } from "./stream-schema.ts";

export interface Enrolment {
  stream: Stream;
  /** It is new, and waits for approval. */
  isHeld: boolean;
  /** Nothing about its table has to change, so that can be left alone until it has rows. */
  isInStep: boolean;
}

/**
 * Compares the streams that were discovered with the history, notes those that have come or gone, and returns the ones
 * to sync. With `isKnownVersion`, the pipeline's file has not changed since all of its tables were last in step.
 */
export async function enrol(
  context: SchemaContext,
  pipeline: Pipeline,
  streams: readonly Stream[],
  isKnownVersion: boolean,
): Promise<Enrolment[]> {
  const { db, pipelineId, server } = context;
  const history = await lastSchemas(db, pipelineId);
  const sql = `SELECT name FROM system.tables WHERE database = ${literal(pipeline.destination.database)}`;
  const tables = new Set((await server.retrying(() => server.rows<{ name: string }>(sql))).map(({ name }) => name));
  async function note(stream: string, last: SchemaVersion | undefined, mapping: Mapping, text: string): Promise<void> {
    await context.fenced((transaction) =>
      saveSchema(transaction, pipelineId, {
        stream,
        version: (last?.version ?? 0) + 1,
        status: "applied",
        changes: [{ kind: "note", text }],
        ddl: [],
        mapping,
      }),
    );
    context.log.info(`Stream ${stream}: ${text}`);
    context.onSchemaChange(`Stream ${stream}: ${text}`);
  }

  for (const [id, last] of history) {
    const isOfSource = pipeline.sources.some(({ name }) => id.startsWith(`${name}.`));
    if (last.mapping?.declared && !last.mapping.state && isOfSource && !streams.some((stream) => stream.id === id))
      await note(id, last, { ...last.mapping, state: "gone" }, "the stream is no longer synced, and its table stays");
  }
  const policy = pipeline.on_schema_change.new_field;
  const enrolments: Enrolment[] = [];
  for (const stream of streams) {
    const last = history.get(stream.id);
    const isNew =
      !stream.isListed &&
      (last ? last.mapping?.state === "ignored" || (last.status === "pending" && last.version === 1) : isKnownVersion);
    if (isNew && policy === "ignore") {
      if (!last)
        await note(
          stream.id,
          last,
          { table: label(tableOf(pipeline, stream)), state: "ignored", columns: [], ignored: [], aliases: [] },
          "the stream is new, and is ignored",
        );
      continue;
    }
    const isSame =
      last?.status === "applied" &&
      !last.mapping?.state &&
      isDeepStrictEqual(last.mapping?.declared, declaredOf(stream));
    enrolments.push({
      stream,
      isHeld: isNew && policy === "pause",
      isInStep: isSame && isKnownVersion && tables.has(stream.table) && stream.mode !== "overwrite",
    });
  }
  return enrolments;
}
