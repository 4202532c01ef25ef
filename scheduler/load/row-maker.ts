import { Sameness } from "../../connector/engine/dedup/fingerprint.ts";
import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Fit } from "../../connector/engine/records/encoders/encoder.ts";
import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import { RowEncoder } from "../../connector/engine/records/row-encoder.ts";
import { isComposite, parseColumnType } from "../../connector/engine/tables/column-type.ts";
import { RecordReader } from "../sources/record-reader.ts";
import { type Chunk, isMetaField } from "../sources/source.ts";
import { TEXT, widerTypes } from "../tables/inference.ts";
import { COLUMNS_MAX, type Column } from "../tables/mapping.ts";
import { provisionOf } from "../tables/propose.ts";
import type { Misfit, StreamSchema } from "../tables/stream-schema.ts";

/** The table has to change before this record can be a row. With no misfits, it has a new field. */
export interface Need {
  misfits: Misfit[];
}

/** Nothing if the row was written, or else why the record is a dead letter, or what it needs. */
export type Outcome = undefined | string | Need;

const KIND_NAMES = ["nothing", "null", "a boolean", "a boolean", "a number", "a string", "an object", "an array"];
const quoted = (name: string) => JSON.stringify(name);

/** Turns records into the fields of rows, under one version of a stream's schema. */
export class RowMaker {
  readonly reader = new RecordReader();
  readonly encoder: RowEncoder;
  /** How many values the last record had that no column takes. */
  ignoredValues = 0;
  private readonly spans: Span[];
  /** Of the columns that the record itself fills. */
  private readonly telling: Span[];
  private readonly keys: { field: string; span: Span }[];
  /** Fields that are read, for a key or for what they hold, and have no column yet. */
  private readonly unplaced: Span[];
  private readonly ignored: Span[];
  private readonly awaited: Span[];
  private readonly policy: ReturnType<StreamSchema["plan"]["policyFor"]>;
  private readonly roomForFields: number;

  /** With `mayEvolve` false, as for a batch that is made again, the schema is taken as final. */
  constructor(
    private readonly schema: StreamSchema,
    readonly columns: readonly Column[],
    private readonly mayEvolve: boolean,
  ) {
    const { reader } = this;
    const { plan, found, mapping } = schema;
    const { window } = plan;
    this.policy = plan.policyFor(found);
    this.spans = columns.map(({ field, isLiteral }) => reader.field(field, isLiteral));
    const own = this.spans.filter((_, index) => !isMetaField(columns[index].field));
    this.telling = own.length > 0 ? own : this.spans;
    for (const [field, column] of mapping.aliases) reader.alias(column, field);
    this.awaited = plan.awaitedIn(found).map(({ field }) => reader.field(field));
    this.keys = plan.named
      .filter(({ name }) => plan.key.includes(name))
      .map(({ field }) => ({ field, span: reader.field(field) }));
    for (const field of [...(window?.key ?? []), ...[window?.time_field ?? []].flat()]) reader.field(field);

    const ignores = this.policy.newField === "ignore";
    this.ignored = ignores ? mapping.ignored.map((field) => reader.field(field, true)) : [];
    const { provided, room } = provisionOf(plan, found, mapping, columns);
    this.unplaced = [...reader.topFields].filter(([field]) => !provided.has(field)).map(([, span]) => span);
    this.roomForFields = room;
    this.encoder = new RowEncoder(
      {
        fields: columns.map((column) => ({ ...column, path: [column.field] })),
        key: [],
        // A key must not change its meaning when its column is added or widened.
        window: window && {
          key: window.key.map((field) => [field]),
          timePath: window.time_field ? [window.time_field] : undefined,
          sameness: Sameness.Loose,
        },
      },
      reader.scanner,
    );
  }

  /** The caller takes back what was written, unless the outcome is nothing. */
  write(chunk: Chunk, index: number, out: ByteWriter, standIn?: JsonInput): Outcome {
    const { reader, encoder, keys } = this;
    reader.scanner.unwantedCount = 0;
    const fault = reader.read(chunk, index, standIn);
    if (fault !== undefined) return fault;
    for (let at = 0; at < keys.length; at++) {
      if (keys[at].span.kind <= Kind.Null) return `it lacks ${quoted(keys[at].field)}, of the primary key`;
    }
    encoder.writeFields(reader.input, out);
    const misfit = encoder.changeCount > 0 ? this.judgeChanges() : undefined;
    return misfit ?? (standIn ? undefined : this.judgeFields());
  }

  private judgeChanges(): Outcome {
    const { encoder, schema, policy } = this;
    const misfits: Misfit[] = [];
    for (let change = 0; change < encoder.changeCount; change++) {
      const column = this.columns[encoder.changedFields[change]];
      const span = this.spans[encoder.changedFields[change]];
      const fit: Fit = encoder.changedFits[change];
      // The user chose this precision, or else the column is an array or map, for which empty is the only null.
      if (
        (fit === Fit.Coarsened && !column.isDerived) ||
        (span.kind === Kind.Null && isComposite(parseColumnType(column.type)))
      )
        continue;
      const mayChange =
        this.mayEvolve && column.isDerived && policy.typeChange !== "dead_letter" && span.kind !== Kind.Null;
      // Text holds anything, but one bad record must not turn a column into text unless a person agrees.
      const types = mayChange
        ? [...widerTypes(column.type, this.reader.input, span), ...(policy.typeChange === "pause" ? [TEXT] : [])]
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

  private judgeFields(): Outcome {
    const { reader, unplaced } = this;
    let newFields = reader.scanner.unwantedCount;
    for (let at = 0; at < unplaced.length; at++)
      if (unplaced[at].kind > Kind.Null && !reader.isBorrowed(unplaced[at])) newFields++;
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
