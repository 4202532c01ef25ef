import { ExpressionError } from "./errors.ts";
import { FUNCTIONS, METHODS } from "./functions/catalog.ts";
import type { Node } from "./tree.ts";

const COMPUTING_OPERATORS = ["+", "-", "*", "/", "%", "**", ".."];

function canBeBoolean(node: Node): boolean {
  switch (node.type) {
    case "literal":
      return typeof node.value === "boolean";
    case "list":
    case "map":
      return false;
    case "unary":
    case "binary":
      return !COMPUTING_OPERATORS.includes(node.operator);
    case "conditional":
      return canBeBoolean(node.yes) || canBeBoolean(node.no);
    case "let":
      return canBeBoolean(node.body);
    case "call":
      return FUNCTIONS.get(node.name)?.canTest === true;
    case "chain": {
      const last = node.steps[node.steps.length - 1];
      return last.type === "method" ? METHODS.get(last.name)?.canTest === true : last.type === "member";
    }
    case "name":
      return true;
  }
}

/** Refuses a condition that would fail on every record. */
export function checkCondition(node: Node): void {
  if (canBeBoolean(node)) return;
  const suggestion = 'Compare it with something, as in x > 0 or x != "".';
  throw new ExpressionError("Expected true or false", node.position, suggestion);
}
