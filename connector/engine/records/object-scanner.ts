import { Char } from "./chars.ts";
import { type JsonInput, Kind, Span } from "./json-input.ts";
import { NameTable, Spelling } from "./name-table.ts";

/** Reads an object that starts at `start`, and returns its end. */
export interface ObjectReader {
  scan(input: JsonInput, start: number, depth: number): number;
  clear(): void;
}

interface Member {
  readonly span: Span;
  reader: ObjectReader | undefined;
}

/**
 * Walks an object once and notes where each wanted field lies, guessing that keys come in the last record's order.
 * As in `JSON.parse`, the last of two equal keys wins.
 */
export class ObjectScanner implements ObjectReader {
  private readonly byName = new Map<string, Member>();
  private readonly members: Member[] = [];
  private readonly names = new NameTable(this.byName);
  private readonly head = new Spelling<Member | undefined>(Buffer.alloc(0), undefined);
  private readonly unwanted = new Span();

  /** The span that each scan fills for the field at `path`. Ask before the first scan. */
  field(path: readonly string[]): Span {
    const member = this.member(path[0]);
    if (path.length === 1) return member.span;
    if (!(member.reader instanceof ObjectScanner)) member.reader = new ObjectScanner();
    return (member.reader as ObjectScanner).field(path.slice(1));
  }

  /** Hands the object under `name` to `reader`. */
  delegate(name: string, reader: ObjectReader): Span {
    const member = this.member(name);
    member.reader = reader;
    return member.span;
  }

  private member(name: string): Member {
    let member = this.byName.get(name);
    if (!member) {
      member = { span: new Span(), reader: undefined };
      this.byName.set(name, member);
      this.members.push(member);
    }
    return member;
  }

  clear(): void {
    const { members } = this;
    for (let index = 0; index < members.length; index++) {
      const { span, reader } = members[index];
      if (reader !== undefined && span.kind === Kind.Object) reader.clear();
      span.kind = Kind.Absent;
    }
  }

  /** Call `clear` first. The two are apart so that nested scanners are cleared once, with their parent. */
  scan(input: JsonInput, start: number, depth: number): number {
    const { bytes } = input;
    if (bytes[start] !== Char.OpenBrace) input.fail("an object", start);
    let previous = this.head;
    let position = input.skipSpace(start + 1);
    while (bytes[position] !== Char.CloseBrace) {
      let key = previous.next;
      if (key?.isAt(input, position)) {
        position += key.length;
      } else {
        const keyEnd = input.skipKey(position);
        key = previous.next = this.names.find(input, position, keyEnd);
        position = keyEnd;
      }
      previous = key;
      position = input.skipSpace(input.skipColon(position));
      const member = key.value;
      if (member?.reader !== undefined) position = this.scanNested(input, position, member.span, member.reader, depth);
      else position = input.scan(position, member === undefined ? this.unwanted : member.span, depth + 1);
      position = input.skipSeparator(position, Char.CloseBrace);
    }
    return position + 1;
  }

  private scanNested(input: JsonInput, start: number, span: Span, reader: ObjectReader, depth: number): number {
    if (span.kind === Kind.Object) reader.clear();
    if (input.bytes[start] !== Char.OpenBrace) return input.scan(start, span, depth + 1);
    const before = input.irregularities;
    span.kind = Kind.Object;
    span.start = start;
    span.end = reader.scan(input, start, depth + 1);
    span.plain = before === input.irregularities;
    return span.end;
  }
}
