import type { Knex } from "knex";
import type { SOURCE_KINDS } from "../../spec/pipeline.ts";
import { LIGHT_COLUMNS, leaseAndClock, type PipelineRow } from "./pipelines.ts";

/** A pipeline's file as it was written, once it is known to be valid. */
export interface SavedDocument {
  sources: ({ name: string; filter?: unknown; dedup?: unknown } & Partial<
    Record<(typeof SOURCE_KINDS)[number], Record<string, unknown>>
  >)[];
  join?: Record<"left" | "right", { source: string; key: unknown }>;
  transform?: object;
  destination: { database?: string; table?: string };
}

/** Without its positions and its pending batch, which may be large. */
export type Overview = Omit<PipelineRow, "progress" | "pending"> & { document: SavedDocument };

export interface Listing {
  name?: string;
  after?: string;
  limit?: number;
}

export function listOverviews(db: Knex, { name, after, limit }: Listing = {}): Promise<Overview[]> {
  const query = db("weir_pipelines as p")
    .join("weir_versions as v", { "v.pipeline": "p.id", "v.version": "p.version" })
    .select(...LIGHT_COLUMNS.map((column) => `p.${column}`), "document", leaseAndClock(db))
    .orderBy("name");
  if (name !== undefined) query.where({ name });
  if (after !== undefined) query.where("name", ">", after);
  return limit === undefined ? query : query.limit(limit);
}
