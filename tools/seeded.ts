export type Below = (limit: number) => number;

/** Whole numbers below a limit, the same for each state that it starts from. */
export function randomFrom(start: number): Below {
  let state = start;
  return (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
}

/** Unlike small states, seeds that are close differ from their first number. */
export const seeded = (seed: number) => randomFrom(seed * 7919 + 1);
