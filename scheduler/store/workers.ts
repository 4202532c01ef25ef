import type { Knex } from "knex";
import type { Owner } from "./pipelines.ts";

export const WORKER_SIGN_MS = 2000;
const IS_RECENT = `seen_at > now() - interval '${3 * WORKER_SIGN_MS} milliseconds'`;

/** Each `serve` signs in now and then, so that the others leave it its share, and `sync` knows whether one will take its run. */
export async function signIn(db: Knex, owner: Owner): Promise<void> {
  await db("weir_workers")
    .insert({ id: owner.id, owner: JSON.stringify(owner), seen_at: db.fn.now() })
    .onConflict("id")
    .merge();
}

export async function signOut(db: Knex, owner: Owner): Promise<void> {
  await db("weir_workers").where({ id: owner.id }).orWhereRaw(`not ${IS_RECENT}`).delete();
}

export const listWorkers = async (db: Knex): Promise<Owner[]> =>
  (await db("weir_workers").whereRaw(IS_RECENT)).map(({ owner }) => owner);
