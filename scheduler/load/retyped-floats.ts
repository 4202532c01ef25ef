import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import { parseColumnType } from "../../connector/engine/tables/column-type.ts";
import type { TransformConfig } from "../../spec/stages.ts";
import type { WriterSchema } from "../sources/stream.ts";
import { holds } from "../tables/inference.ts";
import type { Column } from "../tables/mapping.ts";
import { StatedTypes } from "../tables/stated-types.ts";

interface Float {
  index: number;
  isSingle: boolean;
}

const NONE: readonly never[] = [];

/** A float column rounds, which nobody has accepted for a field that a message's schema gives another type. */
export class RetypedFloats {
  private readonly byWriter = new WeakMap<WriterSchema, Float[]>();
  private floats: readonly Float[] = NONE;

  constructor(
    private readonly columns: readonly Column[],
    private readonly transform: TransformConfig | undefined,
  ) {}

  private find(writer: WriterSchema): Float[] {
    const stated = new StatedTypes(writer, this.transform);
    return this.columns.flatMap(({ type, field, isDerived }, index) => {
      const { kind, text } = parseColumnType(type);
      const written = stated.typeOf(field, false) ?? text;
      const isRetyped = isDerived && kind === "float" && written !== text && written !== "Float32";
      return isRetyped ? [{ index, isSingle: text === "Float32" }] : [];
    });
  }

  follow(writer: WriterSchema): void {
    const floats = this.byWriter.get(writer) ?? this.find(writer);
    this.byWriter.set(writer, floats);
    this.floats = floats;
  }

  /** The indexes of the columns that would round the present record's values. */
  rounded(record: JsonInput, spans: readonly Span[]): readonly number[] {
    if (this.floats.length === 0) return NONE;
    return this.floats.flatMap(({ index, isSingle }) => {
      const span = spans[index];
      if (span.kind !== Kind.Number) return [];
      const input = record.of(span);
      const value = isSingle ? Number(input.source(span)) : 0;
      return holds("Float64", input, span) && Math.fround(value) === value ? [] : [index];
    });
  }
}
