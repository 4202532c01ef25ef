import { listOf, type Transform } from "./draft.ts";
import { valueAt, withValue } from "./paths.ts";

const newName = (transform: Transform, field: string) => (valueAt(transform, ["rename", field]) as string) ?? field;

export function isRemoved(transform: Transform = {}, field: string): boolean {
  const name = newName(transform, field);
  const covers = (listed: string) => `${name}.`.startsWith(`${listed}.`);
  return transform.select ? !listOf(transform.select).some(covers) : listOf(transform.drop).some(covers);
}

/** The transform with a field left out, or let through again. A saved pipeline may list the fields that it keeps. */
export function withRemoval(transform: Transform = {}, field: string, removes: boolean): Transform {
  const list = transform.select ? "select" : "drop";
  const others = listOf(transform[list]).filter((name) => name !== newName(transform, field));
  const names = removes === (list === "drop") ? [...others, field] : others;
  return withValue({ ...transform, [list]: names }, ["rename", field], undefined);
}

/** The transform with a field's new name, or with none. `select` comes after `rename`, so it has to follow. */
export function withRename(transform: Transform = {}, field: string, to: string): Transform {
  const renamed = withValue(transform, ["rename", field], to || undefined);
  const kept = listOf(transform.select);
  const index = kept.indexOf(newName(transform, field));
  return index < 0 ? renamed : { ...renamed, select: kept.with(index, to || field) };
}
