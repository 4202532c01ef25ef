import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { checkFragment, identifier, label, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import { ValueEncoder } from "../../connector/engine/records/encoders/value-encoder.ts";
import { asNullable, asRequired, parseColumnType } from "../../connector/engine/tables/column-type.ts";
import { findColumn } from "../../connector/engine/tables/definition.ts";
import type { ColumnSpec, TableSpec } from "../../connector/engine/tables/design.ts";
import { resolveType } from "../../connector/engine/tables/resolve-type.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { Destination, Pipeline, SourceConfig, WindowConfig } from "../../spec/pipeline.ts";
import { META_FIELD } from "../sources/source.ts";
import { type FoundTable, hasDefault, openColumns } from "./found-table.ts";
import { hintedType, isInferable } from "./inference.ts";
import { ARRIVAL, type Change, type Column, DELETED_AT, ROW_ID } from "./mapping.ts";

const META_TYPES = new Map(
  Object.entries({
    topic: "LowCardinality(String)",
    partition: "Int32",
    offset: "Int64",
    timestamp: "DateTime64(3, 'UTC')",
    key: "Nullable(String)",
    headers: "Map(String, Nullable(String))",
  }).map(([name, type]) => [`${META_FIELD}.${name}`, type]),
);

/** A column that the pipeline's file names. Without a type, it gets one when its field first has a value. */
export interface NamedColumn {
  name: string;
  field: string;
  type: string | undefined;
  unit?: Column["rules"]["unit"];
  /** Whether the file lists it under `columns`, and so claims that it exists in a given table. */
  isListed: boolean;
}

async function namedColumns(
  server: ClickHouse,
  { destination, sources }: Pipeline,
  source: SourceConfig,
): Promise<NamedColumn[]> {
  // Sources that share a table have to agree on its types.
  const sharing = destination.table.includes("{stream}") ? [source] : sources;
  const hints = new Map<string, string>();
  for (const [field, hint] of sharing.flatMap(({ fields }) => Object.entries(fields))) {
    hints.set(
      field,
      asNullable(await resolveType(server, hintedType(hint, destination.enable_json), `fields.${field}`)),
    );
  }
  const named: NamedColumn[] = [];
  for (const { name, from: field = name, type, unit } of destination.columns) {
    if (field.startsWith(`${META_FIELD}.`) && !META_TYPES.has(field) && !field.startsWith(`${META_FIELD}.headers.`))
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
      unit: field === `${META_FIELD}.timestamp` ? "ms" : unit,
      isListed: true,
    });
  }
  const hinted = [...hints.keys()].filter((field) => !named.some((column) => column.field === field));
  for (const name of [...hinted, ...(destination.primary_key ?? []), ...[destination.cursor ?? []].flat()]) {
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

/** What a pipeline's file says of one stream's table. */
export class StreamPlan {
  readonly table: TableName;
  readonly destination: Destination;
  readonly window: WindowConfig | undefined;
  readonly key: string[];

  private constructor(
    readonly stream: string,
    private readonly pipeline: Pipeline,
    source: SourceConfig,
    readonly named: NamedColumn[],
  ) {
    this.destination = pipeline.destination;
    this.table = tableOf(pipeline, stream);
    this.window = source.dedup;
    this.key = this.destination.primary_key ?? [];
  }

  static async resolve(server: ClickHouse, pipeline: Pipeline, source: SourceConfig): Promise<StreamPlan> {
    return new StreamPlan(source.name, pipeline, source, await namedColumns(server, pipeline, source));
  }

  policyFor(found: FoundTable | undefined) {
    const { new_field, type_change } = this.pipeline.on_schema_change;
    if (!found) return { newField: "add", typeChange: "dead_letter" } as const;
    return {
      newField: new_field ?? (found.isOwn ? "add" : "ignore"),
      typeChange: found.isOwn ? type_change : "dead_letter",
    } as const;
  }

  /** The columns of `found` that Weir can write, each with its field. */
  columnsOf(found: FoundTable | undefined): Column[] {
    const renamed = new Map(found?.definition.layout?.renamed.map(([field, column]) => [column, field]));
    return openColumns(found)
      .filter(({ type }) => isWritable(type))
      .map((column) => {
        const { name, type } = column;
        const named = this.named.find((candidate) => candidate.name === name);
        const isInferred = Boolean(found?.isOwn) && !named?.type && isInferable(type);
        const field = named?.field ?? (found?.isOwn ? renamed.get(name) : undefined) ?? name;
        return { name, type, field, hasDefault: hasDefault(column), rules: { isInferred, unit: named?.unit } };
      });
  }

  /** The named columns that Weir is to add once it knows their types. */
  awaitedIn(found: FoundTable | undefined): NamedColumn[] {
    return found && !found.isOwn ? [] : this.named.filter(({ name }) => !findColumn(found?.definition, name));
  }

  /** A given table is taken as it is, so the file has to agree with it. */
  checkGiven(found: FoundTable): void {
    const writable = this.columnsOf(found).map(({ name }) => name);
    const needed = [...this.named.filter(({ isListed }) => isListed).map(({ name }) => name), ...this.key];
    const missing = needed.find((name) => !writable.includes(name));
    if (missing)
      throw new ConfigError(
        `${label(this.table)} has no column ${missing} that Weir can write. It has: ${writable.join(", ")}.`,
      );
    if (this.key.length > 0 && !/Replacing|Distributed/.test(found.engine)) {
      throw new ConfigError(
        `Dedupe mode needs a ReplacingMergeTree, but ${label(this.table)} is a ${found.engine} that Weir did not make. Use append mode, or name a new table.`,
      );
    }
  }

  /** Weir's own table, with `changes` made. */
  specOf(found: FoundTable | undefined, changes: readonly Change[]): TableSpec {
    const { cursor, order_by, partition_by, ttl, cdc_deletes = "hard" } = this.destination;
    const types = new Map(openColumns(found).map(({ name, type }) => [name, type]));
    const renamed = new Map(found?.definition.layout?.renamed);
    for (const change of changes) {
      if (change.kind === "add" || change.kind === "widen") types.set(change.column, change.type);
      if (
        change.kind === "add" &&
        change.column !== change.field &&
        !this.named.some(({ name }) => name === change.column)
      )
        renamed.set(change.field, change.column);
    }
    for (const { name, type } of this.named) if (type) types.set(name, type);
    const unknown = [...this.key, ...[cursor ?? []].flat()].find((name) => !types.has(name));
    if (unknown)
      throw new ConfigError(
        `The primary_key or cursor names "${unknown}", which the records do not have. Mend the name, or give its type under \`fields\`.`,
      );
    const formerKey = found?.definition.layout?.key ?? [];
    const typeOf = (name: string, type: string) => {
      if (this.key.includes(name)) return parseColumnType(type).kind === "json" ? "String" : asRequired(type);
      return formerKey.includes(name) && !this.named.some((column) => column.name === name && column.type)
        ? asNullable(type)
        : type;
    };
    const isDedupe = this.key.length > 0;
    const isHard = cdc_deletes === "hard";
    const columns: ColumnSpec[] = [
      { ...ROW_ID, hidden: true },
      ...[...types].map(([name, type]) => ({ name, type: typeOf(name, type) })),
      ...(isDedupe && !cursor ? [{ ...ARRIVAL, hidden: true }] : []),
      ...(isDedupe ? [{ ...DELETED_AT, hidden: isHard }] : []),
    ];
    return {
      table: this.table,
      rowId: ROW_ID.name,
      columns: columns.map((column) => ({ ...column, chosen: true })),
      defaultOrder: [ROW_ID.name],
      layout: {
        key: this.key,
        version: isDedupe ? [cursor ?? ARRIVAL.name] : [],
        deletes: isDedupe ? { column: DELETED_AT.name, hard: isHard } : undefined,
        orderBy: order_by?.map((item) => (types.has(item) ? identifier(item) : checkFragment(item, "order_by"))),
        partitionBy: partition_by && checkFragment(partition_by, "partition_by"),
        ttl: ttl && checkFragment(ttl, "ttl"),
        windowed: false,
        renamed: [...renamed].sort(),
      },
    };
  }
}

export const tableOf = ({ destination }: Pipeline, stream: string): TableName => ({
  database: destination.database,
  name: destination.table.replaceAll("{stream}", () => stream),
});

export function isWritable(type: string): boolean {
  try {
    return Boolean(new ValueEncoder(parseColumnType(type)));
  } catch (error) {
    if (error instanceof ConfigError) return false;
    throw error;
  }
}
