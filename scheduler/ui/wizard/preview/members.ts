const TOKENS = /"(?:[^"\\]|\\.)*"|[{}[\],:]/g;

/** The top-level members of an object's JSON text, each value as it is written: parsing would round long numbers. */
export function membersOf(record = ""): Map<string, string> {
  const members = new Map<string, string>();
  let depth = 0;
  let name: string | undefined;
  let start = 0;
  for (const { 0: token, index } of record.matchAll(TOKENS)) {
    if (depth === 1) {
      if (token === ":") start = index + 1;
      else if (name === undefined) name = token.startsWith('"') ? JSON.parse(token) : undefined;
      else if (token === "," || token === "}") {
        members.set(name, record.slice(start, index).trim());
        name = undefined;
      }
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return members;
}

/** A dotted name is tried as a key first, then as a path. */
export function valueIn(members: Map<string, string>, field: string): string | undefined {
  const [first, ...rest] = field.split(".");
  const parent = rest.length > 0 ? members.get(first) : undefined;
  return members.get(field) ?? (parent?.startsWith("{") ? valueIn(membersOf(parent), rest.join(".")) : undefined);
}
