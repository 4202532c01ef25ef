import type { Knex } from "knex";
import { type Fence, fenced } from "./leases.ts";
import { reclaimSpace } from "./reclaim.ts";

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

  /** Returns their ids, which rise. */
  private async insert(transaction: Knex, parcels: Parcel[]): Promise<number[]> {
    const rows = await transaction("weir_inbox")
      .insert(parcels.map((parcel) => ({ pipeline: this.fence.id, source: this.source, ...parcel })))
      .returning("id");
    return rows.map(({ id }) => Number(id));
  }

  putAside(parcel: Parcel): Promise<number> {
    return this.fenced(async (transaction) => (await this.insert(transaction, [parcel]))[0]);
  }

  /** Returns the ids of `parcels`. A delivery takes that of the last, which is higher than any delivery's before. */
  deliver(asideIds: number[], parcels: Parcel[]): Promise<number[]> {
    return this.fenced(async (transaction) => {
      const ids = await this.insert(transaction, parcels);
      await this.parcels(transaction)
        .whereRaw("id = any(?::text::bigint[])", [`{${[...asideIds, ...ids].join()}}`])
        .update({ delivery: ids.at(-1) });
      return ids;
    });
  }

  /** The delivered parcels from `key` on. */
  async list(key: ParcelKey): Promise<ParcelKey[]> {
    const rows = await this.parcels()
      .whereRaw("(delivery, id) >= (?, ?)", key)
      .orderBy(["delivery", "id"])
      .select("delivery", "id");
    return rows.map(({ delivery, id }) => [Number(delivery), Number(id)]);
  }

  async read([delivery, id]: ParcelKey): Promise<Parcel | undefined> {
    const row = await this.parcels().where({ delivery, id }).first("stream", "bytes");
    return row && { stream: row.stream, bytes: Buffer.from(row.bytes) };
  }

  async dropBefore(key: ParcelKey): Promise<void> {
    const dropped: { size: number }[] = await this.parcels()
      .whereRaw("(delivery, id) < (?, ?)", key)
      .delete()
      .returning(this.db.raw("length(bytes) as size"));
    await reclaimSpace(
      this.db,
      dropped.reduce((sum, { size }) => sum + size, 0),
    );
  }

  async dropUndelivered(): Promise<void> {
    await this.fenced((transaction) => this.parcels(transaction).whereNull("delivery").delete());
  }

  async empty(): Promise<void> {
    await this.fenced((transaction) => this.parcels(transaction).delete());
  }
}
