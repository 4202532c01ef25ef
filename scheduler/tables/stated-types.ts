import { parseColumnType } from "../../connector/engine/tables/column-type.ts";
import { isWithin, type TransformConfig } from "../../spec/stages.ts";
import type { StatedType, WriterSchema } from "../sources/stream.ts";
import { StagedReader } from "../stages/staged-reader.ts";
import type { Transform } from "../stages/transform.ts";
import { isKept, renamed } from "../stages/transformed-stream.ts";
import { hintedType } from "./inference.ts";

const typeAt = (parent: StatedType | undefined, path: string[]) =>
  parent?.fields?.get(path.join("."))?.type ?? path.reduce((part, key) => part?.fields?.get(key), parent)?.type;

/** What a writer schema says of the fields that a table meets, after the transform. */
export class StatedTypes {
  private readonly output: Transform;

  constructor(
    readonly writer: WriterSchema,
    private readonly transform: TransformConfig | undefined,
  ) {
    this.output = new StagedReader({ transform }).output;
  }

  /** The top-level fields that have a type, in the schema's order. */
  fields(): string[] {
    const { writer, transform } = this;
    const names = [...(writer.fields?.keys() ?? [])];
    const kept = transform
      ? names.map((name) => renamed(transform, name)).filter((name) => isKept(transform, name))
      : names;
    return [...new Set(kept)].filter((name) => this.typeOf(name, false));
  }

  typeOf(field: string, enableJson: boolean): string | undefined {
    const origin = this.output.originOf(field);
    const isComputed = Object.keys(this.transform?.set ?? {}).some((name) => isWithin(origin, name));
    const type = isComputed ? undefined : typeAt(this.writer, origin.split("."));
    return type && hintedType(type, enableJson);
  }
}

/** Whether a column of `type` would keep less than one of `other`: fewer of a number's or a time's digits, or not any text. */
export function isCoarser(type: string, other: string): boolean {
  const [one, two] = [parseColumnType(type), parseColumnType(other)];
  if (two.kind === "string") return true;
  if (one.kind === "timestamp" && two.kind === "timestamp") return (one.precision ?? 0) < (two.precision ?? 0);
  if (one.kind === "decimal" && two.kind === "decimal") return one.scale < two.scale;
  return one.kind === "integer"
    ? two.kind === "float" || two.kind === "decimal"
    : one.kind === "date" && two.kind === "timestamp";
}
