// What a Parquet column's stored values stand for.
import { type FileMetaData, parquetSchema, type SchemaElement } from "hyparquet";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Decimal, writeInstant, writeValue } from "./parquet-values.ts";

const isDecimal = ({ converted_type, logical_type }: SchemaElement) =>
  converted_type === "DECIMAL" || logical_type?.type === "DECIMAL";

/** How many decimals of a second its values count, if they are timestamps. */
function tickDigitsOf({ type, converted_type, logical_type }: SchemaElement): number | undefined {
  const unit = logical_type?.type === "TIMESTAMP" ? logical_type.unit : converted_type?.split("TIMESTAMP_")[1];
  return type === "INT64" ? { MILLIS: 3, MICROS: 6, NANOS: 9 }[unit ?? ""] : undefined;
}

export const isFlat = ({ element, children }: Tree) => children.length === 0 && element.repetition_type !== "REPEATED";

/**
 * The library reads decimals and JSON through doubles, so those are read as they are stored. So are the text and the
 * times of flat columns, which need no object each.
 */
export function withoutRounding(metadata: FileMetaData): FileMetaData {
  const top = new Map(parquetSchema(metadata).children.map((tree) => [tree.element, tree]));
  const isText = (element: SchemaElement) =>
    top.has(element) && (element.converted_type === "UTF8" || element.logical_type?.type === "STRING");
  function isFlatTime(element: SchemaElement): boolean {
    const tree = top.get(element);
    return tree !== undefined && isFlat(tree) && tickDigitsOf(element) !== undefined;
  }
  const bare = (element: SchemaElement): SchemaElement => {
    if (isDecimal(element) || isText(element) || isFlatTime(element))
      return { ...element, converted_type: undefined, logical_type: undefined };
    return element.converted_type === "JSON" || element.logical_type?.type === "JSON"
      ? { ...element, converted_type: "UTF8", logical_type: undefined }
      : element;
  };
  return { ...metadata, schema: metadata.schema.map(bare) };
}

export type Tree = ReturnType<typeof parquetSchema>;
type Restore = (value: unknown) => unknown;

/** Makes exact numbers of the decimals in a column's values, wherever they lie. Nothing, if it has none. */
function decimalRestorer({ element, children }: Tree): Restore | undefined {
  const unlessNull =
    (restore: Restore): Restore =>
    (value) =>
      value === null || value === undefined
        ? null
        : Array.isArray(value) && element.repetition_type === "REPEATED"
          ? value.map(restore)
          : restore(value);
  if (isDecimal(element)) {
    const scale = element.logical_type?.type === "DECIMAL" ? element.logical_type.scale : (element.scale ?? 0);
    return unlessNull((value) => new Decimal(value as bigint, scale));
  }
  const isList = element.converted_type === "LIST";
  if (isList || element.converted_type === "MAP") {
    const item = decimalRestorer(children[0].children.at(-1) ?? children[0]);
    return (
      item &&
      unlessNull((value) =>
        isList
          ? (value as unknown[]).map(item)
          : Object.fromEntries(Object.entries(value as object).map(([key, member]) => [key, item(member)])),
      )
    );
  }
  const members = new Map(children.map((child) => [child.element.name, decimalRestorer(child)]));
  if (![...members.values()].some(Boolean)) return undefined;
  return unlessNull((value) =>
    Object.fromEntries(
      Object.entries(value as object).map(([key, member]) => [key, members.get(key)?.(member) ?? member]),
    ),
  );
}

export type ValueWriter = (value: unknown, out: ByteWriter) => void;

/** For the values other than null that the library gives under `withoutRounding`. */
export function valueWriterFor(column: Tree): ValueWriter {
  const restore = decimalRestorer(column);
  if (restore) return (value, out) => writeValue(restore(value), out);
  const digits = isFlat(column) ? tickDigitsOf(column.element) : undefined;
  if (digits === undefined) return writeValue;
  return (ticks, out) => writeInstant(ticks as number | bigint, digits, out);
}
