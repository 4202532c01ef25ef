import type { Lane } from "../clickhouse/client.ts";
import { Claim } from "../dedup/window-index.ts";
import { ByteWriter } from "./byte-writer.ts";
import { ID_LENGTH, ID_SUFFIX_LENGTH } from "./row-ids.ts";

/** The body of one insert: a header, then rows. In Weir's own tables each begins with its id. */
export class RowBatch {
  readonly out: ByteWriter;
  /** Each row's claim, if the table has a window. They lie apart from the rows, so that the window reads little memory. */
  readonly claims = new ByteWriter(0);
  rowCount = 0;
  lane: Lane = 0;
  /** How many rows the window has dropped. */
  duplicates = 0;
  /** How many of the rows have passed the window. */
  filteredCount = 0;
  /** Once it is sealed: `begun` resolves when the window is done with the batch before, and `end` tells the next one. */
  turn = { begun: Promise.resolve(), end: () => {} };
  /** Row i lies from bounds[i] to bounds[i + 1]. */
  bounds = new Uint32Array(64);

  constructor(
    readonly columns: readonly { name: string; type: string }[],
    capacity?: number,
  ) {
    this.out = new ByteWriter(capacity);
    this.out.varint(columns.length);
    for (const { name } of columns) this.out.string(name);
    for (const { type } of columns) this.out.string(type);
    this.bounds[0] = this.out.length;
  }

  get isFiltered(): boolean {
    return this.filteredCount >= this.rowCount;
  }

  endRow(): void {
    if (this.rowCount + 1 === this.bounds.length) {
      const grown = new Uint32Array(this.bounds.length * 2);
      grown.set(this.bounds);
      this.bounds = grown;
    }
    this.bounds[++this.rowCount] = this.out.length;
  }

  idOf(row: number): string {
    // Where rows mark their defaults, a zero comes before the id's length.
    const start = this.bounds[row] + (this.out.bytes[this.bounds[row]] === 0 ? 2 : 1);
    return this.out.bytes.toString("latin1", start, start + ID_LENGTH);
  }

  get idSuffix(): string {
    return this.idOf(0).slice(-ID_SUFFIX_LENGTH);
  }

  /** Drops the rows that `isKept` refuses. It is asked once for each from `first` on, in order, while that row is still in place. */
  keep(isKept: (row: number) => boolean, first = 0): void {
    const { bounds, rowCount, out, claims } = this;
    const hasClaims = claims.length > 0;
    if (hasClaims) claims.length = first * Claim.Bytes;
    let kept = first;
    let runStart = bounds[first];
    let gap = 0;
    for (let row = first; row < rowCount; row++) {
      if (isKept(row)) {
        if (hasClaims) claims.copyWords(claims.view, row * Claim.Bytes, Claim.Bytes);
        bounds[kept++] = bounds[row] - gap;
        continue;
      }
      if (gap > 0) out.bytes.copyWithin(runStart - gap, runStart, bounds[row]);
      runStart = bounds[row + 1];
      gap += runStart - bounds[row];
    }
    if (gap > 0) out.bytes.copyWithin(runStart - gap, runStart, out.length);
    out.length -= gap;
    bounds[kept] = out.length;
    this.rowCount = kept;
  }

  /** The rows' claims, which `keep` leaves alone from now on. They are good until the batch is used again. */
  takeClaims(): Buffer {
    const claims = this.claims.written();
    this.claims.length = 0;
    return claims;
  }

  /** A batch of its own with the rows from `first` up to `end`. */
  slice(first: number, end: number): RowBatch {
    const part = new RowBatch(this.columns);
    for (let row = first; row < end; row++) {
      part.out.copyBytes(this.out.bytes.subarray(this.bounds[row], this.bounds[row + 1]));
      part.endRow();
    }
    return part;
  }

  clear(): void {
    this.rowCount = 0;
    this.duplicates = 0;
    this.filteredCount = 0;
    this.claims.length = 0;
    this.out.length = this.bounds[0];
  }
}
