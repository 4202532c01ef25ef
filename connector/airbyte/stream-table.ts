import { isDeepStrictEqual } from "node:util";
import type { DestinationConfig } from "../../spec/destination-config.ts";
import { ConfigError } from "../../spec/parse.ts";
import { checkFragment, identifier, label } from "../engine/clickhouse/sql.ts";
import type { FieldColumn, Path, RowShape } from "../engine/records/row-encoder.ts";
import { asNullable, asRequired, parseColumnType } from "../engine/tables/column-type.ts";
import { findColumn, type TableDefinition } from "../engine/tables/definition.ts";
import type { ColumnSpec, TableSpec } from "../engine/tables/design.ts";
import { HELPER_COLUMNS } from "../engine/tables/layout.ts";
import { columnTypeFor, propertiesOf } from "./field-types.ts";
import { DELETED_AT, EXTRACTED_AT, LOG_POSITIONS, METADATA_COLUMNS, RAW_ID } from "./metadata.ts";
import { cleanName, columnNames } from "./names.ts";
import type { Stream } from "./streams.ts";

type Column = ColumnSpec & FieldColumn;

const RESERVED = [...METADATA_COLUMNS.map(({ name }) => name), ...HELPER_COLUMNS];
const firstFilled = <Item>(...lists: (Item[] | null | undefined)[]) => lists.find((list) => list?.length) ?? [];

/** The columns that fields of `existing` already have. */
function settledNames(existing: TableDefinition | undefined): Map<string, string> {
  if (!existing?.layout) return new Map();
  const renamed = new Map(existing.layout.renamed);
  const claimed = new Set([...renamed.values(), ...RESERVED]);
  const plain = existing.columns.filter(({ name }) => !claimed.has(name)).map(({ name }) => [name, name] as const);
  return new Map([...plain, ...renamed]);
}

/** A stream's columns, and the ways in which settings name them. */
class StreamColumns {
  readonly all: Column[];
  private readonly schemas: Map<string, unknown>;

  constructor(
    private readonly stream: Stream,
    enableJson: boolean,
    existing: TableDefinition | undefined,
  ) {
    this.schemas = propertiesOf(stream.catalog.stream.json_schema);
    const fields = [...new Set([...stream.catalog.fieldOrder, ...this.schemas.keys()])].filter((field) =>
      this.schemas.has(field),
    );
    this.all = [...columnNames(fields, RESERVED, settledNames(existing))].map(([field, name]) => {
      const { type, reading } = columnTypeFor(this.schemas.get(field), enableJson);
      return { name, path: [field], type: asNullable(type), reading };
    });
    for (const { name, type } of stream.options.columns ?? []) {
      Object.assign(this.named(name) ?? this.refuse("columns", name), { type, chosen: true });
    }
  }

  refuse(setting: string, name: string): never {
    const similar = this.all.find(({ path }) => path[0].toLowerCase() === name.trim().toLowerCase());
    const hint = similar ? ` Did you mean "${similar.path[0]}"?` : "";
    throw new ConfigError(
      `Stream ${this.stream.label}: ${setting} names "${name}", which is not a field in its schema.${hint}`,
    );
  }

  ofField(field: string): Column | undefined {
    return this.all.find(({ path }) => path.length === 1 && path[0] === field);
  }

  /** By field name, or else by column name. */
  named(name: string): Column | undefined {
    return this.ofField(name) ?? this.all.find((column) => column.name === name);
  }

  /** A dotted name is tried as a field first, then as a path. */
  pathOf(name: string, setting: string): Path {
    const column = this.named(name);
    if (column) return column.path;
    const path = name.split(".");
    if (this.schemas.size > 0 && !this.schemas.has(path[0])) this.refuse(setting, name);
    return path;
  }

  /** The column of a key or cursor. A nested one gets a hidden column of its own. */
  at(path: Path, setting: string): Column {
    const parent = this.ofField(path[0]) ?? this.refuse(setting, path[0]);
    if (path.length === 1) return parent;
    const found = this.all.find((column) => isDeepStrictEqual(column.path, path));
    if (found) return found;
    const schema = path.slice(1).reduce((outer, field) => propertiesOf(outer).get(field), this.schemas.get(path[0]));
    const { type, reading } = columnTypeFor(schema, false);
    let name = cleanName(`_weir_at_${path.join("_")}`);
    while (this.named(name)) name += "_";
    const column = {
      name,
      path,
      type: asNullable(type),
      reading,
      within: { column: parent.name, path: path.slice(1) },
    };
    this.all.push(column);
    return column;
  }
}

