import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { type JsonInput, Kind, type Span } from "../../connector/engine/records/json-input.ts";
import { writeCompact } from "../../connector/engine/records/json-text.ts";
import { isMetaField } from "../sources/source.ts";
import { decode } from "./decode.ts";
import { writeValue } from "./encode.ts";
import { ExpressionError } from "./errors.ts";
import { budget, spendOnText } from "./limits.ts";
import { member } from "./operators.ts";
import { checkNesting } from "./precedence.ts";
import type { NodeOf, Step } from "./tree.ts";
import type { Value } from "./values.ts";

export interface Scope {
  /** Where the current record's spans lie. It may be another object for each record. */
  readonly input: JsonInput;
  /** What now() gives. It is fixed for a batch, so that the batch can be made again alike. */
  readonly nowMs: number;
  /**
   * The span that each read fills. A dotted name is tried as a key first, then as a path. With `isLiteral` it is only
   * a top-level key. Ask before the first read.
   */
  field(name: string, isLiteral?: boolean): Span;
  /** The same, for exactly this path. */
  path(path: readonly string[]): Span;
}

/** A value that the record's scanner finds, so that nothing around it has to be decoded. */
export class Field {
  readonly name: string;
  /** The steps that the scanner cannot take, such as `[0]`. */
  readonly rest: Step[];
  private readonly span: Span;
  /** The objects on the way, outermost first, each with whether `?.` follows it. */
  private readonly parents: { span: Span; isOptional: boolean }[] = [];
  private container: Value = null;
  private containerEvaluation = -1;

  constructor(
    private readonly scope: Scope,
    root: NodeOf<"name">,
    steps: Step[],
  ) {
    const keys = constantKeys(steps);
    this.rest = steps.slice(keys.length);
    const isQuoted = root.name === "$env";
    const first = isQuoted ? keys.shift()?.name : root.name;
    if (first === undefined) {
      throw new ExpressionError("$env needs a constant key", root.position, 'Write $env["field name"].');
    }
    const path = [first, ...keys.map(({ name }) => name)];
    const dotted = path.join(".");
    if (!isQuoted && isMetaField(dotted)) {
      this.name = dotted;
      this.span = scope.field(dotted);
      return;
    }
    const isDotted = !isQuoted && keys.every((key) => key.isDotted);
    this.name = isDotted ? dotted : first;
    const top = scope.field(this.name, isQuoted);
    this.span = isDotted || keys.length === 0 ? top : scope.path(path);
    this.parents = keys.map(({ isOptional }, index) => ({ span: scope.path(path.slice(0, index + 1)), isOptional }));
  }

  private get input(): JsonInput {
    return this.scope.input.of(this.span);
  }

  /** Whether `?.` met nil on the way here. Fails if the way led through anything else that has no members. */
  isCutShort(): boolean {
    if (this.span.kind !== Kind.Absent) return false;
    for (const { span, isOptional } of this.parents) {
      if (span.kind <= Kind.Null && isOptional) return true;
      if (span.kind !== Kind.Object) member(decode(this.scope.input, span), "");
    }
    return false;
  }

  isNil(): boolean {
    return this.isCutShort() || this.span.kind <= Kind.Null;
  }

  read(): Value {
    const { span } = this;
    if (span.kind < Kind.Object) return this.isNil() ? null : decode(this.input, span);
    // A predicate may read the same array for each item.
    if (this.containerEvaluation !== budget.evaluation) {
      this.container = decode(this.input, span);
      this.containerEvaluation = budget.evaluation;
    }
    return this.container;
  }

  /** Whether the value is the string `text`, whose UTF-8 is `bytes`. */
  isString(text: string, bytes: Uint8Array): boolean {
    const { span } = this;
    if (this.isNil() || span.kind !== Kind.String) return false;
    if (!span.plain) return this.read() === text;
    const start = span.start + 1;
    if (span.end - 1 - start !== bytes.length) return false;
    spendOnText(bytes.length);
    const { view } = this.input;
    for (let index = 0; index < bytes.length; index++) {
      if (view.getUint8(start + index) !== bytes[index]) return false;
    }
    return true;
  }

  /** Appends a string's content. Returns false for any other value, and for a string with escapes. */
  copyPlainText(out: ByteWriter): boolean {
    const { span } = this;
    if (span.kind !== Kind.String || !span.plain) return false;
    spendOnText(span.end - span.start);
    out.copy(this.input.view, span.start + 1, span.end - 1);
    return true;
  }

  /** Appends a string as JSON, each byte looked up in `table`. Returns false, and writes nothing, unless it is plain ASCII. */
  copyAsciiThrough(table: Uint8Array, out: ByteWriter): boolean {
    const { kind, plain, start, end } = this.span;
    if (kind !== Kind.String || !plain) return false;
    spendOnText(end - start);
    const source = this.input.view;
    const at = out.reserve(end - start);
    const { view } = out;
    for (let offset = 0; offset < end - start; offset++) {
      const byte = source.getUint8(start + offset);
      if (byte > 0x7f) return false;
      view.setUint8(at + offset, table[byte]);
    }
    out.length += end - start;
    return true;
  }

  copyTo(out: ByteWriter): undefined {
    const { span } = this;
    if (this.isNil()) writeValue(null, out);
    else writeCompact(this.input, span, out);
  }
}

function constantKeys(steps: Step[]): { name: string; isDotted: boolean; isOptional: boolean }[] {
  const keys = [];
  for (const step of steps) {
    if (step.type !== "member" || step.key.type !== "literal" || typeof step.key.value !== "string") break;
    checkNesting(keys.length, step.position);
    keys.push({ name: step.key.value, isDotted: step.isDotted, isOptional: step.isOptional });
  }
  return keys;
}
