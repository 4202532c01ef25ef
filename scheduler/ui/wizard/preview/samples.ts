import type { Source } from "../state/draft.ts";
import { membersOf, valueIn } from "./members.ts";
import type { Streams } from "./requests.ts";

export type Stage = Streams[number]["stages"][number];
export type Field = Stage["fields"][number] & { example?: string };

export const passedIn = ({ records }: Stage) => records.filter(({ record }) => record !== undefined);

/** Each key that is typed draws the step again, and splitting large records for it would take a second. */
const knownFields = new WeakMap<Stage, Field[]>();

function fieldsIn(stage: Stage): Field[] {
  const known = knownFields.get(stage);
  if (known) return known;
  const records = stage.records.map(({ record }) => membersOf(record));
  const fields = stage.fields.map((field) => ({
    ...field,
    type: field.type.replace(/^Nullable\((.*)\)$/, "$1"),
    example: records.map((members) => valueIn(members, field.name)).find((value) => value && value !== "null"),
  }));
  knownFields.set(stage, fields);
  return fields;
}

/** The fields that come out of the streams' last stages, each once. */
export function fieldsOf(streams: Streams = []): Field[] {
  const fields = new Map<string, Field>();
  for (const stage of streams.flatMap(({ stages }) => stages.findLast((one) => one.stage !== "row") ?? []))
    for (const field of fieldsIn(stage)) if (!fields.has(field.name)) fields.set(field.name, field);
  return [...fields.values()];
}

/** Those of a source's sample, and those that were added by hand. */
export function sourceFields(source: Source, sample: Streams | undefined): (Field & { isAdded?: boolean })[] {
  const given = new Map(Object.entries(source.fields ?? {}));
  // A field that has only been null is of the type that it was given.
  const seen = fieldsOf(sample).map((field) =>
    field.example ? field : { ...field, type: given.get(field.name) ?? field.type },
  );
  const added = [...given].filter(([name]) => !seen.some((field) => field.name === name));
  return [...seen, ...added.map(([name, type]) => ({ name, type, is_nested: false, isAdded: true }))];
}

export const namesOf = (fields: { name: string }[]) => fields.map(({ name }) => name);

export const hasRecords = (streams: Streams) =>
  streams.some(({ stages }) => stages.some((stage) => passedIn(stage).length > 0));
