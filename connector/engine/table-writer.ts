import type { ByteWriter } from "./records/byte-writer.ts";
import { RowBatch } from "./records/row-batch.ts";
import { RowIds } from "./records/row-ids.ts";

export interface Sink {
  /** Does what it can for the rows so far, while they are in the cache and the batch before is still on its way. */
  prepare(batch: RowBatch): void;
  /**
   * Resolves once the rows are durable, or counted in `batch.duplicates`. It uses the batch up. `earlier` resolves once
   * the batches before it are stored.
   */
  store(batch: RowBatch, earlier: Promise<void>): Promise<void>;
}

/** Gathers one table's rows into batches. One batch fills while the one before it is being stored. */
export class TableWriter {
  written = 0;
  duplicates = 0;
  readonly ids = new RowIds();
  private batch: RowBatch;
  private storing: RowBatch | undefined;
  private spares: RowBatch[] = [];
  private nextTurn = Promise.resolve();

  constructor(
    private readonly columns: readonly { name: string; type: string }[],
    private readonly sink: Sink,
  ) {
    this.batch = new RowBatch(columns);
    this.ids.startBatch();
  }

  get rowCount(): number {
    return this.batch.rowCount;
  }

  get byteCount(): number {
    return this.batch.out.length;
  }

  get claims(): ByteWriter {
    return this.batch.claims;
  }

  /** Where the next row goes. The caller writes it, then calls `endRow`, or takes it back. */
  get out(): ByteWriter {
    return this.batch.out;
  }

  /** Begins a row whose first column is its id. */
  beginRow(): ByteWriter {
    this.ids.write(this.batch.out);
    return this.batch.out;
  }

  endRow(): void {
    this.batch.endRow();
  }

  /** Batches are filtered in order, so this waits its turn. */
  prepare(): void {
    if (!this.storing || this.storing.isFiltered) this.sink.prepare(this.batch);
  }

  /** Closes the open batch, and returns the action that stores it. */
  seal(earlier = Promise.resolve()): (() => Promise<void>) | undefined {
    const sealed = this.batch;
    const rowCount = sealed.rowCount + sealed.duplicates;
    // Buffers are reused only by a table that stays busy: with many tables, idle ones would pile them up.
    if (rowCount === 0) {
      if (sealed.out.bytes.length > 4 * sealed.out.length + 4096) this.batch = new RowBatch(this.columns);
      this.spares = [];
      return undefined;
    }
    const isWellUsed = sealed.out.length * 4 >= sealed.out.bytes.length;
    this.batch = this.spares.pop() ?? new RowBatch(this.columns, isWellUsed ? sealed.out.bytes.length : undefined);
    sealed.lane = this.storing?.lane === 0 ? 1 : 0;
    const begun = this.nextTurn;
    this.nextTurn = new Promise((end) => {
      sealed.turn = { begun, end };
    });
    this.storing = sealed;
    this.ids.startBatch();
    return async () => {
      await this.sink.store(sealed, earlier);
      this.duplicates += sealed.duplicates;
      this.written += rowCount - sealed.duplicates;
      // The next batch learns its lane, and whether it may be filtered, from the last that is not yet committed.
      await earlier;
      if (this.storing === sealed) this.storing = undefined;
      sealed.clear();
      if (isWellUsed) this.spares.push(sealed);
    };
  }
}
