import { Sameness, textOfPart } from "../../connector/engine/dedup/fingerprint.ts";
import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import type { KafkaChunk } from "../sources/kafka/kafka-chunk.ts";
import type { Chunk } from "../sources/source.ts";
import { PARTITIONERS, type Partitioner } from "./partitioners.ts";

/** How a producer may have placed its messages: by one field of the window's key. */
interface Placing {
  field: string;
  partitioner: Partitioner;
}

/**
 * A topic with a window is dealt by partition while each record lies in the one that its key gives, since equal keys are
 * then with one replica. That holds whether or not the producer goes by this rule, as no other record is loaded.
 */
export interface Split extends Placing {
  partitions: number;
  /** The keys of batches up to this one were claimed under other rules, so any replica may meet them again. */
  sinceBatch: number;
}

/** A record that does not lie where the split of its topic wants it. */
export interface Stray {
  source: string;
  description: string;
  /** A placing that has not been tried, and that would explain it. */
  next?: Placing;
}

/** All before the stray is committed, and nothing from it on. */
export class StrayError extends Error {
  constructor(readonly stray: Stray) {
    super(stray.description);
  }
}

/** In the order in which they are tried. */
export const placingsFor = (key: readonly string[]): Placing[] =>
  (Object.keys(PARTITIONERS) as Partitioner[]).flatMap((partitioner) => key.map((field) => ({ field, partitioner })));

/** Holds a replica's records to the split of their topic. */
export class SplitCheck {
  private readonly part: number;
  private readonly hash: (typeof PARTITIONERS)[Partitioner];
  /** Until then chance is not enough, so that a topic that is keyed otherwise is dealt by key from its first record on. */
  private hasSeenKey = false;

  constructor(
    private readonly split: Split,
    private readonly key: readonly string[],
  ) {
    this.part = key.indexOf(split.field);
    this.hash = PARTITIONERS[split.partitioner];
  }

  of(chunk: KafkaChunk): Chunk["findStray"] {
    return (index, input, key) =>
      this.fits(chunk, index, input, key) ? undefined : this.judge(chunk, index, input, key);
  }

  private fits(chunk: KafkaChunk, index: number, input: JsonInput, key: readonly Span[]): boolean {
    // The window keeps a record with no key, wherever it lies.
    for (let part = 0; part < key.length; part++) if (key[part].kind <= Kind.Null) return true;
    const text = textOfPart(input, key[this.part], Sameness.Loose);
    this.hasSeenKey ||= text.written().equals(chunk.keyOf(index));
    return this.hasSeenKey && this.hash(text) % this.split.partitions === chunk.partitions[index];
  }

  private judge(chunk: KafkaChunk, index: number, input: JsonInput, key: readonly Span[]): StrayError {
    const { split } = this;
    const textOf = (field: string) => textOfPart(input, key[this.key.indexOf(field)], Sameness.Loose);
    const isKeyedBy = (field: string) => textOf(field).written().equals(chunk.keyOf(index));
    const placings = placingsFor(this.key);
    const tried = placings.findIndex(
      ({ field, partitioner }) => field === split.field && partitioner === split.partitioner,
    );
    const next = placings
      .slice(tried + 1)
      .find(
        ({ field, partitioner }) =>
          isKeyedBy(field) && PARTITIONERS[partitioner](textOf(field)) % split.partitions === chunk.partitions[index],
      );
    const fault = this.key.some(isKeyedBy)
      ? `is not in the partition that its key gives among ${split.partitions}`
      : `is not keyed by ${this.key.join(" or ")}`;
    return new StrayError({ source: chunk.stream, description: `the message ${chunk.placeOf(index)} ${fault}`, next });
  }
}
