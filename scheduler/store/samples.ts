import type { Knex } from "knex";
import type { Counts } from "../counts.ts";
import { REPLICAS } from "./replicas.ts";

export const TICK_SECONDS = 10;
/** A day and an hour. Each tick overwrites the slot of the oldest, so that nothing has to be swept. */
const SLOTS = (25 * 3600) / TICK_SECONDS;
const SAMPLED = ["read", "written", "duplicates", "filtered", "dead_letters"] as const;
const NOW_TICK = `floor(extract(epoch from now()) / ${TICK_SECONDS})::integer`;

export type Sampled = Pick<Counts, (typeof SAMPLED)[number]> & { lag: number | null };

const ADD_SAMPLE = `
  insert into weir_samples as old (pipeline, slot, tick, lag, ${SAMPLED})
  values (?, ${NOW_TICK} % ${SLOTS}, ${NOW_TICK}, (select sum(lag) from ${REPLICAS} where id = ?), ${SAMPLED.map(() => "?")})
  on conflict (pipeline, slot) do update set tick = excluded.tick, lag = excluded.lag,
  ${SAMPLED.map((name) => `${name} = excluded.${name} + case when old.tick = excluded.tick then old.${name} else 0 end`)}`;

/** With the lag that its replicas have stored. */
export async function addSample(db: Knex, pipeline: string, counts: Counts): Promise<void> {
  await db.raw(ADD_SAMPLE, [pipeline, pipeline, ...SAMPLED.map((name) => counts[name])]);
}

/** Sums by step, a step being `ticks` long and numbered from 1970. All before `firstStep` count as the one before it. */
export async function readSamples(
  db: Knex,
  pipeline: string,
  ticks: number,
  firstStep: number,
): Promise<Map<number, Sampled>> {
  const rows: ({ step: number } & Sampled)[] = await db("weir_samples")
    .where({ pipeline })
    .select(
      db.raw(`greatest(tick / ${ticks}, ${firstStep - 1}) as step, (max(array[tick, lag]))[2] as lag`),
      ...SAMPLED.map((name) => db.raw(`sum(${name})::double precision as ${name}`)),
    )
    .groupByRaw("1");
  return new Map(rows.map(({ step, ...sampled }) => [step, sampled]));
}
