import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { JsonInput, Kind, type Span, type SpanHome } from "../../connector/engine/records/json-input.ts";
import { type Written, writeValue } from "../expressions/encode.ts";

/** The start of a number that has no text yet. */
const UNSPELLED = -1;

/** Writes one JSON value. */
export interface ValueWriter {
  write(out: ByteWriter): Written;
}

/** The values that go with one record and are not among its bytes: its meta, and what a transform makes. */
export class Annex implements SpanHome {
  readonly out = new ByteWriter();
  /** It runs past what is written, which is safe since each value is whole. */
  private input = new JsonInput(this.out.bytes);

  clear(): void {
    this.out.length = 0;
    this.input.lastIrregular = -1;
  }

  /** An input for what has just been written to `out`. */
  open(): JsonInput {
    const { out } = this;
    // It keeps a number apart from what follows.
    out.byte(Char.Space);
    if (this.input.bytes !== out.bytes) this.input = new JsonInput(out.bytes);
    return this.input;
  }

  /** Adds a value, and has `span` mark it. */
  add(value: ValueWriter, span: Span): void {
    const start = this.out.length;
    const written = value.write(this.out);
    if (span.home !== this) span.home = this;
    if (written === undefined) this.open().scan(start, span, 0);
    else if (typeof written === "number") {
      // Finding a double's digits and reading them back takes longer than most expressions, so it waits for a reader.
      span.kind = Kind.Number;
      span.start = UNSPELLED;
      span.number.setDouble(written);
    } else {
      span.kind = Kind.String;
      span.start = start;
      span.end = this.out.length;
      span.plain = true;
      this.open();
    }
  }

  inputOf(span: Span): JsonInput {
    if (span.kind === Kind.Number && span.start === UNSPELLED) {
      const start = this.out.length;
      writeValue(span.number.toNumber(), this.out);
      this.open().scan(start, span, 0);
    }
    return this.input;
  }
}
