import type { Knex } from "knex";
import type { Change, Mapping } from "../tables/mapping.ts";
import { asColumns } from "./pipelines.ts";

/** A change waits as `pending` until it is `approved`, and is `applying` from before its DDL until after it. */
export type SchemaStatus = "pending" | "approved" | "applying" | "applied";

export interface SchemaVersion {
  stream: string;
  version: number;
  status: SchemaStatus;
  changes: Change[];
  ddl: string[];
  /** Known once it is applied. */
  mapping: Mapping | null;
  changed_at: Date;
}

const versions = (db: Knex, pipeline: string) =>
  db("weir_schemas")
    .where({ pipeline })
    .select("stream", "version", "status", "changes", "ddl", "mapping", "changed_at");

export const schemaHistory = (db: Knex, pipeline: string): Promise<SchemaVersion[]> =>
  versions(db, pipeline).orderBy(["stream", "version"]);

/** The version in force, and the one after it if that is not applied yet. */
export async function latestSchemas(
  db: Knex,
  pipeline: string,
  stream: string,
): Promise<{ applied?: SchemaVersion; next?: SchemaVersion }> {
  const latest: SchemaVersion[] = await versions(db, pipeline).where({ stream }).orderBy("version", "desc").limit(2);
  return {
    applied: latest.find(({ status }) => status === "applied"),
    next: latest.find(({ status }) => status !== "applied"),
  };
}

/** The last version of each stream, applied or not. */
export async function lastSchemas(db: Knex, pipeline: string): Promise<Map<string, SchemaVersion>> {
  const last: SchemaVersion[] = await versions(db, pipeline)
    .distinctOn("stream")
    .orderBy([{ column: "stream" }, { column: "version", order: "desc" }]);
  return new Map(last.map((version) => [version.stream, version]));
}

export async function saveSchema(
  db: Knex,
  pipeline: string,
  version: Omit<SchemaVersion, "changed_at">,
): Promise<void> {
  await db("weir_schemas")
    .insert({ pipeline, ...asColumns(version), changed_at: db.fn.now() })
    .onConflict(["pipeline", "stream", "version"])
    .merge();
}

export const approveSchemas = (db: Knex, pipeline: string): Promise<number> =>
  db("weir_schemas").where({ pipeline, status: "pending" }).update({ status: "approved" });

/** A change that is still called for will be proposed again. */
export async function withdrawPendingSchemas(db: Knex, pipeline: string): Promise<void> {
  await db("weir_schemas").where({ pipeline, status: "pending" }).delete();
}
