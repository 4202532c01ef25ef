import { ConfigError } from "./parse.ts";

export type Path = (string | number)[];
export type Environment = Record<string, string | undefined>;

/** A doubled dollar sign keeps the rest as text. */
const REFERENCE = /\$(\$?)\{([A-Za-z_]\w*)\}/g;

export const isReference = (text: string) => /^\$\{[A-Za-z_]\w*\}$/.test(text);

/** A copy of a parsed document, with all but its lists and mappings replaced. */
export function mapLeaves(value: unknown, replace: (leaf: unknown, path: Path) => unknown, path: Path = []): unknown {
  if (Array.isArray(value)) return value.map((item, index) => mapLeaves(item, replace, [...path, index]));
  if (typeof value !== "object" || value === null) return replace(value, path);
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [key, mapLeaves(member, replace, [...path, key])]),
  );
}

export const mapStrings = (document: unknown, replace: (text: string, path: Path) => unknown) =>
  mapLeaves(document, (leaf, path) => (typeof leaf === "string" ? replace(leaf, path) : leaf));

export function resolveReferences(document: unknown, environment: Environment): unknown {
  return mapStrings(document, (text, path) =>
    text.replace(REFERENCE, (reference, isEscaped, name) => {
      if (isEscaped) return reference.slice(1);
      const value = environment[name];
      if (typeof value !== "string")
        throw ConfigError.at(path, `needs the environment variable ${name}, which is not set.`);
      return value;
    }),
  );
}

export const referencesIn = (text: string) =>
  [...text.matchAll(REFERENCE)].flatMap(([, isEscaped, name]) => (isEscaped ? [] : name));

/** The part of `environment` that the document refers to. */
export function referencedBy(document: unknown, environment: Environment): Environment {
  const names = referencesIn(JSON.stringify(document));
  return Object.fromEntries(names.map((name) => [name, environment[name]]));
}
