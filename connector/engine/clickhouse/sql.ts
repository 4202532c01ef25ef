import { ConfigError } from "../../../spec/parse.ts";

export interface TableName {
  database: string;
  name: string;
}

export const identifier = (name: string) => `\`${name.replace(/[`\\]/g, "\\$&")}\``;
export const literal = (text: string) => `'${text.replace(/['\\]/g, "\\$&")}'`;
export const identifiers = (names: readonly string[]) => names.map(identifier).join(", ");
export const qualified = (table: TableName) => `${identifier(table.database)}.${identifier(table.name)}`;
export const label = (table: TableName) => `${table.database}.${table.name}`;

const ESCAPES: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", 0: "\0" };

/** The text of a name or string as the server prints it, quoted or not. */
export function unquote(text: string): string {
  if (!/^['`"]/.test(text)) return text;
  return text.slice(1, -1).replace(/\\(.)/gs, (_, letter) => ESCAPES[letter] ?? letter);
}

const QUOTED = /'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"/gs;
const blankQuotes = (sql: string) => sql.replace(QUOTED, (quoted) => `_${"_".repeat(quoted.length - 1)}`);

/** `sql` with underscores for all that is quoted or inside brackets, so that a pattern sees only its top level. */
export function topLevel(sql: string): string {
  let depth = 0;
  return blankQuotes(sql).replace(/./gs, (char) => {
    if (char === ")" || char === "]") depth--;
    const shown = depth === 0 ? char : "_";
    if (char === "(" || char === "[") depth++;
    return shown;
  });
}

/** Splits at the top-level commas. */
export function splitList(sql: string): string[] {
  return [...topLevel(sql).matchAll(/[^,]+/g)].map(({ 0: item, index }) =>
    sql.slice(index, index + item.length).trim(),
  );
}

/** Whether any of the names in `sql` is `column`. */
export function mentions(sql: string | undefined, column: string): boolean {
  const names = sql?.match(new RegExp(`${QUOTED.source}|\\w+\\(?`, "gs")) ?? [];
  return names.some((name) => !name.startsWith("'") && unquote(name) === column);
}

/** Settings such as `partition_by` are SQL by design. This keeps them inside the clause that they are put in. */
export function checkFragment(sql: string, key: string): string {
  const bare = blankQuotes(sql);
  let depth = 0;
  for (const char of bare) {
    if (char === "(" || char === "[") depth++;
    if ((char === ")" || char === "]") && --depth < 0) break;
  }
  if (depth !== 0 || /['"`;#$]|--|\/[*/]|[^\s!-~]/.test(bare)) {
    throw new ConfigError(`${key} must be plain SQL, with balanced quotes and brackets and no comments or semicolons.`);
  }
  return sql.trim();
}
