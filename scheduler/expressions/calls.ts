import { EvaluationError } from "./errors.ts";
import type { PlainFunction } from "./functions/definition.ts";
import { spend, spendOnText } from "./limits.ts";
import type { Evaluate, Value } from "./values.ts";

function paidFor(value: Value): Value {
  if (typeof value === "string") spendOnText(value.length);
  else if (Array.isArray(value)) spend(value.length);
  else if (value instanceof Map) spend(value.size);
  return value;
}

/** These take no longer for a large container, and a predicate may call them for each item. */
const LOOKUPS = ["len", "get", "first", "last", "type"];

/** Pays for a call, and puts the function's name in its errors. */
export function caller(name: string, { run }: PlainFunction): (args: Value[]) => Value {
  const isLookup = LOOKUPS.includes(name);
  return (args) => {
    try {
      for (let index = 0; index < args.length; index++) {
        if (!isLookup || typeof args[index] === "string") paidFor(args[index]);
      }
      const result = args.length === 1 ? run(args[0]) : run(...args);
      return isLookup ? result : paidFor(result);
    } catch (error) {
      if (error instanceof EvaluationError) error.message = `${name}(): ${error.message}`;
      throw error;
    }
  };
}

export function evaluateAll(args: Evaluate[]): Value[] {
  return args.length === 1 ? [args[0]()] : args.map((arg) => arg());
}
