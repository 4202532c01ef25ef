import { Char } from "./chars.ts";
import { type JsonInput, Kind, Span } from "./json-input.ts";

/** Walks the members of an object or array that has been scanned. An array leaves `key` untouched. */
export class Members {
  readonly key = new Span();
  readonly value = new Span();
  /** At the opening bracket, a comma, or the closing bracket. */
  private position = 0;
  private last = 0;
  private isObject = false;

  open(input: JsonInput, container: Span): this {
    this.isObject = container.kind === Kind.Object;
    this.last = container.end - 1;
    this.position = input.skipSpace(container.start + 1) === this.last ? this.last : container.start;
    return this;
  }

  next(input: JsonInput): boolean {
    if (this.position === this.last) return false;
    const start = this.position + 1;
    const valueStart = this.isObject ? input.skipPast(Char.Colon, input.scan(start, this.key, 0)) : start;
    this.position = input.skipSpace(input.scan(valueStart, this.value, 0));
    return true;
  }
}

export function keysOf(input: JsonInput, object: Span): string[] {
  const keys: string[] = [];
  for (const members = new Members().open(input, object); members.next(input); ) keys.push(input.text(members.key));
  return keys;
}
