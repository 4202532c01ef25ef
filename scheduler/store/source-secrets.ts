import type { Knex } from "knex";
import type { Vault } from "../sources/source.ts";
import { ensurePipeline, findPipeline } from "./pipelines.ts";
import type { Secrets } from "./secrets.ts";

export function vaultOf(db: Knex, secrets: Secrets, pipeline: string, source: string): Vault {
  return {
    async read() {
      const row = await db("weir_source_secrets").where({ pipeline, source }).first("sealed");
      return row && secrets.openText(row.sealed);
    },
    async write(secret) {
      await db("weir_source_secrets")
        .insert({ pipeline, source, sealed: secrets.sealText(secret) })
        .onConflict(["pipeline", "source"])
        .merge();
    },
  };
}

/** No pipeline can have this name. Its row holds what the sources of drafts rotate, by the digests of their connections. */
const DRAFTS = "(drafts)";

export const draftVault = async (db: Knex, secrets: Secrets, digest: string) =>
  vaultOf(db, secrets, (await ensurePipeline(db, DRAFTS)).id, digest);

/** Gives a source what its connection has rotated as a draft, in place of what it had. */
export async function adoptVault(db: Knex, pipeline: string, source: string, digest: string): Promise<void> {
  await db("weir_source_secrets").where({ pipeline, source }).delete();
  const drafts = await findPipeline(db, DRAFTS);
  if (drafts)
    await db("weir_source_secrets").where({ pipeline: drafts.id, source: digest }).update({ pipeline, source });
}
