import { KeyFingerprint, Sameness } from "../../../connector/engine/dedup/fingerprint.ts";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Kind } from "../../../connector/engine/records/json-input.ts";
import { keysOf } from "../../../connector/engine/records/members.ts";
import { RowEncoder } from "../../../connector/engine/records/row-encoder.ts";
import type { JoinSide } from "../../../spec/pipeline.ts";
import { windowShape } from "../../load/window-state.ts";
import type { Chunk } from "../../sources/source.ts";
import { COLUMNS_MAX } from "../../tables/mapping.ts";
import { FILTERED, StagedReader } from "../staged-reader.ts";
import { Frame, Role, setRole } from "./frame.ts";

interface SideOptions {
  role: Role.Left | Role.Right;
  /** Whether a record with no key still makes a row. */
  keepsLone?: boolean;
  keepsMeta?: boolean;
  /** Whether a tombstone is meant to delete a row. */
  mayDelete?: boolean;
  /** Gathers the names of its top-level fields. */
  names?: Set<string>;
  /** Its records add to no counts, and make no dead letters. */
  isUncounted?: boolean;
}

/** Filters one side's records, and makes frames of the rest. */
export class Side {
  private scan: ReturnType<Side["prepare"]>;

  constructor(
    readonly settings: JoinSide,
    readonly options: SideOptions,
  ) {
    this.scan = this.prepare();
  }

  private prepare() {
    const { key, config } = this.settings;
    const reader = new StagedReader({ filter: config.filter });
    const { source } = reader;
    // By place and not by name, so that the two sides' keys meet.
    const parts = key.map((field, index) => ({
      path: [`${index}`],
      span: source.field(field),
      sameness: Sameness.Loose,
    }));
    const window = config.dedup && windowShape(config.dedup, (field) => source.field(field));
    const claims = new RowEncoder({ fields: [], key: [], window });
    const { names } = this.options;
    const unseen = names ? [...source.topFields].filter(([name]) => !names.has(name)).map(([, span]) => span) : [];
    for (const name of names ?? []) source.field(name, true);
    return { reader, key: new KeyFingerprint(parts), claims, unseen };
  }

  /** Returns why the record has no frame, if it has none. */
  write(chunk: Chunk, index: number, timeMs: number, out: ByteWriter): string | typeof FILTERED | undefined {
    if (chunk.ends[index] < 0)
      return this.options.mayDelete ? "it is a tombstone, and a join passes on no deletes" : FILTERED;
    const { reader, key } = this.scan;
    const { role, keepsLone, keepsMeta } = this.options;
    const fault = reader.read(chunk, index);
    const hasUnwanted = reader.source.scanner.takeHasUnwanted();
    if (fault !== undefined) return fault;
    const isLone = key.missingParts() > 0;
    if (isLone && !keepsLone) return `it lacks a part of the join's key (${this.settings.key.join(", ")})`;
    if (this.options.names && (hasUnwanted || this.hasUnseen()) && !this.learnNames(this.options.names))
      return `it would take the join past ${COLUMNS_MAX} names of fields`;
    if (this.scan.reader !== reader) this.scan.reader.read(chunk, index);
    const { input, record } = reader.source;
    const frame = out.length;
    key.write(input, out);
    out.claim(Frame.Record - Frame.Time);
    out.copy(input.view, record.start, record.end);
    const recordEnd = out.length;
    if (keepsMeta) chunk.writeMeta(index, out);
    const { view } = out;
    view.setFloat64(frame + Frame.Time, timeMs, true);
    setRole(view, frame, isLone ? Role.Lone : role);
    view.setInt32(frame + Frame.RecordSize, record.end - record.start, true);
    view.setInt32(frame + Frame.MetaSize, out.length - recordEnd, true);
    view.setInt32(frame + Frame.Earlier, 0, true);
    return undefined;
  }

  /** For the record that was just written. Says whether it has the window's key. */
  writeClaim(claims: ByteWriter, arrivalMs: number): boolean {
    const { claims: encoder, reader } = this.scan;
    const before = encoder.keyless;
    encoder.writeClaim(reader.input, claims, arrivalMs);
    return encoder.keyless === before;
  }

  private hasUnseen(): boolean {
    const { unseen } = this.scan;
    for (let index = 0; index < unseen.length; index++) if (unseen[index].kind !== Kind.Absent) return true;
    return false;
  }

  private learnNames(names: Set<string>): boolean {
    const { input, record } = this.scan.reader.source;
    const added = keysOf(input, record).filter((name) => !names.has(name));
    if (names.size + added.length > COLUMNS_MAX) return false;
    for (const name of added) names.add(name);
    this.scan = this.prepare();
    return true;
  }

  set nowMs(nowMs: number) {
    this.scan.reader.source.nowMs = nowMs;
  }
}
