import { ConfigError } from "../../spec/parse.ts";
import { isWithin, type TransformConfig } from "../../spec/stages.ts";
import { isMetaField } from "../sources/source.ts";
import type { Stream } from "../sources/stream.ts";

export function renamed({ rename }: TransformConfig, field: string): string {
  const from = Object.keys(rename).find((name) => isWithin(field, name));
  return from === undefined ? field : rename[from] + field.slice(from.length);
}

export const isKept = ({ drop, select }: TransformConfig, field: string) =>
  isMetaField(field) || (select?.some((name) => isWithin(field, name)) ?? !drop.some((name) => isWithin(field, name)));

/** What the file and the source say of a stream's fields, under the names that they have after the transform. */
export function transformedStream(stream: Stream, transform: TransformConfig): Stream {
  const { declared, deletedField } = stream;
  const after = (field: string) => renamed(transform, field);
  const targets = Object.values(transform.rename);
  const computed = Object.keys(transform.set).map(after);
  const hints = Object.entries(stream.fields).map(([field, hint]) => [after(field), hint]);
  const fields = Object.fromEntries(hints.filter(([field]) => isKept(transform, field)));
  const marks = deletedField && !declared ? [deletedField, ...(stream.cursor ? [] : stream.version)] : [];
  const unmarked = marks.find((field) => after(field) !== field || !isKept(transform, field));
  if (unmarked) throw new ConfigError(`The transform leaves out ${unmarked}, which ${stream.id} needs in dedupe mode.`);
  // Without a catalog, the key and the cursor are the file's, and name columns.
  if (!declared) return { ...stream, fields };
  const names = declared.map(({ name }) => name);
  const has = (field: string) => [...names, ...Object.keys(transform.set)].some((name) => isWithin(field, name));
  const isReplaced = (field: string) =>
    after(field) === field &&
    Object.entries(transform.rename).some(([from, to]) => to === field && from !== to && has(from));
  const isLost = (field: string) => isReplaced(field) || !isKept(transform, after(field));
  const lost = [...stream.key, ...stream.version, ...(deletedField ? [deletedField] : [])].find(isLost);
  if (lost) throw new ConfigError(`The transform leaves out ${lost}, which ${stream.id} needs in dedupe mode.`);
  const isTyped = (name: string) =>
    Object.hasOwn(fields, name) || stream.columns.some((column) => column.name === name && column.type);
  const untyped = [...stream.key, ...stream.version]
    .map(after)
    .find((name) => computed.includes(name) && !isTyped(name));
  if (untyped)
    throw new ConfigError(
      `The transform sets ${untyped}, a key or cursor of ${stream.id}. Give its type under \`fields\`.`,
    );
  return {
    ...{ ...stream, fields, key: stream.key.map(after), version: stream.version.map(after) },
    deletedField: deletedField && after(deletedField),
    undeclared: [...computed, ...targets, ...(transform.select ?? [])].filter((field) => isKept(transform, field)),
    declared: declared
      .filter(({ name }) => !computed.includes(after(name)) && !isLost(name))
      .map((field) => ({ ...field, name: after(field.name) })),
  };
}