function keyColumns({ catalog, label }: Stream, columns: StreamColumns): Column[] {
  if (catalog.destination_sync_mode !== "append_dedup") return [];
  const paths = firstFilled(catalog.primary_key, catalog.stream.source_defined_primary_key);
  if (paths.length === 0)
    throw new ConfigError(`Stream ${label} is set to dedupe but has no primary_key. Choose one, or append.`);
  const key = [...new Set(paths.map((path) => columns.at(path, "primary_key")))];
  for (const column of key) {
    // A JSON column cannot be sorted by.
    column.type = parseColumnType(column.type).kind === "json" ? "String" : asRequired(column.type);
  }
  return key;
}

function versionColumns({ catalog }: Stream, columns: StreamColumns): string[] {
  const position = LOG_POSITIONS.find((fields) => fields.every((field) => columns.ofField(field)));
  const cursor = firstFilled(catalog.cursor_field, catalog.stream.default_cursor_field);
  const paths = position?.map((field) => [field]) ?? (cursor.length > 0 ? [cursor] : []);
  return paths.length > 0 ? paths.map((path) => columns.at(path, "cursor_field").name) : [EXTRACTED_AT.name];
}

function windowOf({ options, label }: Stream, columns: StreamColumns, key: Column[]): RowShape["window"] {
  if (!options.dedup) return undefined;
  const paths = options.dedup.key.map((name) => columns.pathOf(name, "dedup.key"));
  if (paths.every((path) => key.some((column) => isDeepStrictEqual(column.path, path)))) {
    throw new ConfigError(
      `Stream ${label}: dedup.key is within the primary key, so the window would drop real updates. Add a field that differs between updates, such as the cursor, or remove dedup.`,
    );
  }
  const { time_field } = options.dedup;
  return {
    key: paths,
    timePath: time_field === undefined ? undefined : columns.pathOf(time_field, "dedup.time_field"),
  };
}

/** The table that a stream needs, and how its records fill it. */
export function streamTable(stream: Stream, config: DestinationConfig, existing: TableDefinition | undefined) {
  const missing = existing && METADATA_COLUMNS.find(({ name }) => !findColumn(existing, name));
  if (missing) {
    throw new ConfigError(
      `${label(stream.table)} exists but has no column ${missing.name}, so it is not Airbyte's. Drop or rename it, or give the stream a prefix.`,
    );
  }
  const columns = new StreamColumns(stream, config.enable_json, existing);
  const key = keyColumns(stream, columns);
  const isDedupe = key.length > 0;
  const version = isDedupe ? versionColumns(stream, columns) : [];
  const window = windowOf(stream, columns, key);
  const deletedAt = columns.ofField(DELETED_AT);
  // Null is what marks a row as live.
  if (deletedAt) deletedAt.type = asNullable(deletedAt.type);
  // Rows that were deleted stay so, even if the source stops sending the field.
  const deleteColumn = deletedAt?.name ?? existing?.layout?.deletes?.column;

  const { order_by, partition_by, ttl } = stream.options;
  const sortItem = (item: string) => {
    const column = columns.named(item) ?? findColumn(existing, item);
    return column ? identifier(column.name) : checkFragment(item, `Stream ${stream.label}: order_by`);
  };
  const renamed = new Map(
    existing?.layout?.renamed.filter(([, name]) => !columns.all.some((column) => column.name === name)),
  );
  for (const { name, path, within } of columns.all) if (!within && name !== path[0]) renamed.set(path[0], name);
  const spec: TableSpec = {
    table: stream.table,
    rowId: RAW_ID.name,
    columns: [...METADATA_COLUMNS.map((column) => ({ ...column, chosen: true })), ...columns.all],
    defaultOrder: [identifier(EXTRACTED_AT.name)],
    layout: {
      key: key.map(({ name }) => name),
      version,
      deletes: isDedupe && deleteColumn ? { column: deleteColumn, hard: config.cdc_deletes === "hard" } : undefined,
      orderBy: order_by?.map(sortItem),
      partitionBy: partition_by?.trim(),
      ttl: ttl?.trim(),
      windowed: window !== undefined,
      renamed: [...renamed].sort(),
    },
  };
  const shape: RowShape = { fields: columns.all, key: spec.layout.key, window, deletedPath: deletedAt?.path };
  return { spec, shape };
}
