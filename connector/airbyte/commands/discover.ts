import type { DestinationOperation, JsonSchema } from "../../../spec/airbyte.ts";
import { literal, unquote } from "../../engine/clickhouse/sql.ts";
import { type ColumnType, parseColumnType } from "../../engine/tables/column-type.ts";
import { isComputed, parseDefinition } from "../../engine/tables/definition.ts";
import { readConfig } from "../files.ts";
import { METADATA_COLUMNS } from "../metadata.ts";
import { cleanName, stagingName } from "../names.ts";
import { emit, warn } from "../output.ts";
import { withServer } from "../with-server.ts";

function valueSchema(type: ColumnType): JsonSchema {
  switch (type.kind) {
    case "bool":
      return { type: "boolean" };
    case "integer":
      return { type: "integer" };
    case "float":
    case "decimal":
      return { type: "number" };
    case "date":
      return { type: "string", format: "date" };
    case "timestamp":
      return { type: "string", format: "date-time", airbyte_type: "timestamp_with_timezone" };
    case "enum":
      return { type: "string", enum: [...type.members.keys(), ...(type.nullable ? [null] : [])] };
    case "json":
      return { type: "object" };
    case "array":
      return { type: "array", items: schemaOf(type.element) };
    case "map":
      return { type: "object", additionalProperties: schemaOf(type.value) };
    case "tuple":
      if (type.elements[0]?.name === "1")
        return { type: "array", items: type.elements.map((element) => schemaOf(element.type)) };
      return {
        type: "object",
        properties: Object.fromEntries(type.elements.map(({ name, type }) => [name, schemaOf(type)])),
      };
    case "other":
      return {};
    default:
      return { type: "string" };
  }
}

function schemaOf(type: ColumnType): JsonSchema {
  const schema = valueSchema(type);
  return type.nullable && schema.type ? { ...schema, type: ["null", schema.type] } : schema;
}

/** One operation for each table, in the mode that it is laid out for. */
function operationOf(name: string, statement: string): DestinationOperation {
  const { columns, layout, engine, orderBy } = parseDefinition(statement);
  const fields = columns.filter(
    (column) => !isComputed(column) && !METADATA_COLUMNS.some((own) => own.name === column.name),
  );
  const properties = Object.fromEntries(fields.map((column) => [column.name, schemaOf(parseColumnType(column.type))]));
  const key = layout?.key ?? (engine === "ReplacingMergeTree" ? orderBy.map(unquote) : []);
  const dedupes = key.length > 0 && key.every((column) => Object.hasOwn(properties, column));
  return {
    object_name: name,
    sync_mode: dedupes ? "append_dedup" : "append",
    json_schema: { type: "object", properties },
    matching_keys: dedupes ? key.map((column) => [column]) : undefined,
  };
}

export async function discover(configPath: string): Promise<void> {
  const config = await readConfig(configPath, warn);
  const database = cleanName(config.database);
  const tables = await withServer(config, { graceMs: 0, warn }, (server) =>
    server.retrying(() =>
      server.rows<{ name: string; engine: string; statement: string }>(
        `SELECT name, engine, create_table_query AS statement FROM system.tables
         WHERE database = ${literal(database)} AND NOT match(engine, 'View$|^Dictionary$')
           AND NOT startsWith(name, '.inner') AND NOT startsWith(name, '_weir_')
         ORDER BY name`,
      ),
    ),
  );
  const internal = new Set(
    tables.flatMap(({ name, engine }) => [
      stagingName({ database, name }).name,
      ...(engine === "Distributed" ? [`${name}_local`] : []),
    ]),
  );
  const operations = tables
    .filter(({ name }) => !internal.has(name))
    .map(({ name, statement }) => operationOf(name, statement));
  emit({ type: "DESTINATION_CATALOG", destination_catalog: { operations } });
}
