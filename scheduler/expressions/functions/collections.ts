import { toText } from "../encode.ts";
import { fail } from "../errors.ts";
import { descend, spend } from "../limits.ts";
import { add } from "../operators.ts";
import {
  asBoolean,
  asCount,
  asKey,
  asList,
  asMap,
  compare,
  equals,
  expected,
  isInteger,
  type Value,
} from "../values.ts";
import { gives, type Predicate, type PredicateFunction, tests } from "./definition.ts";
import { countCharacters } from "./text.ts";

export function flatten(items: Value[], into: Value[] = [], depth = 0): Value[] {
  const inside = descend(depth, items.length);
  for (const item of items) {
    if (Array.isArray(item)) flatten(item, into, inside);
    else into.push(item);
  }
  return into;
}

export function sortBy<Item extends Value>(items: Item[], keyOf: Predicate, order: Value = "asc"): Item[] {
  if (order !== "asc" && order !== "desc") fail('the order must be "asc" or "desc"');
  spend(items.length * Math.ceil(Math.log2(items.length + 1)));
  const sign = order === "asc" ? 1 : -1;
  const keyed = items.map((item, index) => ({ item, key: keyOf(item, index) }));
  return keyed.sort((a, b) => sign * compare(a.key, b.key)).map(({ item }) => item);
}

export const itself = (item: Value) => item;
const sortedKeys = (map: Value) => sortBy([...asMap(map).keys()], itself);
const sortedPairs = (map: Value) => sortedKeys(map).map((key) => [key, get(map, key)]);

function get(container: Value, key: Value): Value {
  if (container instanceof Map) return container.get(asKey(key)) ?? null;
  return Array.isArray(container) && isInteger(key) ? (container.at(Number(key)) ?? null) : null;
}

function length(value: Value): number {
  if (typeof value === "string") return countCharacters(value);
  return value instanceof Map
    ? value.size
    : Array.isArray(value)
      ? value.length
      : expected("a string, an array or a map", value);
}

function uniq(items: Value): Value[] {
  const scalars = new Set<string>();
  const others: Value[] = [];
  return asList(items).filter((item) => {
    if (typeof item !== "object") {
      spend(4);
      const key = `${typeof item === "string"} ${asKey(item)}`;
      return !scalars.has(key) && scalars.add(key);
    }
    spend(others.length);
    return !others.some((other) => equals(item, other)) && others.push(item);
  });
}

function toPair(pair: Value): [string, Value] {
  const items = asList(pair);
  return items.length === 2 ? [asKey(items[0]), items[1]] : fail("a pair must have two items");
}

function hasKeyPrefix(map: Value, prefixes: Value): boolean {
  if (!(map instanceof Map) || !Array.isArray(prefixes)) return false;
  const keys = [...map.keys()];
  return prefixes.some((prefix) => {
    if (typeof prefix !== "string") return false;
    spend(keys.length * (1 + (prefix.length >> 4)));
    return keys.some((key) => key.startsWith(prefix));
  });
}

const hasAnyKey = (map: Value, names: Value) =>
  map instanceof Map && Array.isArray(names) && names.some((name) => typeof name === "string" && map.has(asKey(name)));

function waterfall(...args: Value[]): string {
  const candidates = args.length === 1 && Array.isArray(args[0]) ? args[0] : args;
  return toText(candidates.find((value) => value !== null && value !== "") ?? null);
}

function groupBy(items: Value[], keyOf: Predicate): Value {
  const groups = new Map<string, Value[]>();
  items.forEach((item, index) => {
    const key = asKey(keyOf(item, index));
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  });
  return groups;
}

function reduce(items: Value[], step: Predicate, initial?: Value): Value {
  if (initial !== undefined) return items.reduce((total: Value, item, index) => step(item, index, total), initial);
  if (items.length === 0) fail("the array is empty, and there is no initial value");
  return items.reduce((total, item, index) => step(item, index, total));
}

/** For a function whose predicate must give a boolean. */
const picking = (
  pick: (items: Value[], isPicked: (item: Value, index: number) => boolean) => Value,
  more: Partial<PredicateFunction> = {},
): PredicateFunction => ({
  parameters: "array, predicate",
  each: (items, predicate) => pick(items, (item, index) => asBoolean(predicate(item, index))),
  ...more,
});
const TEST = { canTest: true };
const indexOrNil = (index: number) => (index < 0 ? null : index);

export const COLLECTION_FUNCTIONS = {
  len: gives("value", length),
  first: tests("array", (items) => get(items, 0)),
  last: tests("array", (items) => get(items, -1)),
  get: tests("container, key", get),
  take: gives("array, count", (items, count) => asList(items).slice(0, asCount(count))),
  reverse: gives("array", (items) => asList(items).toReversed()),
  uniq: gives("array", uniq),
  concat: gives("arrays...", (...lists) => ([] as Value[]).concat(...lists.map(asList))),
  flatten: gives("array", (items) => flatten(asList(items))),
  sort: gives("array, order?", (items, order) => sortBy(asList(items), itself, order)),
  keys: gives("map", (map) => (map instanceof Map ? sortedKeys(map) : [])),
  values: gives("map", (map) => sortedKeys(map).map((key) => get(map, key))),
  toPairs: gives("map", sortedPairs),
  fromPairs: gives("pairs", (pairs) => new Map(asList(pairs).map(toPair))),
  hasAnyKey: tests("map, names", hasAnyKey),
  hasKeyPrefix: tests("map, prefixes", hasKeyPrefix),
  waterfall: gives("values...", waterfall),
};

export const PREDICATE_FUNCTIONS: Record<string, PredicateFunction> = {
  all: picking((items, isPicked) => items.every(isPicked), TEST),
  any: picking((items, isPicked) => items.some(isPicked), TEST),
  none: picking((items, isPicked) => !items.some(isPicked), TEST),
  one: picking((items, isPicked) => items.filter(isPicked).length === 1, TEST),
  filter: picking((items, isPicked) => items.filter(isPicked)),
  find: picking((items, isPicked) => items.find(isPicked) ?? null, TEST),
  findLast: picking((items, isPicked) => items.findLast(isPicked) ?? null, TEST),
  findIndex: picking((items, isPicked) => indexOrNil(items.findIndex(isPicked))),
  findLastIndex: picking((items, isPicked) => indexOrNil(items.findLastIndex(isPicked))),
  count: picking((items, isPicked) => items.filter(isPicked).length, { parameters: "array, predicate?" }),
  map: { parameters: "array, predicate", each: (items, change) => items.map((item, index) => change(item, index)) },
  sum: {
    parameters: "array, predicate?",
    each: (items, term) => items.reduce((total: Value, item, index) => add(total, term(item, index)), 0),
  },
  groupBy: { parameters: "array, predicate", each: groupBy },
  sortBy: { parameters: "array, predicate, order?", each: sortBy },
  reduce: { parameters: "array, predicate, initial?", each: reduce, canTest: true },
};
