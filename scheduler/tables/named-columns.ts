import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import type { EpochUnit } from "../../connector/engine/records/encoders/encoder.ts";
import { asNullable } from "../../connector/engine/tables/column-type.ts";
import { resolveType } from "../../connector/engine/tables/resolve-type.ts";
import { ConfigError } from "../../spec/parse.ts";
import { isWithin } from "../../spec/stages.ts";
import { isMetaField } from "../sources/source.ts";
import type { Stream } from "../sources/stream.ts";
import { hintedType } from "./inference.ts";

const MILLISECONDS = "DateTime64(3, 'UTC')";
const META_TYPES = new Map(
  Object.entries({
    "_kafka.topic": "LowCardinality(String)",
    "_kafka.partition": "Int32",
    "_kafka.offset": "Int64",
    "_kafka.timestamp": MILLISECONDS,
    "_kafka.key": "Nullable(String)",
    "_kafka.headers": "Map(String, Nullable(String))",
    "_file.path": "LowCardinality(String)",
    "_file.line": "Int64",
    "_airbyte.extracted_at": MILLISECONDS,
    "_push.received_at": MILLISECONDS,
    "_push.hash": "String",
  }),
);

/** A column that the pipeline's file or a source's key names. Without a type, it gets one when its field first has a value. */
export interface NamedColumn {
  name: string;
  field: string;
  type: string | undefined;
  unit?: EpochUnit;
  /** Whether the file lists it under `columns`, and so claims that it exists in a given table. */
  isListed: boolean;
}

export async function namedColumns(server: ClickHouse, stream: Stream, enableJson: boolean): Promise<NamedColumn[]> {
  // What is said for many streams holds for those that have the field.
  const isPossible = (field: string) =>
    !stream.declared?.length ||
    isMetaField(field) ||
    stream.undeclared?.includes(field) ||
    stream.declared.some(({ name }) => isWithin(field, name));
  const hints = new Map<string, string>();
  for (const [field, hint] of Object.entries(stream.fields)) {
    if (isPossible(field))
      hints.set(field, asNullable(await resolveType(server, hintedType(hint, enableJson), `fields.${field}`)));
  }
  const named: NamedColumn[] = [];
  for (const { name, from: field = name, type, unit } of stream.columns) {
    if (!isPossible(field)) continue;
    if (isMetaField(field) && !META_TYPES.has(field) && !field.startsWith("_kafka.headers."))
      throw new ConfigError(`columns.${name}.from: ${field} is not one of ${[...META_TYPES.keys()].join(", ")}.`);
    const given = type && (await resolveType(server, type, `columns.${name}.type`));
    const implied =
      hints.get(field) ??
      META_TYPES.get(field) ??
      (unit && asNullable(hintedType(unit === "d" ? "date" : "timestamp", false)));
    named.push({
      name,
      field,
      type: given || implied,
      unit: META_TYPES.get(field) === MILLISECONDS ? "ms" : unit,
      isListed: true,
    });
  }
  const hinted = [...hints.keys()].filter((field) => !named.some((column) => column.field === field));
  for (const name of [...hinted, ...stream.key, ...stream.version]) {
    if (!named.some((column) => column.name === name))
      named.push({ name, field: name, type: hints.get(name) ?? META_TYPES.get(name), isListed: false });
  }
  const reserved = named.find(({ name }) => name.startsWith("_weir_"));
  if (reserved)
    throw new ConfigError(
      `The column name ${reserved.name} is kept for Weir. Give the field another under \`columns\`.`,
    );
  return named;
}
