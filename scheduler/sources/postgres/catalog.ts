import pg from "pg";
import { asNullable } from "../../../connector/engine/tables/column-type.ts";
import type { DeclaredField } from "../stream.ts";
import { Spelled } from "./copy-rows.ts";

export interface PostgresColumn extends DeclaredField {
  selection: string;
  spelled: Spelled;
}

export interface PostgresTable {
  schema: string;
  name: string;
  /** A view or a foreign table does not say which transaction wrote a row. */
  kind: "table" | "partitioned" | "view";
  isPartition: boolean;
  /** Whether row security applies to this user. */
  mayHideRows: boolean;
  key: string[];
  columns: PostgresColumn[];
}

interface PostgresType {
  oid: number;
  name: string;
  base: number;
  modifier: number;
  element: number;
  isComposite: boolean;
}

const TIMESTAMP = "DateTime64(6, 'UTC')";
const OPEN_NUMERIC = "Decimal(38, 9)";
const TYPES = new Map(
  Object.entries({
    ...{
      bool: "Bool",
      int2: "Int16",
      int4: "Int32",
      int8: "Int64",
      oid: "UInt32",
      float4: "Float32",
      float8: "Float64",
    },
    ...{ uuid: "UUID", date: "Date32", timestamp: TIMESTAMP, timestamptz: TIMESTAMP, money: OPEN_NUMERIC },
  }),
);
const PRECISION_MAX = 76;

function numericType(modifier: number): string {
  const precision = (modifier - 4) >> 16;
  // The scale has 11 bits and a sign.
  const scale = (((modifier - 4) & 0x7ff) ^ 1024) - 1024;
  const digits = Math.max(precision - Math.min(scale, 0), scale);
  return modifier < 0 || digits > PRECISION_MAX ? OPEN_NUMERIC : `Decimal(${digits}, ${Math.max(scale, 0)})`;
}

function spelledAs(type: string): Spelled {
  if (type === TIMESTAMP) return Spelled.Timestamp;
  return type === "Bool" ? Spelled.Bool : /Int|Float|Decimal/.test(type) ? Spelled.Number : Spelled.Text;
}

/** The column's type in ClickHouse, and what to cast it to so that its text is exact. */
function mapType(
  types: Map<number, PostgresType>,
  oid: number,
  modifier: number,
  dimensions: number,
): { type: string; cast: string; spelled: Spelled } {
  const { name, base, element, isComposite, modifier: baseModifier } = types.get(oid) as PostgresType;
  if (base) return mapType(types, base, baseModifier, dimensions);
  if (element) {
    const { type, cast } = mapType(types, element, modifier, 0);
    const depth = Math.max(1, dimensions);
    // An array's elements are never widened.
    const roomy = type === OPEN_NUMERIC && modifier < 0 ? "Decimal(76, 38)" : type;
    return {
      type: `${"Array(".repeat(depth)}${asNullable(roomy)}${")".repeat(depth)}`,
      cast: cast && `${cast}[]`,
      spelled: Spelled.Json,
    };
  }
  const type = name === "numeric" ? numericType(modifier) : (TYPES.get(name) ?? "String");
  // As text, a JSON null in an array stays apart from SQL's, and a JSON string keeps its quotes.
  const cast = name === "money" ? "::numeric" : name === "json" || name === "jsonb" ? "::text" : "";
  return { type, cast, spelled: isComposite ? Spelled.Json : spelledAs(type) };
}

const TABLES = `
  select n.nspname as schema, c.relname as name, c.relispartition as "isPartition",
    case when c.relkind in ('v', 'f') then 'view' when c.relhassubclass or c.relkind = 'p' then 'partitioned' else 'table' end as kind,
    c.relkind in ('r', 'p') as "isTable", row_security_active(c.oid) as "mayHideRows",
    array(
      select a.attname::text from pg_index i, unnest(i.indkey[0:i.indnkeyatts - 1]) with ordinality as k(number, place), pg_attribute a
      where i.indrelid = c.oid and i.indisprimary and a.attrelid = c.oid and a.attnum = k.number order by k.place) as key,
    (select coalesce(json_agg(json_build_array(attname, atttypid::bigint, atttypmod, attndims) order by attnum), '[]')
      from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped) as attributes
  from pg_class c join pg_namespace n on n.oid = c.relnamespace
  where n.nspname = any($1) and c.relkind in ('r', 'p', 'v', 'm', 'f')
  order by 1, 2`;

const ALL_TYPES = `select oid, typname as name, typbasetype as base, typtypmod as modifier, case when typcategory = 'A' then typelem else 0 end as element,
  typtype = 'c' as "isComposite" from pg_type`;

/** The relations of some schemas. */
export async function readCatalog(
  client: pg.Client,
  schemas: string[],
): Promise<(PostgresTable & { isTable: boolean })[]> {
  const { rows } = await client.query(TABLES, [schemas]);
  const types = new Map((await client.query<PostgresType>(ALL_TYPES)).rows.map((type) => [type.oid, type]));
  return rows.map(({ attributes, ...table }) => ({
    ...table,
    columns: (attributes as [string, number, number, number][]).map(([name, oid, modifier, dimensions]) => {
      const { type, cast, spelled } = mapType(types, oid, modifier, dimensions);
      const value = `source.${pg.escapeIdentifier(name)}${cast}`;
      return { name, type, spelled, selection: spelled === Spelled.Json ? `to_json(${value})` : value };
    }),
  }));
}

export const sqlName = ({ schema, name }: PostgresTable) =>
  `${pg.escapeIdentifier(schema)}.${pg.escapeIdentifier(name)}`;
