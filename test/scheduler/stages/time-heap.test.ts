import fc from "fast-check";
import { expect, test } from "vitest";
import { TimeHeap } from "../../../scheduler/stages/join/time-heap.ts";

test("frames leave by time, and on ties by id", () => {
  const entries = fc.uniqueArray(fc.tuple(fc.nat(5), fc.nat()), {
    selector: ([, id]) => id,
    maxLength: 1500,
    size: "max",
  });
  fc.assert(
    fc.property(entries, (all) => {
      const heap = new TimeHeap();
      for (const [timeMs, id] of all) heap.push(timeMs, id, id);
      expect(all.map(() => [heap.earliestMs, heap.pop()])).toEqual(all.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]));
    }),
    { seed: 1, numRuns: 30 },
  );
});
