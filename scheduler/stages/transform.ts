import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import { type JsonInput, Kind, Span } from "../../connector/engine/records/json-input.ts";
import { Members } from "../../connector/engine/records/members.ts";
import { ObjectScanner } from "../../connector/engine/records/object-scanner.ts";
import type { TransformConfig } from "../../spec/stages.ts";
import { compileExpression } from "../expressions/expression.ts";
import { fillFromEither, type RecordReader } from "../sources/record-reader.ts";
import { isMetaField } from "../sources/source.ts";

/** Gives a span its value for the record that was just read. */
interface Step {
  name: string;
  span: Span;
  fill(): void;
}

const NOTHING = new Span();

/**
 * The fields of a transformed record. No record is built: a field that passes or is renamed keeps its span, and a new
 * value is put after the record.
 */
export class Transform {
  /** In the order in which they have to run. */
  readonly steps: Step[] = [];
  /** The fields that the transform names. */
  private named = new Map<string, Span>();
  /** The top-level fields of the source that do not pass as they are. */
  private readonly stopped = new Set<string>();
  private passesOthers = true;
  private readonly renames: Map<string, string>;
  /** Whether a top-level field can reach the table. */
  private readonly isNeeded: (field: string) => boolean;

  constructor(
    private readonly source: RecordReader,
    { set, rename, drop, select }: TransformConfig = { set: {}, rename: {}, drop: [] },
  ) {
    this.renames = new Map(Object.entries(rename));
    this.isNeeded = (field) =>
      !select || this.renames.has(field) || select.some((name) => name.split(".")[0] === field);
    this.replace(Object.entries(set).map(([name, text]) => [name, this.computed(name, text)]));
    const renamed = [...this.renames].map(([from, to]): [string, Span] => [to, this.field(from)]);
    for (const from of this.renames.keys()) this.remove(from);
    this.replace(renamed);
    for (const name of drop) this.remove(name);
    if (!select) return;
    this.named = new Map(select.map((name) => [name, this.field(name)]));
    this.passesOthers = false;
  }

  private step(name: string, fill: (span: Span) => void): Span {
    const span = new Span();
    this.steps.push({ name, span, fill: () => fill(span) });
    return span;
  }

  private computed(name: string, text: string): Span {
    const { source } = this;
    const expression = compileExpression(text, source);
    source.isCopying = true;
    return this.step(name, (span) => source.append(expression, span));
  }

  private replace(fields: [string, Span][]): void {
    for (const [name] of fields) this.remove(name);
    for (const [name, span] of fields) this.named.set(name, span);
  }

  /** A dotted name goes both as a key and from inside its parent. */
  private remove(name: string): void {
    const { source } = this;
    this.named.delete(name);
    this.stopped.add(name);
    source.field(name, true);
    const [first, ...rest] = name.split(".");
    if (rest.length === 0 || isMetaField(name) || !this.isNeeded(first)) return;
    const parent = this.field(first);
    const pruned = { write: (out: ByteWriter) => writeWithout(source.input, parent, rest, out) };
    source.isCopying = true;
    this.stopped.add(first);
    this.named.set(
      first,
      this.step(first, (span) =>
        parent.kind < Kind.Object ? fillFromEither(source.input, span, parent, NOTHING) : source.append(pruned, span),
      ),
    );
  }

  private passes(name: string): boolean {
    return this.passesOthers && !this.stopped.has(name);
  }

  /** As `RecordReader.field`. */
  field(name: string, isLiteral = false): Span {
    const { source } = this;
    const known = this.named.get(name);
    if (known) return known;
    const [first, ...rest] = name.split(".");
    if (isMetaField(name) || (this.passes(name) && this.passes(first))) return source.field(name, isLiteral);
    const key = this.passes(name) ? source.field(name, true) : NOTHING;
    const parent = isLiteral ? undefined : this.named.get(first);
    if (!parent) return key;
    const scanner = new ObjectScanner();
    const nested = scanner.field(rest);
    return this.step(name, (span) => {
      scanner.clear();
      if (parent.kind === Kind.Object) scanner.scan(source.input, parent.start, 0);
      fillFromEither(source.input, span, key, nested);
    });
  }

  /** The value of `first`, or where that is absent of `second`. */
  either(first: Span, second: Span): Span {
    return this.step("", (span) => fillFromEither(this.source.input, span, first, second));
  }

  /** The source's name for a field. */
  originOf(name: string): string {
    return [...this.renames].find(([, to]) => to === name)?.[0] ?? name;
  }

  /** The top-level fields that have spans. Any other that a record has adds to `takeStrayCount`. */
  get topFields(): [string, Span][] {
    return [...this.named, ...[...this.source.topFields].filter(([name]) => this.passes(name))];
  }

  /** How many values other than null have passed without a span since the last call. */
  takeStrayCount(): number {
    const { scanner } = this.source;
    const count = scanner.unwantedCount;
    scanner.unwantedCount = 0;
    return this.passesOthers ? count : 0;
  }

  /** The last record's top-level fields, in order. Each span is good until the next is given. */
  *entries(): Iterable<[string, Span]> {
    const { input, record } = this.source;
    const left = new Map([...this.named].filter(([, span]) => span.kind !== Kind.Absent));
    for (const members = new Members().open(input, record); this.passesOthers && members.next(input); ) {
      const key = input.text(members.key);
      const name = this.renames.get(key) ?? key;
      const span = this.passes(key) ? members.value : left.get(name);
      left.delete(name);
      if (span) yield [name, span];
    }
    yield* left;
  }
}

/** Copies a value without what lies at `path`. In an array that goes from each element. */
function writeWithout(input: JsonInput, value: Span, path: readonly string[], out: ByteWriter): void {
  if (value.kind < Kind.Object) {
    out.copy(input.view, value.start, value.end);
    return;
  }
  const isObject = value.kind === Kind.Object;
  out.byte(isObject ? Char.OpenBrace : Char.OpenBracket);
  const start = out.length;
  const whole = path.join(".");
  for (const members = new Members().open(input, value); members.next(input); ) {
    const key = isObject ? input.text(members.key) : undefined;
    if (key === whole) continue;
    if (out.length > start) out.byte(Char.Comma);
    if (isObject) out.copy(input.view, members.key.start, members.value.start);
    if (!isObject || key === path[0]) writeWithout(input, members.value, isObject ? path.slice(1) : path, out);
    else out.copy(input.view, members.value.start, members.value.end);
  }
  out.byte(isObject ? Char.CloseBrace : Char.CloseBracket);
}
