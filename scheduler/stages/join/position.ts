import type { Standing } from "./joiner.ts";
import type { SegmentId } from "./outbox.ts";

/** Where a join is. All but `loadedBytes` is as of the end of its last segment. */
export interface JoinPosition extends Standing {
  /** That of the tables which have its state. */
  generation: string;
  /** By hand. */
  sides: unknown[];
  id: SegmentId;
  /** How much of the segment's joined records is in their table. */
  loadedBytes: number;
  joinedBytes: number;
  hasRest: boolean;
  /** The time of the last record that was read. */
  clockMs: number;
  /** When that was, by the worker's clock. */
  readAtMs: number;
  leftNames: string[];
  /** Each right field that has been joined, with its name in the joined record. */
  rightNames: [string, string | null][];
  sweptAtMs: number;
}

/** In a new generation the state is gone, and only the sides' positions hold. */
export function positionOf(saved: unknown, generation: string): JoinPosition {
  const position = saved as JoinPosition | undefined;
  // Earlier releases stored no `readAtMs`.
  if (position?.generation === generation) return { ...position, readAtMs: position.readAtMs ?? Date.now() };
  return {
    ...{ generation, sides: position?.sides ?? [], id: [0, 0], loadedBytes: 0, joinedBytes: 0, hasRest: false },
    ...{
      waiting: 0,
      nextId: 1,
      clockMs: 0,
      readAtMs: Date.now(),
      leftNames: position?.leftNames ?? [],
      rightNames: [],
      sweptAtMs: Date.now(),
    },
  };
}

/** Whether the outbox no longer needs its last segment. */
export const isSettled = ({ loadedBytes, joinedBytes, hasRest }: JoinPosition) =>
  loadedBytes === joinedBytes && !hasRest;
