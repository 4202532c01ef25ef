import { closest, distance } from "fastest-levenshtein";
import type { SourceConfig } from "../../spec/pipeline.ts";
import { isWithin, type TransformConfig } from "../../spec/stages.ts";
import { compileExpression } from "../expressions/expression.ts";
import { RecordReader } from "../sources/record-reader.ts";
import { type Chunk, isMetaField, type Remark } from "../sources/source.ts";
import type { Stream } from "../sources/stream.ts";
import type { Stages } from "../stages/staged-reader.ts";
import { renamed } from "../stages/transformed-stream.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import { fieldsOf } from "./fields.ts";
import { openRowPlanner } from "./planned-rows.ts";
import { trace } from "./trace.ts";

const RECORDS_MAX = 1000;
const ROWS_MAX = 100;
/** Fewer may all fail by chance. */
const TELLING_RECORDS_MIN = 5;

/** A field that the file names, and where. */
export interface Mention {
  field: string;
  place: string;
  /** It may be named as a precaution, and reaches into arrays and JSON text. */
  isDropped?: boolean;
}

const inExpression = (text: string, place: string): Mention[] =>
  compileExpression(text, new RecordReader()).fields.map(({ name, position }) => ({
    field: name,
    place: `${place}, at position ${position + 1},`,
  }));

const inList = (fields: string[], place: string): Mention[] => fields.map((field) => ({ field, place }));

export const mentionsOfSource = ({ filter, dedup }: SourceConfig, joinKey: string[] = []): Mention[] => [
  ...(filter ? inExpression(filter, "the filter") : []),
  ...inList(dedup?.key.concat(dedup.time_field ?? []) ?? [], "dedup"),
  ...inList(joinKey, "the join's key"),
];

export function mentionsOfTransform(transform: TransformConfig): Mention[] {
  const { set, rename, drop, select = [] } = transform;
  const isIn = (names: string[], field: string) => names.some((name) => isWithin(field, name));
  const made = [...Object.keys(set).map((name) => renamed(transform, name)), ...Object.values(rename)];
  return [
    ...Object.entries(set).flatMap(([name, text]) => inExpression(text, `set.${name}`)),
    ...inList(
      Object.keys(rename).filter((field) => !isIn(Object.keys(set), field)),
      "rename",
    ),
    ...inList(
      drop.filter((field) => !isIn(made, field)),
      "drop",
    ).map((mention) => ({ ...mention, isDropped: true })),
    ...inList(
      select.filter((field) => !isIn(made, field)),
      "select",
    ),
  ];
}

/** The fields, nested ones too, that a catalog states or some records have. With no records, a name with a dot after it stands for all that it may hold. */
export function fieldsIn({ declared }: Pick<Stream, "declared">, chunk: Chunk | undefined): string[] {
  const stated = declared?.flatMap(({ name }) => (chunk ? name : [name, `${name}.`])) ?? [];
  const sightings = chunk ? trace(chunk, RECORDS_MAX, "", {}, undefined).views[0].records : [];
  const found = fieldsOf(
    sightings.flatMap(({ record }) => record ?? []),
    false,
  );
  return [...new Set([...stated, ...found.map(({ name }) => name)])];
}

/** A name that is nearly that of a field is taken for a mistake. Any other may just be rare. */
export function unknownFields(mentions: Mention[], known: string[], hinted: string[]): Remark[] {
  const names = known.filter((name) => !name.endsWith("."));
  const isKnown = ({ field, isDropped }: Mention) =>
    isMetaField(field) ||
    hinted.includes(field) ||
    known.some(
      (name) =>
        name === field ||
        (name.endsWith(".")
          ? field.startsWith(name)
          : isDropped && isWithin(field, name) && !known.some((other) => other.startsWith(`${name}.`))),
    );
  const unknown = names.length === 0 ? [] : mentions.filter((mention) => !isKnown(mention));
  return unknown.map(({ field, place, isDropped }): Remark => {
    const near = names.find((name) => name.toLowerCase() === field.toLowerCase()) ?? closest(field, names);
    const message = `${place} names "${field}", which none of the next records has.`;
    if (distance(near.toLowerCase(), field.toLowerCase()) > Math.min(2, field.length / 3))
      return { level: "warning", message };
    return {
      level: isDropped ? "warning" : "error",
      message: `${message} Did you mean "${near}"? If it is right, list it under \`fields\`.`,
    };
  });
}

/** The records that would come through the stages, and then find no place in the table. */
export async function rowFailures(schema: StreamSchema, chunk: Chunk): Promise<Remark[]> {
  const { rowOf } = await openRowPlanner(schema);
  const { passed } = trace(chunk, ROWS_MAX, "", schema.plan.stages, undefined);
  const faults = passed.flatMap((index) => {
    const made = rowOf(chunk, index);
    return "dropped" in made && made.dropped !== "filtered"
      ? `That at ${chunk.placeOf(index)} would be ${made.dropped}`
      : [];
  });
  if (faults.length === 0) return [];
  return [{ level: "warning", message: `${faults.length} of the next ${passed.length} rows would fail. ${faults[0]}` }];
}

/** What the filter and the transform fail on among some records. */
export function stageFailures(chunk: Chunk, stages: Stages): Remark[] {
  const [source, ...views] = trace(chunk, RECORDS_MAX, "", stages, undefined).views;
  return views.flatMap(({ records }): Remark[] => {
    const failed = records.filter(({ dropped }) => dropped?.startsWith("a dead letter"));
    if (failed.length === 0) return [];
    const message = `${failed.length} of the next ${source.records.length} records would fail. That at ${failed[0].position} would be ${failed[0].dropped}`;
    return [{ level: failed.length >= Math.max(records.length, TELLING_RECORDS_MIN) ? "error" : "warning", message }];
  });
}
