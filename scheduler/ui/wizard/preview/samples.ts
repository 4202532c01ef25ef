import type { Source } from "../state/draft.ts";
import { valueIn } from "./members.ts";
import type { Streams } from "./requests.ts";

export type Stage = Streams[number]["stages"][number];
export type Field = Stage["fields"][number] & { example?: string };

export const passedIn = ({ records }: Stage) => records.filter(({ record }) => record !== undefined);

const exampleIn = (stage: Stage, field: string) =>
  stage.records.map(({ record }) => valueIn(record, field)).find((value) => value !== undefined && value !== "null");

/** The fields that come out of the streams' last stages, each once. */
export function fieldsOf(streams: Streams = []): Field[] {
  const fields = new Map<string, Field>();
  for (const stage of streams.flatMap(({ stages }) => stages.findLast((one) => one.stage !== "row") ?? []))
    for (const field of stage.fields.filter(({ name }) => !fields.has(name))) {
      const type = field.type.replace(/^Nullable\((.*)\)$/, "$1");
      fields.set(field.name, { ...field, type, example: exampleIn(stage, field.name) });
    }
  return [...fields.values()];
}

/** Those of a source's sample, and those that were added by hand. */
export function sourceFields(source: Source, sample: Streams | undefined): (Field & { isAdded?: boolean })[] {
  const seen = fieldsOf(sample);
  const added = Object.entries(source.fields ?? {}).filter(([name]) => !seen.some((field) => field.name === name));
  return [...seen, ...added.map(([name, type]) => ({ name, type, is_nested: false, isAdded: true }))];
}

export const namesOf = (fields: { name: string }[]) => fields.map(({ name }) => name);

export const hasRecords = (streams: Streams) =>
  streams.some(({ stages }) => stages.some((stage) => passedIn(stage).length > 0));
