import { isDeepStrictEqual } from "node:util";
import { KeyFingerprint, Sameness } from "../dedup/fingerprint.ts";
import { Claim } from "../dedup/window-index.ts";
import { parseColumnType } from "../tables/column-type.ts";
import { ROW_IDENTITY, WINDOW_KEY, WINDOW_TIME } from "../tables/layout.ts";
import { ByteWriter } from "./byte-writer.ts";
import { Fit, type Reading, type Rules } from "./encoders/encoder.ts";
import { ValueEncoder } from "./encoders/value-encoder.ts";
import { type JsonInput, Kind, Span } from "./json-input.ts";
import { MomentReader } from "./moment-reader.ts";
import { ObjectScanner } from "./object-scanner.ts";
import { ID_LENGTH } from "./row-ids.ts";

export type Path = readonly string[];

/** A column that is filled from a field of the record. */
export interface FieldColumn {
  name: string;
  type: string;
  path: Path;
  reading: Reading;
  rules?: Rules;
  /** The server fills the column where the field is absent, or is null and the column cannot be. */
  hasDefault?: boolean;
  /** Where its value will lie, if the scanner does not find it by its path. */
  span?: Span;
}

export interface RowShape {
  fields: readonly FieldColumn[];
  /** The columns of the primary key, in dedupe mode. */
  key: readonly string[];
  window?: { key: readonly Path[]; timePath?: Path; sameness?: Sameness; spanOf?(path: Path): Span };
  /** The field that marks a delete, which the window never drops. */
  deletedPath?: Path;
}

function samenessOf({ type, reading }: FieldColumn): Sameness {
  const { kind } = parseColumnType(type);
  if (kind === "integer" || kind === "decimal" || kind === "float") return Sameness.Number;
  if (kind === "timestamp" && reading !== "localTimestamp") return Sameness.Instant;
  if (kind === "timestamp" || kind === "date") return Sameness.WallClock;
  return reading === "json" ? Sameness.Json : Sameness.Text;
}

const moment = new MomentReader();
const fingerprintBytes = new ByteWriter(16);

/** Writes the record that `scanner` last read as RowBinary: first its fields, then the columns that Weir adds. */
export class RowEncoder {
  /** The columns of the identity and the claim. */
  readonly keyColumns: { name: string; type: string }[] = [];
  /** The fields of the last row that were not stored as they came, by index, and how each fared. */
  changeCount = 0;
  readonly changedFields: Int32Array;
  readonly changedFits: Uint8Array;
  /** 1 for each field that some row has left to its default. */
  readonly defaulted: Uint8Array;

  /** How many records have lacked the window's key. */
  keyless = 0;

  private readonly columns: { span: Span; encoder: ValueEncoder; givenFrom: Kind }[];
  /** Whether each value goes after a byte that says if the default is to be used, as the formats with defaults want. */
  readonly marksDefaults: boolean;
  private readonly isKey: boolean[];
  private readonly keySize: number;
  private readonly identity: KeyFingerprint | undefined;
  private readonly windowKey: KeyFingerprint | undefined;
  private readonly time: Span;
  private readonly deleted: Span;

  constructor(
    { fields, key, window, deletedPath }: RowShape,
    readonly scanner = new ObjectScanner(),
  ) {
    this.columns = fields.map(({ path, type, reading, rules, hasDefault, span = scanner.field(path) }) => {
      const encoder = new ValueEncoder(parseColumnType(type), reading, rules);
      const givenFrom = !hasDefault ? Kind.Absent : encoder.nullable ? Kind.Null : Kind.False;
      return { span, encoder, givenFrom };
    });
    this.marksDefaults = fields.some(({ hasDefault }) => hasDefault);
    this.changedFields = new Int32Array(fields.length);
    this.changedFits = new Uint8Array(fields.length);
    this.defaulted = new Uint8Array(fields.length);
    this.isKey = fields.map(({ name }) => key.includes(name));
    this.keySize = key.length;

    const spanOf = window?.spanOf ?? ((path) => scanner.field(path));
    const keyPart = (path: Path) => {
      const field = fields.find((candidate) => isDeepStrictEqual(candidate.path, path));
      return { path, span: spanOf(path), sameness: field ? samenessOf(field) : Sameness.Loose };
    };
    const keyPaths = key.flatMap((name) => fields.filter((field) => field.name === name).map(({ path }) => path));
    this.identity = key.length > 0 ? new KeyFingerprint(keyPaths.map(keyPart)) : undefined;
    this.windowKey =
      window &&
      new KeyFingerprint(
        window.key.map(keyPart).map((part) => ({ ...part, sameness: window.sameness ?? part.sameness })),
      );
    this.time = window?.timePath ? spanOf(window.timePath) : new Span();
    this.deleted = deletedPath ? scanner.field(deletedPath) : new Span();
    if (this.identity) this.keyColumns.push({ name: ROW_IDENTITY, type: "String" });
    if (window) this.keyColumns.push({ name: WINDOW_KEY, type: "UInt128" }, { name: WINDOW_TIME, type: "Int64" });
  }

  writeFields(input: JsonInput, out: ByteWriter): void {
    const { columns, marksDefaults } = this;
    let changeCount = 0;
    for (let index = 0; index < columns.length; index++) {
      const { span, encoder, givenFrom } = columns[index];
      if (marksDefaults) {
        out.byte(Number(span.kind < givenFrom));
        if (span.kind < givenFrom) {
          this.defaulted[index] = 1;
          continue;
        }
      }
      // A key column's default must not pass for a real value, so a missing key is recorded as a null one is.
      if (span.kind === Kind.Absent && this.isKey[index]) span.kind = Kind.Null;
      const fit = encoder.write(input, span, out);
      if (fit !== Fit.Exact) {
        this.changedFields[changeCount] = index;
        this.changedFits[changeCount++] = fit;
      }
    }
    this.changeCount = changeCount;
  }

  /** Says whether there is a window to write a claim for. `arrivalMs` stands in for a time field that cannot be read. */
  writeClaim(input: JsonInput, claims: ByteWriter, arrivalMs: number): boolean {
    const { windowKey, time } = this;
    if (windowKey === undefined) return false;
    const isDelete = this.deleted.kind > Kind.Null;
    if (isDelete || windowKey.missingParts() > 0) {
      if (!isDelete) this.keyless++;
      claims.zeros(Claim.Bytes);
      return true;
    }
    windowKey.write(input, claims);
    const hasTime =
      time.kind > Kind.Null && (moment.read(input.of(time), time) || moment.readEpoch(input.of(time), time));
    claims.int64(hasTime ? moment.epochMs : arrivalMs);
    return true;
  }

  /**
   * In dedupe mode, writes what keeps apart the rows that the key columns would merge: nothing, while they hold the key
   * exactly. `rowStart` is where the row's id lies in `out`.
   */
  writeIdentity(input: JsonInput, out: ByteWriter, rowStart: number): void {
    const { identity } = this;
    if (identity === undefined) return;
    let isExact = true;
    for (let change = 0; change < this.changeCount; change++) isExact &&= !this.isKey[this.changedFields[change]];
    if (isExact) out.byte(0);
    else if (identity.missingParts() === this.keySize) out.copy(out.view, rowStart, rowStart + 1 + ID_LENGTH);
    else {
      fingerprintBytes.length = 0;
      identity.write(input, fingerprintBytes);
      out.string(fingerprintBytes.written().toString("hex"));
    }
  }
}
