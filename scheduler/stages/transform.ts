import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Kind, Span } from "../../connector/engine/records/json-input.ts";
import { Members } from "../../connector/engine/records/members.ts";
import { ObjectScanner } from "../../connector/engine/records/object-scanner.ts";
import type { TransformConfig } from "../../spec/stages.ts";
import { compileExpression } from "../expressions/expression.ts";
import { fillFromEither, type RecordReader } from "../sources/record-reader.ts";
import { isMetaField } from "../sources/source.ts";
import { Pruner } from "./prune.ts";

/** Gives a span its value for the record that was just read. */
interface Step {
  name: string;
  span: Span;
  fill(span: Span): void;
}

const NOTHING = new Span();
const [PLAIN, THOROUGH] = [new Pruner(false), new Pruner(true)];

/** Whether one of `names` lies under the same top-level field. With no list, all fields are wanted. */
const sharesTop = (name: string, names: string[] | undefined) =>
  names?.some((other) => other.split(".")[0] === name.split(".")[0]) ?? true;

/**
 * The fields of a transformed record. No record is built: a field that passes or is renamed keeps its span, and a new
 * value is put in the record's annex.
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
  /** For each field that is set, those of the source that it reads. */
  private readonly inputs = new Map<string, string[]>();

  constructor(
    private readonly source: RecordReader,
    { set, rename, drop, select }: TransformConfig = { set: {}, rename: {}, drop: [] },
  ) {
    this.renames = new Map(Object.entries(rename));
    const taken = select && [...select, ...this.renames.keys()];
    const sets = Object.entries(set).map(([name, text]): [string, Span] => [name, this.computed(name, text)]);
    for (const [name] of sets) this.remove(name, sharesTop(name, taken) ? THOROUGH : undefined);
    for (const [name, span] of sets) this.named.set(name, span);
    this.rename(select);
    for (const name of drop) this.remove(name, THOROUGH);
    if (!select) return;
    this.named = new Map(select.map((name) => [name, this.field(name)]));
    this.passesOthers = false;
  }

  private step(name: string, fill: (span: Span) => void): Span {
    const span = new Span();
    this.steps.push({ name, span, fill });
    return span;
  }

  private computed(name: string, text: string): Span {
    const { source } = this;
    const expression = compileExpression(text, source);
    this.inputs.set(name, [...new Set(expression.fields.map(({ name }) => name))]);
    return this.step(name, (span) => source.annex.add(expression, span));
  }

  private rename(select: string[] | undefined): void {
    const renamed = [...this.renames].map(([from, to]): [string, Span] => {
      const span = this.field(from);
      // A record that lacks the field keeps what it has under the new name.
      return [to, this.renames.has(to) ? span : this.either(span, this.field(to, true))];
    });
    for (const name of [...this.renames].flat()) this.remove(name, sharesTop(name, select) ? PLAIN : undefined);
    for (const [name, span] of renamed) this.named.set(name, span);
  }

  /** A dotted name goes as a key, and with a `pruner` from inside its parent too. */
  private remove(name: string, pruner: Pruner | undefined): void {
    const { source } = this;
    this.named.delete(name);
    this.stopped.add(name);
    source.field(name, true);
    const [first, ...rest] = name.split(".");
    if (rest.length === 0 || isMetaField(name) || !pruner) return;
    const parent = this.field(first);
    const pruned = { write: (out: ByteWriter) => void pruner.write(source.input.of(parent), parent, rest, out) };
    this.stopped.add(first);
    this.named.set(
      first,
      this.step(first, (span) =>
        parent.kind < Kind.String
          ? fillFromEither(source.input, span, parent, NOTHING)
          : source.annex.add(pruned, span),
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
      if (parent.kind === Kind.Object) scanner.scan(source.input.of(parent), parent.start, 0);
      nested.home = parent.home;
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

  /** The source's fields that a field is made from. */
  inputsOf(name: string): string[] {
    return this.inputs.get(this.originOf(name)) ?? [this.originOf(name)];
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
