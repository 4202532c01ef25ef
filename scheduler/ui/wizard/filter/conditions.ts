export interface Rule {
  field: string;
  /** Whether the dots in the field's name lead into objects. */
  isNested?: boolean;
  /** Of its value, or of a list's items. */
  kind: "text" | "number" | "boolean";
  operator: keyof typeof OPERATORS;
  value: string;
}

export interface Group {
  joiner: "and" | "or";
  isNegated: boolean;
  members: (Rule | Group)[];
}

export const OPERATORS = {
  "==": "is",
  "!=": "is not",
  ">": "is more than",
  ">=": "is at least",
  "<": "is less than",
  "<=": "is at most",
  in: "is one of",
  contains: "contains",
  startsWith: "starts with",
  endsWith: "ends with",
  includes: "includes",
  "!= nil": "has a value",
  "== nil": "has no value",
};

export const NUMBER_PATTERN = String.raw`-?(0|[1-9]\d{0,60})(\.\d{1,30})?`;
const LITERALS = { number: new RegExp(`^${NUMBER_PATTERN}$`), boolean: /^(true|false)$/, text: undefined };
const KEYWORD = /^(and|or|not|in|matches|contains|startsWith|endsWith|nil|null|true|false|let|if|else)$/;

export const isGroup = (member: Rule | Group) => "members" in member;
export const takesValue = ({ operator }: Rule) => !operator.endsWith("nil");
export const isTextTest = (operator: string) => ["contains", "startsWith", "endsWith"].includes(operator);

/** A dollar sign before a brace is escaped too, or the pipeline's file would take it for an environment variable. */
const quoted = (text: string) => JSON.stringify(text).replace(/\$(?=\{)/g, "\\x24");

/** An expression that reads a field, and gives nil where an object on the way is missing. */
export function referenceTo(field: string, isNested = false): string {
  const parts = field.split(".");
  if (parts.every((part) => /^[A-Za-z_]\w*$/.test(part)) && !KEYWORD.test(parts[0])) return parts.join("?.");
  return `$env${(isNested ? parts : [field]).map((part) => `[${quoted(part)}]`).join("?.")}`;
}

const literal = ({ kind }: Rule, text: string) => (LITERALS[kind]?.test(text.trim()) ? text.trim() : quoted(text));

/** `joiner` is its loosest operator, if it has one that may need brackets. */
type Clause = { text: string; joiner?: Group["joiner"] };

function ruleClause(rule: Rule): Clause | undefined {
  const { operator, value, kind } = rule;
  if (!rule.field || (takesValue(rule) && kind !== "text" && value === "")) return undefined;
  const field = referenceTo(rule.field, rule.isNested);
  if (!takesValue(rule)) return { text: `${field} ${operator}` };
  if (isTextTest(operator)) return { text: `${field} ${operator} ${quoted(value)}` };
  if (operator === "includes") return { text: `${literal(rule, value)} in ${field}` };
  if (operator === "in") {
    const items = value.split(",").map((item) => literal(rule, item.trim()));
    return { text: `${field} in [${items.join(", ")}]` };
  }
  const text = `${field} ${operator} ${literal(rule, value)}`;
  // Ordering nil is an error, which would make a dead letter of each record that lacks the field.
  return /[<>]/.test(operator) ? { text: `${field} != nil and ${text}`, joiner: "and" } : { text };
}

function groupClause({ members, joiner, isNegated }: Group): Clause | undefined {
  const clauses = members.flatMap((member) => (isGroup(member) ? groupClause(member) : ruleClause(member)) ?? []);
  if (clauses.length === 0) return undefined;
  const parts = clauses.map((clause) => (clause.joiner && clause.joiner !== joiner ? `(${clause.text})` : clause.text));
  const whole = clauses.length === 1 ? clauses[0] : { text: parts.join(` ${joiner} `), joiner };
  return isNegated ? { text: `not (${whole.text})` } : whole;
}

/** Rules that are unfinished are left out. */
export const expressionOf = (group: Group) => groupClause(group)?.text;
