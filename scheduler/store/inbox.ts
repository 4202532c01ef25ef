import type { Knex } from "knex";
import { type Fence, fenced } from "./leases.ts";

/** Some records of one stream, or else a source's own note. */
export interface Parcel {
  stream: string | null;
  bytes: Buffer;
}

/** Parcels are loaded in the order of these. */
export type ParcelKey = [delivery: number, id: number];

/**
 * Holds what a source cannot be asked for twice, until its rows are stored. Parcels are put aside as they come, and are
 * delivered together, or never.
 */
export class Inbox {
  constructor(
    private readonly db: Knex,
    private readonly fence: Fence,
    private readonly source: string,
  ) {}

  private parcels(db = this.db) {
    return db("weir_inbox").where({ pipeline: this.fence.id, source: this.source });
  }

  private fenced<Result>(action: (transaction: Knex) => Promise<Result>): Promise<Result> {
    return fenced(this.db, this.fence, action);
  }

  private async insert(transaction: Knex, parcel: Parcel): Promise<number> {
    const [{ id }] = await transaction("weir_inbox")
      .insert({ pipeline: this.fence.id, source: this.source, ...parcel })
      .returning("id");
    return Number(id);
  }

  putAside(parcel: Parcel): Promise<number> {
    return this.fenced((transaction) => this.insert(transaction, parcel));
  }

  /** A delivery takes the number of its last parcel, which is higher than any before. */
  deliver(asideIds: number[], parcels: Parcel[]): Promise<void> {
    return this.fenced(async (transaction) => {
      const ids = [...asideIds];
      for (const parcel of parcels) ids.push(await this.insert(transaction, parcel));
      await this.parcels(transaction)
        .whereRaw("id = any(?::text::bigint[])", [`{${ids.join()}}`])
        .update({ delivery: ids.at(-1) });
    });
  }

  /** The first delivered parcel at or after `key`. */
  async next(key: ParcelKey): Promise<(Parcel & { key: ParcelKey }) | undefined> {
    const row = await this.parcels().whereRaw("(delivery, id) >= (?, ?)", key).orderBy(["delivery", "id"]).first();
    return row && { stream: row.stream, bytes: Buffer.from(row.bytes), key: [Number(row.delivery), Number(row.id)] };
  }

  async dropBefore(key: ParcelKey): Promise<void> {
    await this.parcels().whereRaw("(delivery, id) < (?, ?)", key).delete();
  }

  async dropUndelivered(): Promise<void> {
    await this.fenced((transaction) => this.parcels(transaction).whereNull("delivery").delete());
  }

  async empty(): Promise<void> {
    await this.fenced((transaction) => this.parcels(transaction).delete());
  }
}
