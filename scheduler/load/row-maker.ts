import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Fit } from "../../connector/engine/records/encoders/encoder.ts";
import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import { RowEncoder } from "../../connector/engine/records/row-encoder.ts";
import { isComposite, parseColumnType } from "../../connector/engine/tables/column-type.ts";
import type { StrayError } from "../replicas/split.ts";
import { type Chunk, isMetaField } from "../sources/source.ts";
import type { WriterSchema } from "../sources/stream.ts";
import { type FILTERED, StagedReader } from "../stages/staged-reader.ts";
import type { Transform } from "../stages/transform.ts";
import { TEXT, widerTypes } from "../tables/inference.ts";
import { COLUMNS_MAX, type Column } from "../tables/mapping.ts";
import { provisionOf } from "../tables/propose.ts";
import type { Misfit, StreamSchema } from "../tables/stream-schema.ts";
import { RetypedFloats } from "./retyped-floats.ts";
import { windowShape } from "./window-state.ts";

/** The table has to change before this record can be a row. With no misfits, it has a new field or a new writer schema. */
export interface Need {
  misfits: Misfit[];
  /** Or else the records have to be dealt anew. */
  stray?: StrayError;
}

/** Nothing if the row was written, or else that the record is filtered, or why it is a dead letter, or what it needs. */
export type Outcome = undefined | typeof FILTERED | string | Need;

const KIND_NAMES = ["nothing", "null", "a boolean", "a boolean", "a number", "a string", "an object", "an array"];
const quoted = (name: string) => JSON.stringify(name);

/** Turns records into the fields of rows, under one version of a stream's schema. */
export class RowMaker {
  readonly reader: StagedReader;
  readonly encoder: RowEncoder;
  /** How many values the last record had that no column takes. */
  ignoredValues = 0;
  private readonly spans: Span[];
  /** Of the columns that the record itself fills. */
  private readonly telling: Span[];
  private readonly keys: { field: string; span: Span }[];
  private readonly windowKey: Span[];
  /** Fields that are read, for a key or for what they hold, and have no column yet. */
  private readonly unplaced: Span[];
  private readonly ignored: Span[];
  private readonly awaited: Span[];
  private readonly policy: ReturnType<StreamSchema["plan"]["policyFor"]>;
  private readonly roomForFields: number;
  private readonly writerIds: Set<string>;
  private readonly floats: RetypedFloats;
  private lastWriter: WriterSchema | undefined;

  /** With `mayEvolve` false, as for a batch that is made again, the schema is taken as final. */
  constructor(
    private readonly schema: Pick<StreamSchema, "plan" | "found" | "mapping" | "isRefused">,
    readonly columns: readonly Column[],
    private readonly mayEvolve: boolean,
  ) {
    const { plan, found, mapping } = schema;
    this.reader = new StagedReader(plan.stages);
    const { source, output } = this.reader;
    const spanIn = (fields: Pick<Transform, "field">, field: string, isLiteral = false) =>
      mapping.aliases
        .filter(([, column]) => column === field)
        .reduce((span, [alias]) => output.either(span, fields.field(alias)), fields.field(field, isLiteral));
    this.policy = plan.policyFor(found);
    this.spans = columns.map(({ field, isLiteral }) => spanIn(output, field, isLiteral));
    const own = this.spans.filter((_, index) => !isMetaField(columns[index].field));
    this.telling = own.length > 0 ? own : this.spans;
    this.awaited = plan.awaitedIn(found).map(({ field }) => output.field(field));
    this.keys = plan.named
      .filter(({ name }) => plan.key.includes(name))
      .map(({ field }) => ({ field, span: spanIn(output, field) }));
    this.windowKey = plan.window?.key.map((field) => spanIn(source, field)) ?? [];
    this.encoder = new RowEncoder({
      fields: columns.map((column, index) => ({ ...column, path: [column.field], span: this.spans[index] })),
      key: [],
      window: plan.window && windowShape(plan.window, (field) => spanIn(source, field)),
    });

    const ignores = this.policy.newField === "ignore";
    this.ignored = ignores ? mapping.ignored.map((field) => output.field(field, true)) : [];
    const { provided, room } = provisionOf(plan, found, mapping, columns);
    this.unplaced = output.topFields.filter(([field]) => !provided.has(field)).map(([, span]) => span);
    this.roomForFields = room;
    this.writerIds = new Set(mapping.writers?.ids);
    this.floats = new RetypedFloats(columns, plan.stages.transform);
  }

