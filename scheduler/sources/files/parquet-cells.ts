import type { DecodedArray } from "hyparquet";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { RowFrame } from "../row-frame.ts";
import type { Page } from "./parquet-pages.ts";
import type { ValueWriter } from "./parquet-types.ts";

export interface Column {
  index: number;
  write: ValueWriter;
}

/** The same values as doubles, if those hold them all. A bigint costs an allocation. */
function narrowed(values: DecodedArray): DecodedArray {
  if (!(values instanceof BigInt64Array)) return values;
  const halves = new Int32Array(values.buffer, values.byteOffset, values.length * 2);
  const numbers = new Float64Array(values.length);
  for (let index = 0; index < numbers.length; index++) {
    numbers[index] = halves[2 * index + 1] * 2 ** 32 + (halves[2 * index] >>> 0);
    if (Math.abs(numbers[index]) > 2 ** 52) return values;
  }
  return numbers;
}

/** Values as JSON. Text i lies from bounds[i] to bounds[i + 1]. That of a null is empty, as is the one past the last. */
class Texts {
  readonly out: ByteWriter;
  readonly bounds: Uint32Array;
  readonly count: number;

  constructor({ write }: Column, data: DecodedArray) {
    const values = narrowed(data);
    const count = values.length;
    const out = new ByteWriter(count * 32);
    const bounds = new Uint32Array(count + 2);
    this.out = out;
    this.bounds = bounds;
    this.count = count;
    for (let index = 0; index <= count; index++) {
      if (index < count && values[index] !== null) write(values[index], out);
      bounds[index + 1] = out.length;
    }
  }
}

/** One column of a row group, row by row. A page is written as JSON all at once, and a dictionary only once. */
export class Cells {
  private dictionary: Texts;
  private texts: Texts;
  private picks: Int32Array | undefined;
  private next = 0;
  private count = 0;

  constructor(
    private readonly column: Column,
    private readonly pages: Iterator<Page>,
  ) {
    this.texts = this.dictionary = new Texts(column, []);
  }

  writeNext(frame: RowFrame, out: ByteWriter): void {
    while (this.next === this.count) this.turnPage();
    const { texts, picks } = this;
    const row = this.next++;
    const index = picks === undefined ? row : picks[row];
    const start = texts.bounds[index];
    const end = texts.bounds[index + 1];
    if (start === end) return;
    frame.leadTo(this.column.index, out);
    out.copy(texts.out.view, start, end);
  }

  skip(rows: number): void {
    for (this.next += rows; this.next > this.count; ) this.turnPage();
  }

  /** Call it after the group's last row. */
  finish(): void {
    if (this.next < this.count) throw new Error("a column has too many values");
  }

  private turnPage(): void {
    const page = this.pages.next();
    if (page.done) throw new Error("a column has too few values");
    const { kind, data } = page.value;
    if (kind === "dictionary") {
      this.dictionary = new Texts(this.column, data);
      return;
    }
    this.picks = kind === "picks" ? placesOf(data, this.dictionary) : undefined;
    this.texts = this.picks ? this.dictionary : new Texts(this.column, data);
    this.next -= this.count;
    this.count = data.length;
  }
}

function placesOf(picks: DecodedArray, { count }: Texts): Int32Array {
  const places = new Int32Array(picks.length);
  for (let row = 0; row < places.length; row++) {
    const pick: number | null = picks[row];
    if (pick !== null && !(pick >= 0 && pick < count)) throw new Error("a value is not in its column's dictionary");
    places[row] = pick ?? count;
  }
  return places;
}
