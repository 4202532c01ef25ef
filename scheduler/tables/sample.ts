import { Kind } from "../../connector/engine/records/json-input.ts";
import { Members } from "../../connector/engine/records/members.ts";
import { RecordReader } from "../sources/record-reader.ts";
import type { Chunk } from "../sources/source.ts";
import { inferType } from "./inference.ts";
import type { Evidence } from "./propose.ts";

const RECORDS_MAX = 1000;

/** The records of a chunk from one on, as evidence for a change of schema. */
export class Sample implements Evidence {
  private readonly end: number;

  constructor(
    private readonly chunk: Chunk,
    private readonly first: number,
    count = RECORDS_MAX,
  ) {
    this.end = Math.min(chunk.count, first + count);
  }

  firstAlone(): Sample {
    return new Sample(this.chunk, this.first, 1);
  }

  typesOf(fields: readonly string[], enableJson: boolean): (string | undefined)[] {
    return this.values(fields).map((values) =>
      values.size > 0 ? inferType([...values.values()], enableJson) : undefined,
    );
  }

  hasBoth(one: string, other: string): boolean {
    const [ones, others] = this.values([one, other]);
    return [...ones.keys()].some((record) => others.has(record));
  }

  private *readWith(reader: RecordReader): Iterable<number> {
    for (let index = this.first; index < this.end; index++) {
      if (this.chunk.ends[index] >= 0 && reader.read(this.chunk, index) === undefined) yield index;
    }
  }

  /** The top-level fields that have a value, in the order in which they first come. */
  fields(): string[] {
    const reader = new RecordReader();
    const members = new Members();
    const names = new Set<string>();
    for (const _ of this.readWith(reader)) {
      for (members.open(reader.input, reader.record); members.next(reader.input); ) {
        if (members.value.kind !== Kind.Null) names.add(reader.input.text(members.key));
      }
    }
    return [...names];
  }

  /** For each field, the JSON text of its values other than null, by record. */
  values(fields: readonly string[]): Map<number, string>[] {
    const reader = new RecordReader();
    const spans = fields.map((field) => reader.field(field));
    const values = fields.map(() => new Map<number, string>());
    for (const index of this.readWith(reader)) {
      for (const [at, span] of spans.entries())
        if (span.kind > Kind.Null) values[at].set(index, reader.input.source(span));
    }
    return values;
  }
}
