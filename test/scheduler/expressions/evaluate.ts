import { ByteWriter } from "../../../dist/connector/engine/records/byte-writer.js";
import { JsonInput } from "../../../dist/connector/engine/records/json-input.js";
import { ObjectScanner } from "../../../dist/connector/engine/records/object-scanner.js";
import { writeValue } from "../../../dist/scheduler/expressions/encode.js";
import { compileExpression } from "../../../dist/scheduler/expressions/expression.js";

export const NOW = "2024-03-10T12:30:45.5Z";

/** Compiles against a scope of its own. `on` reads a record, given as JSON text or as an object. */
export function prepare(text, options = {}) {
  const scanner = new ObjectScanner();
  const scope = {
    input: undefined,
    nowMs: Date.parse(NOW),
    field: (name, isLiteral) => scanner.field(isLiteral ? [name] : name.split(".")),
    path: (path) => scanner.field(path),
  };
  const expression = compileExpression(text, scope, options);
  return {
    fields: expression.fields,
    on(record) {
      scope.input = new JsonInput(Buffer.from(typeof record === "string" ? record : JSON.stringify(record)));
      scanner.clear();
      scanner.scan(scope.input, 0, 0);
      return expression;
    },
  };
}

/** The JSON text that the expression writes. */
export function written(text, record = {}, options = {}) {
  const out = new ByteWriter(4);
  const result = prepare(text, options).on(record).write(out);
  if (typeof result === "number") writeValue(result, out);
  return out.written().toString();
}

export const evaluate = (text, record = {}, options = {}) => JSON.parse(written(text, record, options));

export function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error("nothing was thrown");
}
