import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { StateHome } from "../../sources/source.ts";
import type { JoinMemory } from "./join-memory.ts";
import { addToRow, type Outbox, type Segment, type SegmentId } from "./outbox.ts";
import { type StateTable, writeChanges } from "./state-table.ts";

const INSERT_BYTES = 8 * 2 ** 20;

export interface JoinStore {
  home: StateHome;
  state: StateTable;
  outbox: Outbox;
}

/** Stores segments, many in one insert, and at the latest when a batch counts on them. */
export class Journal {
  private readonly spare: ByteWriter[] = [];
  private open: { row: ByteWriter; changes: ByteWriter; first: SegmentId; last: SegmentId } | undefined;
  private stored = Promise.resolve();

  constructor(private readonly store: JoinStore) {}

  /** With the changes in `memory`, and each side's claims. */
  async add(segment: Segment, memory: JoinMemory, claims: readonly Buffer[]): Promise<void> {
    const open = this.openFor(segment);
    const { row, changes } = open;
    open.last = segment.id;
    addToRow(segment, row);
    writeChanges(segment.id[0], memory, claims, changes);
    if (row.length + changes.length < INSERT_BYTES) return;
    await this.stored;
    void this.send();
  }

  private openFor({ id }: Segment) {
    const buffer = () => this.spare.pop() ?? new ByteWriter();
    this.open ??= { row: buffer(), changes: buffer(), first: id, last: id };
    return this.open;
  }

  /**
   * Resolves once all segments so far are durable. The one that a batch `endsIn` is stored whole as well: the batch commits
   * the offsets past it, and may leave some of it to the next.
   */
  flush(endsIn?: Segment): Promise<void> {
    if (endsIn?.leftTopic) {
      if (endsIn.id[0] < this.openFor(endsIn).first[0]) void this.send();
      addToRow({ ...endsIn, leftTopic: undefined }, this.openFor(endsIn).row);
    }
    return this.send();
  }

  private send(): Promise<void> {
    const { open, store } = this;
    if (!open) return this.stored;
    this.open = undefined;
    const { row, changes, last } = open;
    this.stored = this.stored.then(async () => {
      await Promise.all([
        changes.length > 0 && store.state.write(last[1], changes.written()),
        store.outbox.write(last, row),
      ]);
      row.length = changes.length = 0;
      this.spare.push(changes, row);
    });
    // Whoever flushes next hears of a failure.
    this.stored.catch(() => {});
    return this.stored;
  }
}
