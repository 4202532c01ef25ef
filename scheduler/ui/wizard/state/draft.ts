/** A pipeline file may give one item in place of a list. */
export type Some<Item> = Item | Item[];

export interface Source {
  name: string;
  fields?: Record<string, string>;
  filter?: string;
  dedup?: { key?: Some<string>; window?: string };
  /** Its connection lies under the name of its kind. */
  [kind: string]: unknown;
}

export interface JoinSide {
  source: string;
  key?: Some<string>;
  window?: string;
  prefix?: string;
}

export interface Transform {
  set?: Record<string, string>;
  rename?: Record<string, string>;
  drop?: Some<string>;
  select?: Some<string>;
}

export type Destination = {
  clickhouse: "embedded" | object;
  database?: string;
  table?: string;
  mode?: string;
  engine?: string;
  columns?: { name: string; from?: string }[];
};

/** The pipeline's document while it is unfinished. It may have more keys than these, and they are kept. */
export type Draft = {
  name?: string;
  sources: Source[];
  join?: { left: JoinSide; right: JoinSide };
  transform?: Transform;
  destination: Destination;
};

export const listOf = <Item>(some: Some<Item> | undefined): Item[] =>
  some === undefined ? [] : Array.isArray(some) ? some : [some];

export const isEmpty = (value: object | undefined) => Object.keys(value ?? {}).length === 0;
export const unlessEmpty = <Value extends object>(value: Value | undefined) => (isEmpty(value) ? undefined : value);
export const isSame = (one: unknown, other: unknown) => JSON.stringify(one) === JSON.stringify(other);

export const hasDedup = ({ dedup }: Source) => listOf(dedup?.key).length > 0;

export const sideOf = ({ join }: Draft, { name }: Source) =>
  (["left", "right"] as const).find((side) => join?.[side].source === name);

/** Leaves out what has been begun or emptied, and so says nothing. */
export function tidied(draft: Draft): Draft {
  const set = Object.fromEntries(Object.entries(draft.transform?.set ?? {}).filter(([, text]) => text !== ""));
  const parts = Object.entries({ ...draft.transform, set }).filter(([, part]) => !isEmpty(Object(part)));
  const { name, sources, join, transform, destination, ...settings } = draft;
  return {
    name,
    ...settings,
    sources: sources.map((source) => ({
      ...source,
      fields: unlessEmpty(source.fields),
      dedup: hasDedup(source) ? source.dedup : undefined,
    })),
    join,
    transform: unlessEmpty(Object.fromEntries(parts)),
    destination,
  };
}
