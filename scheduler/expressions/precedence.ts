import { ExpressionError } from "./errors.ts";
import { Limit } from "./limits.ts";
import type { Node, NodeOf, Operator } from "./tree.ts";

/** Loosest first. */
const LEVELS = [
  ["|"],
  ["or"],
  ["and"],
  ["==", "!=", "<", ">", "<=", ">=", "in", "matches", "contains", "startsWith", "endsWith"],
  [".."],
  ["+", "-"],
  ["prefix not"],
  ["*", "/", "%"],
  ["prefix -", "prefix +"],
  ["**"],
  ["??"],
];
const SYNONYMS: Record<string, string> = { "||": "or", "&&": "and", "!": "not", "^": "**" };

const nameOf = ({ name }: Operator) => SYNONYMS[name] ?? name;
const levelOf = (name: string) => LEVELS.findIndex((level) => level.includes(name));
const isOrdering = (name: string) => /^[<>]/.test(name);

export function checkNesting(depth: number, position: number): void {
  if (depth <= Limit.Nesting) return;
  const problem = `More than ${Limit.Nesting} levels of nesting`;
  throw new ExpressionError(problem, position, 'Simplify it. Many "or" can become one "in [...]".');
}

/** Makes a tree of a run of operands and operators, which the grammar has found to be well formed. */
export function arrange(parts: (Node | Operator)[]): Node {
  let next = 0;

  function operand(depth: number): Node {
    const part = parts[next++];
    checkNesting(depth, part.position);
    if (part.type !== "operator") return part;
    const operator = nameOf(part);
    const inner = climb(levelOf(`prefix ${operator}`), depth + 1);
    return { type: "unary", position: part.position, operator, operand: inner };
  }

  function climb(levelMin: number, depth: number): Node {
    let tree = operand(depth);
    let previous: NodeOf<"binary"> | undefined;
    while (next < parts.length) {
      const part = parts[next] as Operator;
      const { position } = part;
      const operator = nameOf(part);
      if (levelOf(operator) < levelMin) break;
      next++;
      if (previous?.operator === "??" && operator !== "??" && operator !== "|") {
        throw new ExpressionError(`"${part.name}" follows "??"`, position, `Write (a ?? b) ${part.name} c.`);
      }
      if (operator === "|") {
        const call = parts[next++] as NodeOf<"call">;
        tree = { ...call, args: [tree, ...call.args] };
        previous = undefined;
        continue;
      }
      const right = climb(levelOf(operator) + (operator === "**" ? 0 : 1), depth + 1);
      // a < b < c means a < b and b < c.
      const middle = previous && isOrdering(previous.operator) && isOrdering(operator) ? previous.right : undefined;
      const binary: NodeOf<"binary"> = { type: "binary", position, operator, left: middle ?? tree, right };
      if (middle) tree = { type: "binary", position, operator: "and", left: tree, right: binary };
      else tree = part.isNegated ? { type: "unary", position, operator: "not", operand: binary } : binary;
      previous = binary;
    }
    return tree;
  }

  return climb(0, 0);
}
