import type { Knex } from "knex";
import type { Fence } from "./leases.ts";
import { replicasOf } from "./replicas.ts";

const othersOf = (db: Knex, { id, replica }: Fence) => replicasOf(db, id).whereNot({ replica }).select("replica");

/**
 * Runs `write` in a transaction, unless another replica has the turn, and says whether it has run. A turn ends with its
 * holder's epoch: a lease that has only run out can still be renewed.
 */
export function unlessOthersTurn(
  db: Knex,
  fence: Fence,
  write: (transaction: Knex) => Promise<void>,
): Promise<boolean> {
  return db.transaction(async (transaction) => {
    await transaction.raw("select pg_advisory_xact_lock(hashtext(?))", [fence.id]);
    const holders = await othersOf(transaction, fence).whereRaw("turn_epoch = epoch");
    if (holders.length === 0) await write(transaction);
    return holders.length === 0;
  });
}

export const areOthersSettled = async (db: Knex, fence: Fence) =>
  (await othersOf(db, fence).whereNotNull("pending")).length === 0;

/** The pipeline's version, and a mark that is new whenever a change to one of its tables begins or ends. */
export function readVersions(db: Knex, { id }: Fence): Promise<{ version: number; schemas: string }> {
  const schemas = db("weir_schemas")
    .where({ pipeline: id })
    .whereIn("status", ["applying", "applied"])
    .select(db.raw("concat(count(*), ' ', extract(epoch from max(changed_at)))"));
  return db("weir_pipelines").where({ id }).first("version", schemas.as("schemas"));
}
