import { ConfigError } from "../../../spec/parse.ts";
import { identifier, literal, splitList, topLevel, unquote } from "../clickhouse/sql.ts";
import { formatLayout, type Layout, parseLayout } from "./layout.ts";

export interface ColumnDefinition {
  name: string;
  type: string;
  /** All that follows the type: default, comment, codec, TTL. */
  clauses: string;
}

/** A CREATE TABLE statement, taken apart. */
export interface TableDefinition {
  columns: ColumnDefinition[];
  /** Indexes, projections and constraints, as SQL. */
  extras: string[];
  /** Without Replicated or Shared. */
  engine: string;
  engineArguments: string[];
  replicated: boolean;
  orderBy: string[];
  primaryKey?: string;
  partitionBy?: string;
  sampleBy?: string;
  ttl?: string;
  settings: string[];
  comment?: string;
  /** Absent for a table that Weir has not written to. */
  layout?: Layout;
}

export const findColumn = (table: TableDefinition | undefined, name: string) =>
  table?.columns.find((column) => column.name === name);

/** ALIAS and EPHEMERAL columns hold nothing. */
export const isStored = ({ clauses }: ColumnDefinition) => !/^(ALIAS|EPHEMERAL)\b/.test(clauses);
export const isComputed = ({ clauses }: ColumnDefinition) => /^(ALIAS|MATERIALIZED)\b/.test(clauses);

export function sameColumns(a: ColumnDefinition[], b: ColumnDefinition[]): boolean {
  const listed = (columns: ColumnDefinition[]) =>
    columns
      .map(({ name, type }) => `${name} ${type}`)
      .sort()
      .join();
  return listed(a) === listed(b);
}

export const layoutClause = (layout: Layout) => `COMMENT ${literal(formatLayout(layout))}`;
export const formatColumn = ({ name, type, clauses }: ColumnDefinition) =>
  `${identifier(name)} ${type} ${clauses}`.trim();

export const formatKey = (items: string[]) =>
  items.length === 1 ? items[0] : `${items.length === 0 ? "tuple" : ""}(${items.join(", ")})`;

export function formatDefinition(table: TableDefinition): string {
  const clause = (keyword: string, text: string | undefined) => (text ? [`${keyword} ${text}`] : []);
  return [
    `(\n  ${[...table.columns.map(formatColumn), ...table.extras].join(",\n  ")}\n)`,
    `ENGINE = ${table.replicated ? "Replicated" : ""}${table.engine}(${table.engineArguments.join(", ")})`,
    ...clause("PARTITION BY", table.partitionBy),
    ...clause("PRIMARY KEY", table.primaryKey),
    `ORDER BY ${formatKey(table.orderBy)}`,
    ...clause("SAMPLE BY", table.sampleBy),
    ...clause("TTL", table.ttl),
    ...clause("SETTINGS", table.settings.join(", ")),
    ...clause("COMMENT", table.comment),
  ].join("\n");
}

function parseColumn(text: string): ColumnDefinition {
  const [, name, type] = /^(\S+) (\S+)/.exec(topLevel(text)) ?? [];
  if (!type) throw new ConfigError(`The table has a column that Weir cannot read: ${text}`);
  const typeEnd = name.length + 1 + type.length;
  return {
    name: unquote(text.slice(0, name.length)),
    type: text.slice(name.length + 1, typeEnd),
    clauses: text.slice(typeEnd).trim(),
  };
}

/** The COMMENT among a column's clauses, and the clauses before and after it. */
export function splitComment(clauses: string): { before: string; comment: string; after: string } {
  const match = /\bCOMMENT (_+)/.exec(topLevel(clauses));
  if (!match) {
    const at = /\b(CODEC\(|STATISTICS\(|TTL |SETTINGS )|$/.exec(topLevel(clauses))?.index;
    return { before: clauses.slice(0, at), comment: "", after: clauses.slice(at) };
  }
  const end = match.index + match[0].length;
  const comment = unquote(clauses.slice(end - match[1].length, end));
  return { before: clauses.slice(0, match.index), comment, after: clauses.slice(end) };
}

/** The items of a key such as `(a, b)`, `a` or `tuple()`. */
const keyItems = (key: string) =>
  splitList(/^(tuple)?\(_*\)$/.test(topLevel(key)) ? key.slice(key.indexOf("(") + 1, -1) : key);

/** Reads a CREATE statement as the server prints it in system.tables. */
export function parseDefinition(statement: string): TableDefinition {
  const outline = topLevel(statement);
  const listEnd = outline.indexOf(")");
  const elements = splitList(statement.slice(outline.indexOf("(") + 1, listEnd));
  const keywords = [
    ...outline.matchAll(/ (ENGINE =|PARTITION BY|PRIMARY KEY|ORDER BY|SAMPLE BY|TTL|SETTINGS|COMMENT) /g),
  ];
  const clauses = new Map(
    keywords.map((match, index) => [
      match[1],
      statement.slice(match.index + match[0].length, keywords[index + 1]?.index),
    ]),
  );
  const [, replication, engine = "", engineArguments = ""] =
    /^(Replicated|Shared)?(\w+)(?:\((.*)\))?$/s.exec(clauses.get("ENGINE =") ?? "") ?? [];
  const isExtra = (element: string) => /^(INDEX|PROJECTION|CONSTRAINT) /.test(element);
  const columns = elements.filter((element) => !isExtra(element)).map(parseColumn);
  return {
    columns,
    extras: elements.filter(isExtra),
    engine,
    // A replicated engine's first two arguments are its path in Keeper and the replica's name.
    engineArguments: splitList(engineArguments).filter((argument) => !(replication && argument.startsWith("'"))),
    replicated: replication !== undefined,
    orderBy: keyItems(clauses.get("ORDER BY") ?? clauses.get("PRIMARY KEY") ?? ""),
    // As written: the server takes `(id)` and `id` for different keys when it attaches parts.
    primaryKey: clauses.get("PRIMARY KEY") ?? clauses.get("ORDER BY"),
    partitionBy: clauses.get("PARTITION BY"),
    sampleBy: clauses.get("SAMPLE BY"),
    ttl: clauses.get("TTL"),
    settings: splitList(clauses.get("SETTINGS") ?? ""),
    comment: clauses.get("COMMENT"),
    layout: columns.map((column) => parseLayout(splitComment(column.clauses).comment)).find(Boolean),
  };
}
