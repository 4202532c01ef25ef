import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteWriter } from "../../../dist/connector/engine/records/byte-writer.js";
import { PARSERS, writeValue } from "../../../dist/scheduler/sources/files/parquet-values.js";

function written(value) {
  const out = new ByteWriter();
  writeValue(value, out);
  return out.written().toString();
}

test("numbers and times are written as JavaScript writes them", () => {
  const cents = fc.integer({ min: -2e15, max: 2e15 }).map((count) => count / 100);
  const products = fc
    .tuple(fc.integer(), fc.integer({ min: 1 }))
    .map(([count, parts]) => ((count / 100) * 1.2 ** (parts % 60)) / 1e4);
  const number = fc.oneof(
    cents,
    products,
    fc.double({ min: -1e15, max: 1e15, noNaN: true }),
    fc.integer(),
    fc.bigInt(),
  );
  fc.assert(
    fc.property(number, fc.date({ noInvalidDate: true }), (value, date) => {
      expect(written(value)).toBe(`${value}`);
      expect(written(PARSERS.timestampFromMilliseconds(BigInt(date.getTime())))).toBe(JSON.stringify(date));
    }),
    { seed: 1, numRuns: 3000 },
  );
});
