import { Char } from "../engine/records/chars.ts";
import type { JsonInput, Span } from "../engine/records/json-input.ts";
import { Spelling } from "../engine/records/name-table.ts";
import type { ObjectScanner } from "../engine/records/object-scanner.ts";

/**
 * What a record's line has around its data and its time. A stream's lines nearly always have the same, so a line that
 * matches is known to be valid, and of that stream, without its envelope being read key by key.
 */
export class RecordFrame {
  private readonly before: Spelling<undefined>;
  private readonly between: Spelling<undefined>;
  private readonly after: Spelling<undefined>;
  private readonly isDataFirst: boolean;

  /** Learns from the line at `start`, whose line feed is at `end`. */
  constructor(
    { bytes }: JsonInput,
    start: number,
    end: number,
    data: Span,
    private readonly emittedAt: Span,
    private readonly scanner: ObjectScanner,
  ) {
    this.isDataFirst = data.start < emittedAt.start;
    const [first, second] = this.isDataFirst ? [data, emittedAt] : [emittedAt, data];
    this.before = new Spelling(bytes.subarray(start, first.start), undefined);
    this.between = new Spelling(bytes.subarray(first.end, second.start), undefined);
    this.after = new Spelling(bytes.subarray(second.end, end + 1), undefined);
  }

  /** Scans the line's data and time, and returns where its line feed is, or -1 if it has another frame. */
  scan(input: JsonInput, start: number): number {
    const { before, between, after, isDataFirst } = this;
    if (!before.isAt(input, start)) return -1;
    const firstEnd = this.scanPart(input, start + before.length, isDataFirst);
    if (firstEnd < 0 || !between.isAt(input, firstEnd)) return -1;
    const secondEnd = this.scanPart(input, firstEnd + between.length, !isDataFirst);
    return secondEnd >= 0 && after.isAt(input, secondEnd) ? secondEnd + after.length - 1 : -1;
  }

  private scanPart(input: JsonInput, start: number, isData: boolean): number {
    if (!isData) return input.scan(start, this.emittedAt, 2);
    if (input.at(start) !== Char.OpenBrace) return -1;
    this.scanner.clear();
    return this.scanner.scan(input, start, 2);
  }
}
