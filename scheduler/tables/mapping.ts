import { createHash } from "node:crypto";
import type { Reading, Rules } from "../../connector/engine/records/encoders/encoder.ts";

// The columns that the scheduler adds to its own tables, hidden from SELECT *.
export const ROW_ID = { name: "_weir_id", type: "String" };
export const DELETED_AT = { name: "_weir_deleted_at", type: "Nullable(DateTime64(3))" };

export const COLUMNS_MAX = 1000;

export type Change =
  | { kind: "add"; field: string; column: string; type: string }
  | { kind: "widen"; column: string; from: string; type: string }
  | { kind: "ignore"; field: string }
  /** The field's name differs from the column's only in case or punctuation. */
  | { kind: "alias"; field: string; column: string }
  /** The first message of a schema has come, which states the types of these fields. */
  | { kind: "writer"; id: string; fields: string[] }
  /** Made by the pipeline's file, or by someone else. */
  | { kind: "note"; text: string };

/** How a stream's fields meet its table, in one version of its schema. */
export interface Mapping {
  table: string;
  isOwn?: boolean;
  /** What the source last said of its fields and its key, if it says. */
  declared?: { fields: [string, string][]; key: string[] };
  /** The schemas that messages have come with, and the fields whose types they state. */
  writers?: { ids: string[]; fields: string[] };
  /** The stream is new and was not taken up, or the source no longer has it. */
  state?: "ignored" | "gone";
  columns: { name: string; type: string }[];
  ignored: string[];
  /** Field and column. */
  aliases: [string, string][];
}

/** A column, and the field that fills it. */
export interface Column {
  name: string;
  type: string;
  field: string;
  /** Whether its field's name is a key as it stands, and never a path. */
  isLiteral: boolean;
  hasDefault: boolean;
  /** Nobody chose its type, so it takes only what it holds exactly, and may be widened. */
  isDerived: boolean;
  reading: Reading;
  rules: Rules;
}

export function describeChange(change: Change): string {
  switch (change.kind) {
    case "add":
      return `add ${change.column} ${change.type}`;
    case "widen":
      return `change ${change.column} from ${change.from} to ${change.type}`;
    case "ignore":
      return `ignore the field ${change.field}`;
    case "alias":
      return `fill ${change.column} from the field ${change.field}`;
    case "writer":
      return `read the writer schema ${change.id}`;
    case "note":
      return change.text;
  }
}

const UNUSABLE_NAME =
  /^$|^_weir_|^_(row_exists|block_number|block_offset|part|part_offset|partition_id)$|\p{Cc}|^.{201}/su;

/** A field keeps its name, unless ClickHouse or Weir has another use for it. */
export function columnNameFor(field: string, taken: ReadonlySet<string>): string {
  const digest = () => createHash("sha256").update(JSON.stringify(field)).digest("hex").slice(0, 8);
  const stem =
    !UNUSABLE_NAME.test(field) && field.isWellFormed()
      ? field
      : /^\w{1,100}$/.test(field)
        ? `field${field}`
        : `field_${digest()}`;
  let name = stem;
  for (let number = 1; taken.has(name); number++) name = `${stem}_${number}`;
  return name;
}

/** A name with case and punctuation set aside. */
export const looseName = (name: string) =>
  name
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");
