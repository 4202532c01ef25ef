import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { PLAIN_STRING, type Written, writeResult } from "./encode.ts";
import { Field } from "./field.ts";
import { Limit } from "./limits.ts";
import { add } from "./operators.ts";
import type { Evaluate } from "./values.ts";

/** A field, or a constant string as JSON. */
type Term = Field | ByteWriter;

/** A closure, and what is known about it before any record comes. */
export interface Compiled {
  run: Evaluate;
  isConstant?: boolean;
  /** Set if the value is exactly this field. */
  field?: Field;
  /** Set for a sum of nothing but fields and constant strings. */
  terms?: Term[];
  /** Set if the value can be written without decoding it. */
  write?: Write;
}

type Write = (out: ByteWriter) => Written;

export function writerOf(compiled: Compiled): Write {
  const { run, write } = compiled;
  const text = constantText(compiled);
  if (text === undefined) return write ?? ((out) => writeResult(run(), out));
  const json = new ByteWriter(0);
  const written = writeResult(text, json);
  return (out) => {
    out.append(json);
    return written;
  };
}

function constantText({ run, isConstant }: Compiled): string | undefined {
  const value = isConstant ? run() : null;
  return typeof value === "string" && value.length <= Limit.TextLength && value.isWellFormed() ? value : undefined;
}

function fieldTest({ field }: Compiled, other: Compiled, wanted: boolean): Partial<Compiled> | undefined {
  if (!field) return undefined;
  if (other.isConstant && other.run() === null) return { run: () => field.isNil() === wanted };
  const text = constantText(other);
  if (text === undefined) return undefined;
  const bytes = Buffer.from(text);
  return { run: () => field.isString(text, bytes) === wanted };
}

function fallback({ field }: Compiled, other: Compiled): Partial<Compiled> | undefined {
  const writeOther = writerOf(other);
  return field && { write: (out) => (field.isNil() ? writeOther(out) : field.copyTo(out)) };
}

function termsOf(compiled: Compiled): Term[] | undefined {
  if (compiled.field) return [compiled.field];
  const text = constantText(compiled);
  return text === undefined ? compiled.terms : [new ByteWriter().text(JSON.stringify(text))];
}

/** Returns false, part way, at a field that is not a string without escapes. */
function writeJoined(terms: Term[], out: ByteWriter): boolean {
  out.byte(Char.Quote);
  for (const term of terms) {
    if (!(term instanceof Field)) out.copy(term.view, 1, term.length - 1);
    else if (!term.copyPlainText(out)) return false;
  }
  out.byte(Char.Quote);
  return true;
}

function joining(left: Compiled, right: Compiled): Partial<Compiled> | undefined {
  const [before, after] = [termsOf(left), termsOf(right)];
  if (!before || !after) return undefined;
  const terms = [...before, ...after];
  const write = (out: ByteWriter) => {
    const { length } = out;
    if (writeJoined(terms, out)) return undefined;
    out.length = length;
    return writeResult(add(left.run(), right.run()), out);
  };
  return { terms, write };
}

/** Ways to apply an operator to a field's bytes, without decoding them. */
export function shortcut(operator: string, left: Compiled, right: Compiled): Partial<Compiled> | undefined {
  if (operator === "+") return joining(left, right);
  if (operator === "??") return fallback(left, right);
  if (operator !== "==" && operator !== "!=") return undefined;
  return fieldTest(left, right, operator === "==") ?? fieldTest(right, left, operator === "==");
}

/** `upper` and `lower` of a field that is plain ASCII. */
export function caseChange(name: string, argument: Compiled | undefined, run: Evaluate): Compiled["write"] {
  if ((name !== "upper" && name !== "lower") || !argument?.field) return undefined;
  const { field } = argument;
  const table = Uint8Array.from({ length: 128 }, (_, code) =>
    String.fromCharCode(code)[name === "upper" ? "toUpperCase" : "toLowerCase"]().charCodeAt(0),
  );
  return (out) => (field.copyAsciiThrough(table, out) ? PLAIN_STRING : writeResult(run(), out));
}
