import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import {
  checkFragment,
  identifier,
  label,
  mentions,
  type TableName,
  unquote,
} from "../../connector/engine/clickhouse/sql.ts";
import { ValueEncoder } from "../../connector/engine/records/encoders/value-encoder.ts";
import { asNullable, asRequired, parseColumnType } from "../../connector/engine/tables/column-type.ts";
import { findColumn } from "../../connector/engine/tables/definition.ts";
import type { ColumnSpec, TableSpec } from "../../connector/engine/tables/design.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { Destination, Pipeline, WindowConfig } from "../../spec/pipeline.ts";
import { type Stream, sourceOf } from "../sources/stream.ts";
import type { Stages } from "../stages/staged-reader.ts";
import { type FoundTable, hasDefault, openColumns } from "./found-table.ts";
import { isInferable } from "./inference.ts";
import { type Change, type Column, DELETED_AT, type Mapping, ROW_ID } from "./mapping.ts";
import { type NamedColumn, namedColumns } from "./named-columns.ts";

/** The columns of a table that Airbyte made, which an Airbyte source goes on filling. */
const AIRBYTE_COLUMN = /^_airbyte_(raw_id|extracted_at|meta)$/;

export const tableOf = ({ destination }: Pipeline, stream: Stream): TableName => ({
  database: destination.database,
  name: stream.table,
});

export const stagesOf = (pipeline: Pipeline, stream: Stream): Stages => ({
  filter: sourceOf(pipeline, stream).filter,
  transform: pipeline.transform,
  deletedField: stream.deletedField,
});

/** What a pipeline's file and a source say of one stream's table. */
export class StreamPlan {
  /** The table that people read. */
  readonly live: TableName;
  /** The table that rows go to: the same, unless an overwrite is gathered in another. */
  readonly table: TableName;
  readonly destination: Destination;
  readonly window: WindowConfig | undefined;
  readonly stages: Stages;
  readonly key: string[];

  private constructor(
    readonly stream: Stream,
    private readonly pipeline: Pipeline,
    readonly named: NamedColumn[],
    staging: TableName | undefined,
  ) {
    this.destination = pipeline.destination;
    this.live = tableOf(pipeline, stream);
    this.table = staging ?? this.live;
    this.window = sourceOf(pipeline, stream).dedup;
    this.stages = stagesOf(pipeline, stream);
    this.key = stream.key;
  }

