import { ConfigError } from "../../spec/parse.ts";
import type { TransformConfig } from "../../spec/stages.ts";
import { isMetaField } from "../sources/source.ts";
import type { Stream } from "../sources/stream.ts";

const isWithin = (field: string, parent: string) => field === parent || field.startsWith(`${parent}.`);

export function renamed({ rename }: TransformConfig, field: string): string {
  const from = Object.keys(rename).find((name) => isWithin(field, name));
  return from === undefined ? field : rename[from] + field.slice(from.length);
}

const isKept = ({ drop, select }: TransformConfig, field: string) =>
  isMetaField(field) || (select?.some((name) => isWithin(field, name)) ?? !drop.some((name) => isWithin(field, name)));

/** What the file and the source say of a stream's fields, under the names that they have after the transform. */
export function transformedStream(stream: Stream, transform: TransformConfig): Stream {
  const { declared, deletedField } = stream;
  const after = (field: string) => renamed(transform, field);
  const targets = Object.values(transform.rename);
  const computed = Object.keys(transform.set).map(after);
  const hints = Object.entries(stream.fields).map(([field, hint]) => [after(field), hint]);
  const fields = Object.fromEntries(hints.filter(([field]) => isKept(transform, field)));
  // Without a catalog, the key and the cursor are the file's, and name columns.
  if (!declared) return { ...stream, fields };
  const needed = [...stream.key, ...stream.version, ...(deletedField ? [deletedField] : [])];
  const lost = needed.find((field) => !isKept(transform, after(field)));
  if (lost) throw new ConfigError(`The transform leaves out ${lost}, which ${stream.id} needs in dedupe mode.`);
  const isOverwritten = (field: string) =>
    computed.includes(after(field)) || (after(field) === field && targets.includes(field));
  return {
    ...{ ...stream, fields, key: stream.key.map(after), version: stream.version.map(after) },
    deletedField: deletedField && after(deletedField),
    undeclared: [...computed, ...targets, ...(transform.select ?? [])].filter((field) => isKept(transform, field)),
    declared: declared
      .filter(({ name }) => !isOverwritten(name) && isKept(transform, after(name)))
      .map((field) => ({ ...field, name: after(field.name) })),
  };
}
