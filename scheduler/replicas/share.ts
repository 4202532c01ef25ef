import { WINDOW_KEY } from "../../connector/engine/tables/layout.ts";
import type { Pipeline, SourceConfig, WindowConfig } from "../../spec/pipeline.ts";
import type { SchemaTexts } from "../sources/formats/schema-file.ts";
import type { Split, Stray } from "./split.ts";

/**
 * How a topic's records are dealt out. Equal keys must meet in one window, so a topic with one goes by partition only under
 * a `split`. Else it goes by its key, and each replica reads past the others' records. A join's right side goes to all, so
 * any replica can join any left record.
 */
export interface Deal {
  topic: string;
  by: "partition" | "key" | "all";
  dedup?: WindowConfig;
  split?: Split;
  /** Why it goes by key. */
  because?: string;
  /** Replicas that read the same messages must agree on what they mean, whatever becomes of the `schema_file`. */
  schema?: SchemaTexts;
}

/** One replica's part of a pipeline. */
export interface Share {
  index: number;
  count: number;
  /** By the name of a source in the file. */
  deals: Record<string, Deal>;
  /** Where this replica has stopped, until the records are dealt anew. */
  stray?: Stray;
}

/** Nothing for a source that has come, or changed its topic, since the records were dealt. */
export function dealFor(share: Share | undefined, name: string, topic: string | undefined): Deal | undefined {
  const deal = share && Object.hasOwn(share.deals, name) ? share.deals[name] : undefined;
  return deal?.topic === topic ? deal : undefined;
}

export const splitOf = (share: Share | undefined, name: string) => share?.deals[name]?.split;

/** A window that a new version changes stays as it was until the records are dealt anew. */
export function withDealtWindows(pipeline: Pipeline, share: Share | undefined): Pipeline {
  function dealt(source: SourceConfig): SourceConfig {
    const { join, name, kafka } = source;
    if (join) {
      const [left, right] = [join.left, join.right].map((side) => ({ ...side, config: dealt(side.config) }));
      return { ...source, join: { ...join, left, right } };
    }
    return { ...source, dedup: (dealFor(share, name, kafka?.topic) ?? source).dedup };
  }
  return share ? { ...pipeline, sources: pipeline.sources.map(dealt) } : pipeline;
}

type Place = Pick<Share, "index" | "count">;

export const ownsPartition = ({ index, count }: Place, partition: number) => partition % count === index;

/** By the fingerprint's last word, as a window's index goes by its first. */
export const ownsKey = ({ index, count }: Place, fingerprint: DataView) =>
  fingerprint.getUint32(12, true) % count === index;

/** The same in SQL. */
export const ownsStoredKey = ({ index, count }: Place) =>
  `toUInt32(bitShiftRight(${WINDOW_KEY}, 96)) % ${count} = ${index}`;

/** No two replicas give a batch the same number, so it tells whose a key of a split topic is. */
export function batchAfter(last: number, { index, count }: Place = { index: 0, count: 1 }): number {
  return last + count - ((last + count - index) % count);
}

/** The same in SQL. */
export const ownsBatch = ({ index, count }: Place, column: string) => `${column} % ${count} = ${index}`;
