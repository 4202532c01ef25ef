import { lz4 } from "../../../connector/engine/native.ts";
import type { Inbox, Parcel, ParcelKey } from "../../store/inbox.ts";

const KEPT_BYTES_MAX = 64 * 2 ** 20;
const WRITES_AHEAD_MAX = 4;

const pack = async ({ stream, bytes }: Parcel): Promise<Parcel> => ({ stream, bytes: await lz4().compress(bytes) });
const unpack = ({ stream, bytes }: Parcel): Parcel => ({ stream, bytes: lz4().uncompressSync(bytes) });

/**
 * Packs parcels into the inbox while the source is read on. As long as there is room it also keeps them until they are
 * taken, which saves fetching them back.
 */
export class ParcelStore {
  private readonly kept = new Map<number, Parcel>();
  private keptBytes = 0;
  private readonly writes: Promise<number>[] = [];

  constructor(private readonly inbox: Inbox) {}

  /** Resolves to the parcel's id. Those rise in the order of the calls. */
  putAside(parcel: Parcel): Promise<number> {
    const written = Promise.all([pack(parcel), this.writes.at(-1)]).then(async ([packed]) => {
      const id = await this.inbox.putAside(packed);
      this.keep(id, parcel);
      return id;
    });
    // A failure is met by `makeRoom` or `deliver`.
    written.catch(() => {});
    this.writes.push(written);
    return written;
  }

  async makeRoom(): Promise<void> {
    while (this.writes.length > WRITES_AHEAD_MAX) await this.writes.shift();
  }

  /** Makes some of the parcels that were put aside durable, and `parcels` after them. */
  async deliver(aside: Promise<number>[], parcels: Parcel[]): Promise<void> {
    const [asideIds, packed] = await Promise.all([Promise.all(aside), Promise.all(parcels.map(pack))]);
    const ids = await this.inbox.deliver(asideIds, packed);
    for (const [index, id] of ids.entries()) this.keep(id, parcels[index]);
  }

  private keep(id: number, parcel: Parcel): void {
    if (this.keptBytes >= KEPT_BYTES_MAX) return;
    this.kept.set(id, parcel);
    this.keptBytes += parcel.bytes.length;
  }

  /** Nothing if the inbox does not have it. */
  async take(key: ParcelKey): Promise<Parcel | undefined> {
    const kept = this.kept.get(key[1]);
    this.kept.delete(key[1]);
    this.keptBytes -= kept?.bytes.length ?? 0;
    if (kept) return kept;
    const packed = await this.inbox.read(key);
    return packed && unpack(packed);
  }
}
