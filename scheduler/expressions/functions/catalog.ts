import { closest, distance } from "fastest-levenshtein";
import { ExpressionError } from "../errors.ts";
import { NS_PER_MS, Time } from "../time.ts";
import { COLLECTION_FUNCTIONS, PREDICATE_FUNCTIONS } from "./collections.ts";
import { CONVERSION_FUNCTIONS } from "./conversions.ts";
import { type Definition, gives, type PlainFunction } from "./definition.ts";
import { MATH_FUNCTIONS } from "./math.ts";
import { FILTER_TEXT_FUNCTIONS, TEXT_FUNCTIONS } from "./text.ts";
import { TIME_FUNCTIONS, TIME_METHODS } from "./times.ts";
import { WEB_FUNCTIONS } from "./web.ts";

interface Call {
  name: string;
  position: number;
  args: unknown[];
}

export const FUNCTIONS = new Map<string, Definition>(
  Object.entries({
    ...TEXT_FUNCTIONS,
    ...COLLECTION_FUNCTIONS,
    ...PREDICATE_FUNCTIONS,
    ...MATH_FUNCTIONS,
    ...CONVERSION_FUNCTIONS,
    ...TIME_FUNCTIONS,
    ...WEB_FUNCTIONS,
    // The compiler passes the batch's time.
    now: gives("", (ms) => new Time(BigInt(Math.floor(Number(ms))) * NS_PER_MS)),
  }),
);
const FILTER_FUNCTIONS = new Map([...FUNCTIONS, ...Object.entries(FILTER_TEXT_FUNCTIONS)]);
export const METHODS = new Map<string, PlainFunction>(Object.entries(TIME_METHODS));

/** Names from other languages, which no spelling distance would find. */
const HINTS: [RegExp, string][] = [
  [/^(length|size)$/i, "Write len(x)."],
  [/^(coalesce|ifnull|nvl)$/i, "Write a ?? b."],
  [/^(isnull|isnil|exists|has)$/i, "Write x == nil or x != nil."],
  [/^substr(ing)?$/i, "Write text[from:to]."],
  [/^(to)?upper(case)?$/i, "Write upper(text)."],
  [/^(to)?lower(case)?$/i, "Write lower(text)."],
  [/^(contains|includes)$/i, 'Write text contains "part", or item in array.'],
  [/^(starts|ends)_?with$/i, 'Write text startsWith "part" or text endsWith "part".'],
  [/^i?if$/i, "Write condition ? a : b."],
  [/^not$/i, 'Write "not".'],
  [/^pow(er)?$/i, "Write a ** b."],
];

function suggest(name: string, known: string[]): string {
  const hint = HINTS.find(([pattern]) => pattern.test(name));
  if (hint) return hint[1];
  if (FUNCTIONS.has(name)) return `Write ${name}(x), or x | ${name}().`;
  const lowered = known.map((other) => other.toLowerCase());
  const near = closest(name.toLowerCase(), lowered);
  const isNear = distance(name.toLowerCase(), near) <= Math.max(2, name.length / 3);
  return isNear ? `Did you mean "${known[lowered.indexOf(near)]}"?` : "See the list in docs/expressions.md.";
}

function find<Found extends Definition>(
  table: Map<string, Found>,
  noun: string,
  { name, position, args }: Call,
): Found {
  const found = table.get(name);
  if (!found) throw new ExpressionError(`Unknown ${noun} "${name}"`, position, suggest(name, [...table.keys()]));
  const parameters = found.parameters.split(", ").filter(Boolean);
  const isTooFew = args.length < parameters.filter((parameter) => !parameter.endsWith("?")).length;
  if (isTooFew || (args.length > parameters.length && !found.parameters.endsWith("..."))) {
    const problem = `Too ${isTooFew ? "few" : "many"} arguments for "${name}"`;
    throw new ExpressionError(problem, position, `Write ${name}(${found.parameters}).`);
  }
  return found;
}

export const findFunction = (call: Call, isFilter: boolean) =>
  find(isFilter ? FILTER_FUNCTIONS : FUNCTIONS, "function", call);
export const findMethod = (call: Call) => find(METHODS, "method", call);
