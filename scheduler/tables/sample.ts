import { Kind } from "../../connector/engine/records/json-input.ts";
import type { Chunk } from "../sources/source.ts";
import { StagedReader, type Stages } from "../stages/staged-reader.ts";
import { inferType } from "./inference.ts";
import type { Evidence } from "./propose.ts";
import { StatedTypes } from "./stated-types.ts";

const RECORDS_MAX = 1000;

/** The records of a chunk from one on, as evidence for a change of schema. */
export class Sample implements Evidence {
  readonly stated: StatedTypes | undefined;
  private readonly end: number;

  constructor(
    private readonly stages: Stages,
    private readonly chunk: Chunk,
    private readonly first = 0,
    private readonly nowMs = Date.now(),
    count = RECORDS_MAX,
  ) {
    const end = Math.min(chunk.count, first + count);
    const writers = chunk.writers?.slice(first, end) ?? [];
    const writer = writers.find(Boolean);
    // The fields of another schema wait for its own first record, which brings their types.
    const other = writers.findIndex((next) => next && next !== writer);
    this.end = other < 0 ? end : first + other;
    this.stated = writer && new StatedTypes(writer, stages.transform);
  }

  firstAlone(): Sample {
    return new Sample(this.stages, this.chunk, this.first, this.nowMs, 1);
  }

  typesOf(fields: readonly string[], enableJson: boolean): (string | undefined)[] {
    return this.values(fields).map(
      (values, at) =>
        this.stated?.typeOf(fields[at], enableJson) ??
        (values.size > 0 ? inferType([...values.values()], enableJson) : undefined),
    );
  }

  hasBoth(one: string, other: string): boolean {
    const [ones, others] = this.values([one, other]);
    return [...ones.keys()].some((record) => others.has(record));
  }

  private *readWith(reader: StagedReader): Iterable<number> {
    reader.source.nowMs = this.nowMs;
    for (let index = this.first; index < this.end; index++) {
      if (this.chunk.ends[index] >= 0 && reader.read(this.chunk, index) === undefined) yield index;
    }
  }

  /** The top-level fields that have a stated type or a value, in the order in which they first come. */
  fields(): string[] {
    const reader = new StagedReader(this.stages);
    const names = new Set(this.stated?.fields());
    for (const _ of this.readWith(reader)) {
      for (const [name, span] of reader.output.entries()) if (span.kind !== Kind.Null) names.add(name);
    }
    return [...names];
  }

  /** For each field, the JSON text of its values other than null, by record. */
  values(fields: readonly string[]): Map<number, string>[] {
    const reader = new StagedReader(this.stages);
    const spans = fields.map((field) => reader.output.field(field));
    const values = fields.map(() => new Map<number, string>());
    for (const index of this.readWith(reader)) {
      for (const [at, span] of spans.entries())
        if (span.kind > Kind.Null) values[at].set(index, reader.input.source(span));
    }
    return values;
  }
}