  static async resolve(
    server: ClickHouse,
    pipeline: Pipeline,
    stream: Stream,
    staging?: TableName,
  ): Promise<StreamPlan> {
    return new StreamPlan(
      stream,
      pipeline,
      await namedColumns(server, stream, pipeline.destination.enable_json),
      staging,
    );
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
  columnsOf(found: FoundTable | undefined, mapping?: Mapping): Column[] {
    const stated = new Set(mapping?.writers?.fields);
    const isOwn = Boolean(found?.isOwn);
    const renamed = new Map(isOwn ? found?.definition.layout?.renamed.map(([field, column]) => [column, field]) : []);
    const declared = new Map(this.stream.declared?.map((field) => [field.name, field]));
    return openColumns(found)
      .filter(({ type }) => isWritable(type))
      .map((column) => {
        const { name, type } = column;
        const named = this.named.find((candidate) => candidate.name === name);
        const isAirbytes = !isOwn && !declared.has(name) && this.stream.declared;
        const field =
          named?.field ?? renamed.get(name) ?? (isAirbytes ? name.replace(AIRBYTE_COLUMN, "_airbyte.$1") : name);
        const isStated = declared.has(field) || stated.has(field);
        const isDerived = isOwn && !named?.type && (isStated || isInferable(type));
        return {
          ...{ name, type, field, isDerived, isLiteral: isOwn && !named, hasDefault: hasDefault(column) },
          reading: declared.get(field)?.reading ?? "text",
          rules: { isInferred: isDerived && !isStated, unit: named?.unit },
        };
      });
  }

  /** The named columns that Weir is to add once it knows their types. */
  awaitedIn(found: FoundTable | undefined): NamedColumn[] {
    return found && !found.isOwn ? [] : this.named.filter(({ name }) => !findColumn(found?.definition, name));
  }

  /** A given table is taken as it is, so the file has to agree with it. */
  checkGiven(found: FoundTable): void {
    const table = label(this.live);
    const writable = this.columnsOf(found).map(({ name }) => name);
    const missing = [...this.named.filter(({ isListed }) => isListed).map(({ name }) => name), ...this.key].find(
      (name) => !writable.includes(name),
    );
    if (missing)
      throw new ConfigError(`${table} has no column ${missing} that Weir can write. It has: ${writable.join(", ")}.`);
    const { engine, definition } = found.storage;
    if (this.key.length === 0 || engine === "Distributed") return;
    if (!engine.includes("Replacing"))
      throw new ConfigError(
        `Dedupe mode needs a ReplacingMergeTree, but ${table} is a ${engine} that Weir did not make. Use append mode, or name a new table.`,
      );
    const unsorted = this.key.find((name) => !mentions(definition.orderBy.join(" "), name));
    if (unsorted)
      throw new ConfigError(
        `${table} is not sorted by ${unsorted}, so it would merge rows with different primary keys. Name a new table, or give its own key.`,
      );
    const { cursor, deletedField, declared } = this.stream;
    if (deletedField && !declared && !this.columnsOf(found).some(({ field }) => field === deletedField))
      throw new ConfigError(
        `${table} has no column for ${deletedField}, so deletes would be stored as rows. Add one, or name a new table.`,
      );
    const version = definition.layout?.version ?? definition.engineArguments.map(unquote);
    const order = declared ? cursor : this.stream.version[0];
    if (order && this.stream.version.includes(order) && !version.includes(order))
      throw new ConfigError(
        `${table} does not choose between versions by ${order}. Name a new table, or ${cursor ? "remove the" : "give its own"} cursor.`,
      );
  }

  /** Weir's own table, with `changes` made. */
  specOf(found: FoundTable | undefined, changes: readonly Change[]): TableSpec {
    const { version, order_by, partition_by, ttl, hasTombstones, deletedField } = this.stream;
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
    const unknown = [...this.key, ...version].find((name) => !types.has(name));
    if (unknown)
      throw new ConfigError(
        `The primary_key or cursor of ${this.stream.id} names "${unknown}", which the records do not have. Mend the name, or give its type under \`fields\`.`,
      );
    const formerKey = found?.definition.layout?.key ?? [];
    const typeOf = (name: string, type: string) => {
      if (this.key.includes(name)) return parseColumnType(type).kind === "json" ? "String" : asRequired(type);
      return formerKey.includes(name) && !this.named.some((column) => column.name === name && column.type)
        ? asNullable(type)
        : type;
    };
    const isDedupe = this.key.length > 0;
    const hard = (this.destination.cdc_deletes ?? (hasTombstones ? "hard" : "soft")) === "hard";
    // Rows that were deleted stay so, even if the source stops sending the field.
    const deleteColumn = hasTombstones
      ? DELETED_AT.name
      : deletedField && types.has(deletedField)
        ? deletedField
        : found?.definition.layout?.deletes?.column;
    const columns: ColumnSpec[] = [
      { ...ROW_ID, hidden: true },
      ...[...types].map(([name, type]) => ({ name, type: typeOf(name, type) })),
      ...(isDedupe && hasTombstones ? [{ ...DELETED_AT, hidden: hard }] : []),
    ];
    return {
      table: this.table,
      rowId: ROW_ID.name,
      columns: columns.map((column) => ({ ...column, chosen: true })),
      defaultOrder: [ROW_ID.name],
      layout: {
        key: this.key,
        version,
        deletes: isDedupe && deleteColumn ? { column: deleteColumn, hard } : undefined,
        orderBy: order_by?.map((item) => (types.has(item) ? identifier(item) : checkFragment(item, "order_by"))),
        partitionBy: partition_by && checkFragment(partition_by, "partition_by"),
        ttl: ttl && checkFragment(ttl, "ttl"),
        windowed: false,
        renamed: [...renamed].sort(),
      },
    };
  }
}

export function isWritable(type: string): boolean {
  try {
    return Boolean(new ValueEncoder(parseColumnType(type)));
  } catch (error) {
    if (error instanceof ConfigError) return false;
    throw error;
  }
}
