import { toText } from "../encode.ts";
import { Limit, spend, spendOnText } from "../limits.ts";
import { characters, spendOnSearch } from "../operators.ts";
import { asCount, asIndex, type Value } from "../values.ts";
import { gives, tests } from "./definition.ts";

export const countCharacters = (text: string) => (/[\ud800-\udbff]/.test(text) ? characters(text).length : text.length);

/** For a function that looks for one string in another. */
function search<Rest extends Value[]>(run: (text: string, part: string, ...rest: Rest) => Value) {
  return (a: Value, b: Value, ...rest: Rest) => {
    const [text, part] = [toText(a), toText(b)];
    spendOnSearch(text, part);
    return run(text, part, ...rest);
  };
}

function pieces(text: string, separator: string): string[] {
  if (separator === "") return characters(text);
  // One more than the budget allows, so that a huge array is never made.
  const found = text.split(separator, Limit.Steps + 1);
  spend(found.length);
  return found;
}

/** Makes at most `limit` pieces, of which the last holds the rest. A negative limit is none. */
function limited(all: string[], glue: string, limit: Value): string[] {
  const count = asIndex(limit);
  if (count < 0 || count >= all.length) return all;
  return count === 0 ? [] : [...all.slice(0, count - 1), all.slice(count - 1).join(glue)];
}

const split = search((text, separator, limit: Value = -1) => limited(pieces(text, separator), separator, limit));

function splitAfter(text: string, separator: string, limit: Value = -1): Value {
  const ended = pieces(text, separator).map((piece, index, all) =>
    index < all.length - 1 ? piece + separator : piece,
  );
  return limited(ended, "", limit);
}

function join(texts: string[], glue: string): string {
  spendOnText(texts.reduce((length, text) => length + text.length + glue.length, 0));
  return texts.join(glue);
}

function replace(text: string, old: string, replacement: Value, limit: Value = -1): string {
  const count = asIndex(limit);
  const all = old === "" ? ["", ...characters(text), ""] : pieces(text, old);
  return join(limited(all, old, count < 0 ? -1 : count + 1), toText(replacement));
}

function trim(value: Value, unwanted?: Value): string {
  if (unwanted === undefined) return toText(value).trim();
  const cut = new Set(characters(toText(unwanted)));
  const all = characters(toText(value));
  const isKept = (character: string) => !cut.has(character);
  return all.slice(all.findIndex(isKept), all.findLastIndex(isKept) + 1).join("");
}

function repeat(value: Value, count: Value): string {
  const text = toText(value);
  spendOnText(text.length * asCount(count));
  return text.repeat(asCount(count));
}

function lastIndexOf(text: string, part: string): number {
  // The backward search is a plain one.
  spendOnText(text.length * part.length);
  return characterIndex(text, text.lastIndexOf(part));
}

const characterIndex = (text: string, index: number) => (index < 0 ? -1 : countCharacters(text.slice(0, index)));
const textCheck = (check: (text: string, part: string) => boolean) => tests("text, part", search(check));

export const TEXT_FUNCTIONS = {
  upper: gives("text", (text) => toText(text).toUpperCase()),
  lower: gives("text", (text) => toText(text).toLowerCase()),
  trim: gives("text, characters?", trim),
  trimPrefix: gives(
    "text, prefix",
    search((text, part) => (text.startsWith(part) ? text.slice(part.length) : text)),
  ),
  trimSuffix: gives(
    "text, suffix",
    search((text, part) => (part && text.endsWith(part) ? text.slice(0, -part.length) : text)),
  ),
  split: gives("text, separator, limit?", (text, separator, limit) =>
    toText(text) === "" ? "" : split(text, separator, limit),
  ),
  splitAfter: gives("text, separator, limit?", search(splitAfter)),
  replace: gives("text, old, new, limit?", search(replace)),
  repeat: gives("text, count", repeat),
  join: gives("array, separator?", (items, glue = "") =>
    Array.isArray(items) ? join(items.map(toText), toText(glue)) : "",
  ),
  indexOf: gives(
    "text, part",
    search((text, part) => characterIndex(text, text.indexOf(part))),
  ),
  lastIndexOf: gives("text, part", search(lastIndexOf)),
  containsStr: textCheck((text, part) => text !== "" && text.includes(part)),
  hasPrefix: textCheck((text, part) => text !== "" && text.startsWith(part)),
  hasSuffix: textCheck((text, part) => text !== "" && text.endsWith(part)),
};

/** GlassFlow's filters and transforms treat an empty string differently in these, and each keeps its result. */
export const FILTER_TEXT_FUNCTIONS = {
  split: gives(TEXT_FUNCTIONS.split.parameters, split),
  hasPrefix: textCheck((text, part) => text.startsWith(part)),
  hasSuffix: textCheck((text, part) => text.endsWith(part)),
};
