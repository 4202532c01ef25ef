import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { type JsonInput, Kind, Span } from "../../../connector/engine/records/json-input.ts";
import { keysOf } from "../../../connector/engine/records/members.ts";
import { ObjectScanner } from "../../../connector/engine/records/object-scanner.ts";
import type { JoinConfig } from "../../../spec/pipeline.ts";
import type { Log } from "../../log.ts";
import { COLUMNS_MAX } from "../../tables/mapping.ts";
import { Frame } from "./frame.ts";

/** A right field's name in the joined record. Nothing for a key that both sides have under one name. */
export function joinedName({ left, right }: JoinConfig, field: string, isTaken: (name: string) => boolean) {
  if (!right.prefix && right.key.some((key, index) => key === field && left.key[index] === field)) return undefined;
  let name = (right.prefix ?? "") + field;
  while (isTaken(name)) name = `${right.source}_${name}`;
  return name;
}

/** Writes a right record's fields after those of a left one. A name clashes if any left record has had it. */
export class RightFields {
  private scanner = new ObjectScanner();
  private fields: { span: Span; lead: ByteWriter }[] = [];
  private leftCount = -1;
  private learnings = 0;

  constructor(
    private readonly config: JoinConfig,
    private readonly leftNames: ReadonlySet<string>,
    public spellings: [string, string | null][],
    private readonly log: Log,
  ) {}

  /** It changes whenever a record might be written differently. */
  get naming(): number {
    return this.leftCount === this.leftNames.size ? this.learnings : -1;
  }

  write(input: JsonInput, frame: number, out: ByteWriter): void {
    const start = frame + Frame.Record;
    if (!this.scan(input, start) || this.leftCount !== this.leftNames.size) {
      const record = new Span();
      input.scan(start, record, 0);
      this.learn(keysOf(input, record));
      this.scan(input, start);
    }
    const { fields } = this;
    for (let index = 0; index < fields.length; index++) {
      const { span, lead } = fields[index];
      if (span.kind === Kind.Absent) continue;
      out.append(lead);
      out.copy(input.view, span.start, span.end);
    }
  }

  /** Says whether it knows all of the record's names. */
  private scan(input: JsonInput, start: number): boolean {
    const { scanner } = this;
    scanner.clear();
    scanner.scan(input, start, 0);
    return !scanner.takeHasUnwanted();
  }

  private learn(keys: string[]): void {
    const { config, leftNames } = this;
    const before = new Map(this.spellings);
    const known = new Set([...(before.size < COLUMNS_MAX ? before.keys() : []), ...keys]);
    const prefix = config.right.prefix ?? "";
    const plain = new Set([...known].map((field) => prefix + field));
    this.scanner = new ObjectScanner();
    this.spellings = [];
    this.fields = [];
    this.learnings++;
    this.leftCount = leftNames.size;
    for (const field of known) {
      const name = joinedName(
        config,
        field,
        (name) => leftNames.has(name) || (name !== prefix + field && plain.has(name)),
      );
      const span = this.scanner.field([field]);
      this.spellings.push([field, name ?? null]);
      if (name === undefined) continue;
      plain.add(name);
      this.fields.push({ span, lead: new ByteWriter(0).text(`,${JSON.stringify(name)}:`) });
      if (before.has(field) && before.get(field) !== name)
        this.log.warn(
          `The field ${field} of ${config.right.source} goes on as ${name}, not as ${before.get(field)}. To keep its name clear of the left side's, set join.right.prefix.`,
        );
    }
  }
}
