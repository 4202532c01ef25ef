import { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import {
  JsonInput,
  JsonSyntaxError,
  Kind,
  type Span,
  scanDocument,
} from "../../connector/engine/records/json-input.ts";
import { Members } from "../../connector/engine/records/members.ts";

/** Each level walks its bytes anew. */
const LEVELS_MAX = 32;

/** Copies values without one of their nested fields. */
export class Pruner {
  /** With `isThorough`, the field also goes from each element of an array, and from JSON that a string holds. */
  constructor(private readonly isThorough: boolean) {}

  write(input: JsonInput, value: Span, path: readonly string[], out: ByteWriter, level = 0): void {
    if (level > LEVELS_MAX) input.fail(`at most ${LEVELS_MAX} levels above a field that is dropped`, value.start);
    if (value.kind === Kind.Object || (value.kind === Kind.Array && this.isThorough))
      this.writeMembers(input, value, path, out, level + 1);
    else if (value.kind !== Kind.String || !this.isThorough || !this.writeText(input.text(value), path, out, level + 1))
      out.copy(input.view, value.start, value.end);
  }

  private writeMembers(input: JsonInput, value: Span, path: readonly string[], out: ByteWriter, level: number): void {
    const isObject = value.kind === Kind.Object;
    out.byte(isObject ? Char.OpenBrace : Char.OpenBracket);
    const start = out.length;
    const whole = path.join(".");
    for (const members = new Members().open(input, value); members.next(input); ) {
      const key = isObject ? input.text(members.key) : undefined;
      if (key === whole) continue;
      if (out.length > start) out.byte(Char.Comma);
      if (isObject) out.copy(input.view, members.key.start, members.value.start);
      if (!isObject || key === path[0]) this.write(input, members.value, isObject ? path.slice(1) : path, out, level);
      else out.copy(input.view, members.value.start, members.value.end);
    }
    out.byte(isObject ? Char.CloseBrace : Char.CloseBracket);
  }

  /** Says whether the text is a JSON object or array, as Postgres's `json` is given. */
  private writeText(text: string, path: readonly string[], out: ByteWriter, level: number): boolean {
    if (!/^\s*[[{]/.test(text)) return false;
    const input = new JsonInput(Buffer.from(text));
    let value: Span;
    try {
      value = scanDocument(input);
    } catch (error) {
      if (error instanceof JsonSyntaxError) return false;
      throw error;
    }
    const pruned = new ByteWriter();
    this.write(input, value, path, pruned, level);
    out.text(JSON.stringify(pruned.written().toString()));
    return true;
  }
}
