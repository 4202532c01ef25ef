// How the records are to be dealt next.
import { isDeepStrictEqual } from "node:util";
import type { SchemaFormat } from "../../spec/formats.ts";
import { listedSources, type Pipeline } from "../../spec/pipeline.ts";
import type { Progress } from "../store/pipelines.ts";
import { topicPositions } from "./positions.ts";
import type { Deal, Share } from "./share.ts";
import { placingsFor, type Stray } from "./split.ts";

type Deals = Share["deals"];

const mapDeals = (deals: Deals, change: (deal: Deal, source: string) => Deal): Deals =>
  Object.fromEntries(Object.entries(deals).map(([source, deal]) => [source, change(deal, source)]));

/** What the file alone calls for, with the schema files as they are now, and as the store would give it back. */
export async function plainDeals(pipeline: Pipeline): Promise<Deals> {
  const right = pipeline.sources[0].join?.right.source;
  const deals: [string, object][] = [];
  for (const { name, kafka, dedup } of listedSources(pipeline)) {
    const by = name === right ? "all" : dedup ? "key" : "partition";
    let schema: Deal["schema"];
    if (kafka?.schema_file && by !== "partition") {
      const { loadSchemaFile } = await import("../sources/formats/schema-file.ts");
      schema = (await loadSchemaFile(kafka.schema_file, kafka.format as SchemaFormat, kafka.message)).texts;
    }
    deals.push([name, { topic: kafka?.topic, by, dedup, schema }]);
  }
  return JSON.parse(JSON.stringify(Object.fromEntries(deals)));
}

/** Whether `share` was dealt for this, whatever has been learnt of its topics. */
export function isDealtFor(share: Share | undefined, count: number, plain: Deals): share is Share {
  const plainOf = ({ split, because, ...deal }: Deal): Deal => (split ? { ...deal, by: "key" } : deal);
  return share?.count === count && isDeepStrictEqual(mapDeals(share.deals, plainOf), plain);
}

/**
 * Each topic with a window is first taken to be placed by the window's key. Not so a join's: its replicas can be regrouped
 * only at one instant, which one that has stopped at a stray could not reach.
 */
export function firstDeals(plain: Deals, { sources }: Pipeline, { positions, batch }: Progress): Deals {
  return mapDeals(plain, (deal, source) => {
    if (deal.by !== "key" || !deal.dedup) return deal;
    if (sources[0].join) return { ...deal, because: "it is a join's left side" };
    const partitions = topicPositions(positions).get(source)?.offsets.length ?? 1;
    if (partitions === 1) return { ...deal, because: "it had only one partition" };
    return { ...deal, by: "partition", split: { ...placingsFor(deal.dedup.key)[0], partitions, sinceBatch: batch } };
  });
}

/** A topic with a stray goes on to a later placing, or else by key, so this comes to an end. */
export function dealsAfter(strays: Stray[], deals: Deals, { batch }: Progress): Deals {
  return mapDeals(deals, ({ split, ...deal }, source) => {
    if (!split) return deal;
    const stray = strays.find((stray) => stray.source === source);
    if (stray && !stray.next) return { ...deal, by: "key", because: stray.description };
    return { ...deal, split: { ...split, ...stray?.next, sinceBatch: batch } };
  });
}