  /** The caller takes back what was written, unless the outcome is nothing. */
  write(chunk: Chunk, index: number, out: ByteWriter, standIn?: JsonInput): Outcome {
    const { reader, encoder, keys } = this;
    const fault = reader.read(chunk, index, standIn);
    const strayCount = reader.output.takeStrayCount();
    if (fault !== undefined) return fault;
    const stray = chunk.findStray?.(index, reader.input, this.windowKey);
    if (stray) return { misfits: [], stray };
    for (let at = 0; at < keys.length; at++) {
      if (keys[at].span.kind <= Kind.Null) return `it lacks ${quoted(keys[at].field)}, of the primary key`;
    }
    const writer = chunk.writers?.[index];
    if (writer !== undefined && writer !== this.lastWriter) {
      if (this.mayEvolve && !this.writerIds.has(writer.id)) return { misfits: [] };
      this.lastWriter = writer;
      this.floats.follow(writer);
    }
    encoder.writeFields(reader.input, out);
    const rounded = this.floats.rounded(reader.input, this.spans);
    const misfit = encoder.changeCount > 0 || rounded.length > 0 ? this.judgeChanges(rounded) : undefined;
    return misfit ?? (standIn ? undefined : this.judgeFields(strayCount));
  }

  private judgeChanges(rounded: readonly number[]): Outcome {
    const { encoder, schema, policy } = this;
    const misfits: Misfit[] = [];
    const fits = new Map<number, Fit>(rounded.map((index) => [index, Fit.Altered]));
    for (let change = 0; change < encoder.changeCount; change++)
      fits.set(encoder.changedFields[change], encoder.changedFits[change]);
    for (const [index, fit] of fits) {
      const column = this.columns[index];
      const span = this.spans[index];
      // The user chose this precision, or else the column is an array or map, for which empty is the only null.
      if (
        (fit === Fit.Coarsened && !column.isDerived) ||
        (span.kind === Kind.Null && isComposite(parseColumnType(column.type)))
      )
        continue;
      if (this.reader.isFiller(span) && !schema.plan.key.includes(column.name)) continue;
      const mayChange =
        this.mayEvolve && column.isDerived && policy.typeChange !== "dead_letter" && span.kind !== Kind.Null;
      // Text holds anything, but one bad record must not turn a column into text unless a person agrees.
      const types = mayChange
        ? [
            ...widerTypes(column.type, this.reader.input.of(span), span),
            ...(policy.typeChange === "pause" ? [TEXT] : []),
          ]
        : [];
      const wider = types.filter((type) => !schema.isRefused(column.name, type));
      if (wider.length === 0) {
        const problem =
          fit === Fit.OutOfRange
            ? "is out of range for"
            : fit === Fit.WrongKind
              ? "does not fit"
              : "would be changed by";
        return `the field ${quoted(column.field)} has ${KIND_NAMES[span.kind]} that ${problem} the column ${quoted(column.name)} ${column.type}`;
      }
      misfits.push({ column, wider });
    }
    return misfits.length > 0 ? { misfits } : undefined;
  }

  private judgeFields(strayCount: number): Outcome {
    const newFields = strayCount + countValues(this.unplaced);
    const hasAwaited = countValues(this.awaited) > 0;
    this.ignoredValues = countValues(this.ignored);
    if (newFields > 0 || hasAwaited) {
      const ignores = this.policy.newField === "ignore";
      if (!ignores && newFields > this.roomForFields) return `it would take the table past ${COLUMNS_MAX} columns`;
      if (this.mayEvolve && (hasAwaited || !ignores || this.roomForFields > 0)) return { misfits: [] };
      if (!ignores || hasAwaited) return "it has a field that the table has lost";
      this.ignoredValues += newFields;
    }
    // A row of nothing but defaults would hide a wrong topic or a wrapped payload.
    const { telling } = this;
    for (let at = 0; at < telling.length; at++) if (telling[at].kind !== Kind.Absent) return undefined;
    return "none of its fields has a column";
  }
}

function countValues(spans: readonly Span[]): number {
  let count = 0;
  for (let at = 0; at < spans.length; at++) if (spans[at].kind > Kind.Null) count++;
  return count;
}
