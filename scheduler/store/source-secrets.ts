import type { Knex } from "knex";
import type { Vault } from "../sources/source.ts";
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
