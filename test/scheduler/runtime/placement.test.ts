import fc from "fast-check";
import { expect, test } from "vitest";
import { place } from "../../../scheduler/runtime/placement.ts";
import { range } from "../../support/messages.ts";

const spread = (replicas, workers) => {
  const loads = workers.map((worker) => replicas.filter((replica) => replica.worker === worker).length);
  return Math.max(...loads) - Math.min(...loads);
};

test("workers that each act on their own view, in any order, come to rest with even loads and replicas apart", () => {
  const holders = fc.array(fc.array(fc.nat(6), { minLength: 1, maxLength: 5 }), { maxLength: 12 });
  fc.assert(
    fc.property(holders, fc.integer({ min: 1, max: 5 }), fc.infiniteStream(fc.nat()), (pipelines, count, dice) => {
      const workers = range(count).map((index) => `w${index}`);
      const replicas = pipelines.flatMap((all, id) =>
        all.map((holder) => ({ id: `${id}`, worker: holder < count ? `w${holder}` : undefined })),
      );
      const isAtRest = () => place(replicas, workers).every((worker, index) => worker === replicas[index].worker);
      for (let ticks = 0; !isAtRest(); ticks++) {
        expect(ticks).toBeLessThan(500);
        const self = workers[(dice.next().value + ticks) % count];
        for (const [index, worker] of place(replicas, [self, ...workers]).entries()) {
          const replica = replicas[index];
          if (replica.worker === self && worker !== self) replica.worker = undefined;
          else if (replica.worker === undefined && worker === self) replica.worker = self;
        }
      }
      expect(spread(replicas, workers)).toBeLessThanOrEqual(1);
      for (const id of pipelines.keys())
        expect(
          spread(
            replicas.filter((replica) => replica.id === `${id}`),
            workers,
          ),
        ).toBeLessThanOrEqual(1);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("a new worker takes no more than its share from the others", () => {
  const replicas = range(12).map((id) => ({ id: `${id}`, worker: id < 6 ? "a" : "b" }));
  const places = place(replicas, ["a", "b", "c"]);
  expect(places.filter((worker, index) => worker !== replicas[index].worker)).toEqual(["c", "c", "c", "c"]);
});
