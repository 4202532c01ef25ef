/** One parser, as the fuzzer sees it. */
export interface Target {
  /** Sound inputs, from which the rest are made. */
  seeds: (string | Buffer)[];
  /** The parser's own errors. Any other is a finding. */
  refusals: (new (
    ...args: never[]
  ) => Error)[];
  /** What it may reserve for any input, where that is more than usual. */
  reservedBytes?: number;
  /** Parses the input, and asserts what must hold of the result. */
  check(input: Buffer): unknown;
}

/** What a reference makes of an input, or nothing if it refuses it. */
export function attempt<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export const textsOf = ({ bytes, starts, ends }: { bytes: Buffer } & Record<"starts" | "ends", ArrayLike<number>>) =>
  Array.from(starts, (start, index) => bytes.toString("utf8", start, ends[index]));
