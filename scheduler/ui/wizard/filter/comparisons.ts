import type { Field } from "../preview/samples.ts";
import { isTextTest, OPERATORS, type Rule } from "./conditions.ts";

type Operator = Rule["operator"];

const PRESENCE: Operator[] = ["!= nil", "== nil"];
const OF_SCALARS = (Object.keys(OPERATORS) as Operator[]).filter((operator) => operator !== "includes");
/** Text is ordered by its letters, so "10" is not more than "5". */
const TEXT_ORDER: Partial<Record<Operator, string>> = {
  ">": "sorts after",
  ">=": "sorts at or after",
  "<": "sorts before",
  "<=": "sorts at or before",
};

const kindOfType = (type: string): Rule["kind"] =>
  /^(u?int|float|decimal)/i.test(type) ? "number" : /^bool/i.test(type) ? "boolean" : "text";

const kindOfItem = (list: string): Rule["kind"] =>
  /^\[\s*-?\d/.test(list) ? "number" : /^\[\s*[tf]/.test(list) ? "boolean" : "text";

/** What can be asked of a field. Lists and objects get String columns, but a test for text fails on them. */
export function comparisonsFor(field: Field | undefined): { kind: Rule["kind"]; operators: Operator[] } {
  const { type = "", example = "" } = field ?? {};
  if (example.startsWith("[")) return { kind: kindOfItem(example), operators: ["includes", ...PRESENCE] };
  if (example.startsWith("{")) return { kind: "text", operators: PRESENCE };
  const kind = kindOfType(type);
  if (kind === "boolean") return { kind, operators: ["==", "!=", ...PRESENCE] };
  return { kind, operators: OF_SCALARS.filter((operator) => kind === "text" || !isTextTest(operator)) };
}

export const wordsFor = (operator: Operator, kind: Rule["kind"]) =>
  (kind === "text" && TEXT_ORDER[operator]) || OPERATORS[operator];
