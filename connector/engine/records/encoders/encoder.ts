import type { ByteWriter } from "../byte-writer.ts";
import type { JsonInput, Span } from "../json-input.ts";

/** How a value fared, from best to worst. */
export const enum Fit {
  Exact,
  /** Stored, less what is finer than the column: decimals, a date's time of day. */
  Coarsened,
  /** Stored, with some part repaired or left out. */
  Altered,
  /** From here on nothing was stored, and the caller must take back what was written. */
  WrongKind,
  OutOfRange,
}

/** Writes a value that is neither null nor absent as RowBinary. */
export type Encode = (input: JsonInput, span: Span, out: ByteWriter) => Fit;

/** What the source says that a field holds, where the column's type does not tell. */
export type Reading =
  | "text"
  /** JSON text, in which a string keeps its quotes. */
  | "json"
  | "object"
  | "array"
  | "time"
  | "zonedTime"
  /** A wall-clock timestamp, to which no offset is applied. */
  | "localTimestamp"
  /** A timestamp as text: a number is not taken for an epoch. */
  | "timestamp";

export type EpochUnit = "d" | "s" | "ms" | "us" | "ns";

/** How to read values that no source schema describes. */
export interface Rules {
  /** The type was inferred, so nobody has accepted its rounding, or asked that text be read as numbers. */
  isInferred: boolean;
  unit?: EpochUnit;
}
