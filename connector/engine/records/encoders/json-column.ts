import { ByteWriter } from "../byte-writer.ts";
import { Char } from "../chars.ts";
import { JsonInput, Kind, type Span, scanDocument } from "../json-input.ts";
import { writeCompact } from "../json-text.ts";
import { Members } from "../members.ts";
import { type Encode, Fit } from "./encoder.ts";

/** Deeper objects exhaust the server's limits on type complexity. */
const DEPTH_MAX = 100;
const ANY_INTEGER_END = 2n ** 64n;

function canonical(span: Span): string {
  const out = new ByteWriter(64);
  span.number.writeCanonical(out);
  return out.written().toString();
}

/** The server reads a number as a 64-bit integer or a double: it refuses or rounds any other. */
function survives(input: JsonInput, span: Span, integersEnd: bigint): boolean {
  const text = input.source(span);
  if (/^-?\d+$/.test(text)) {
    if (text.length <= 15) return true;
    return BigInt(text) < integersEnd && -BigInt(text) <= integersEnd && BigInt(text) >= -(2n ** 63n);
  }
  if (text.length <= 15 && !/e/i.test(text)) return true;
  const value = Number(text);
  if (!Number.isFinite(value)) return false;
  const nearest = new JsonInput(Buffer.from(String(value)));
  return canonical(span) === canonical(scanDocument(nearest));
}

/** Rewrites one object so that the server takes it and changes nothing unseen. */
class JsonRewrite {
  readonly out = new ByteWriter();
  private fit = Fit.Exact;
  private integersEnd = ANY_INTEGER_END;
  private readonly levels: Members[] = [];

  run(input: JsonInput, span: Span): Fit {
    this.out.length = 0;
    this.fit = Fit.Exact;
    this.writeObject(input, span, 0, "", new Set());
    return this.fit;
  }

  private note(fit: Fit): void {
    this.fit = Math.max(this.fit, fit);
  }

  private membersAt(depth: number): Members {
    this.levels[depth] ??= new Members();
    return this.levels[depth];
  }

  private writeValue(input: JsonInput, span: Span, depth: number): void {
    if (span.kind === Kind.Object) this.writeObject(input, span, depth, "", new Set());
    else if (span.kind === Kind.Array) this.writeArray(input, span, depth);
    else if (span.kind === Kind.Number && !survives(input, span, this.integersEnd)) {
      this.out.text(`"${input.source(span)}"`);
      this.note(Fit.Altered);
    } else if (span.plain || input.text(span).isWellFormed()) writeCompact(input, span, this.out);
    else {
      this.out.text(JSON.stringify(input.text(span).toWellFormed()));
      this.note(Fit.Altered);
    }
  }

  /** The server joins nested keys with dots, and refuses a path that comes twice. The first one is kept. */
  private writeObject(input: JsonInput, span: Span, depth: number, prefix: string, paths: Set<string>): void {
    if (depth >= DEPTH_MAX) {
      this.note(Fit.OutOfRange);
      return;
    }
    const { out } = this;
    const members = this.membersAt(depth).open(input, span);
    const keys = new Set<string>();
    out.byte(Char.OpenBrace);
    const start = out.length;
    while (members.next(input)) {
      const path = prefix + input.text(members.key).toWellFormed();
      const isLeaf = members.value.kind !== Kind.Object;
      if (keys.has(path) || (isLeaf && paths.has(path))) {
        this.note(Fit.Altered);
        continue;
      }
      keys.add(path);
      if (out.length > start) out.byte(Char.Comma);
      this.writeValue(input, members.key, depth);
      out.byte(Char.Colon);
      if (isLeaf) {
        paths.add(path);
        this.writeValue(input, members.value, depth + 1);
      } else this.writeObject(input, members.value, depth + 1, `${path}.`, paths);
    }
    out.byte(Char.CloseBrace);
  }

  private writeArray(input: JsonInput, span: Span, depth: number): void {
    if (depth >= DEPTH_MAX) {
      this.note(Fit.OutOfRange);
      return;
    }
    const { out } = this;
    const members = this.membersAt(depth).open(input, span);
    const outerEnd = this.integersEnd;
    // An array's numbers are given one type: a double if any has a fraction, else a signed integer.
    if (outerEnd === ANY_INTEGER_END) this.integersEnd = /\d[.eE]/.test(input.source(span)) ? 2n ** 53n : 2n ** 63n;
    out.byte(Char.OpenBracket);
    const start = out.length;
    let [hasNull, hasContainer] = [false, false];
    while (members.next(input)) {
      hasNull ||= members.value.kind === Kind.Null;
      hasContainer ||= members.value.kind >= Kind.Object;
      if (out.length > start) out.byte(Char.Comma);
      this.writeValue(input, members.value, depth + 1);
    }
    // Among arrays or objects, the server makes null an empty one.
    if (hasNull && hasContainer) this.note(Fit.Altered);
    out.byte(Char.CloseBracket);
    this.integersEnd = outerEnd;
  }
}

const rewrite = new JsonRewrite();

/** For a JSON column, which is sent as text. A number that the server cannot hold goes as a string of its digits. */
export const encodeJsonColumn: Encode = (input, span, out) => {
  if (span.kind !== Kind.Object) return Fit.WrongKind;
  const fit = rewrite.run(input, span);
  out.varint(rewrite.out.length);
  out.append(rewrite.out);
  return fit;
};
