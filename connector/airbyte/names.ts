import { createHash } from "node:crypto";
import { ConfigError } from "../../spec/parse.ts";
import type { TableName } from "../engine/clickhouse/sql.ts";

// These rules are those of Airbyte's own destination, so that both give a stream the same table and columns.

/** The server makes one file name of a database's and a table's, and we add suffixes. */
const NAMES_LENGTH_MAX = 200;

const digest = (algorithm: string, text: string) => createHash(algorithm).update(text).digest("hex");

export function cleanName(name: string): string {
  const cleaned = name
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[ \t\n\v\f\r]+/g, "_")
    .replace(/[^A-Za-z0-9_]/gu, "_");
  return cleaned === "" ? `default_name_${digest("sha1", name).slice(0, 8)}` : cleaned.replace(/^\d/, "_$&");
}

/** One table for each stream, in order. A later stream whose name is taken gets a suffix. */
export function tableNames(streams: { name: string; database: string }[]): TableName[] {
  const taken = new Set<string>();
  return streams.map((stream) => {
    const database = cleanName(stream.database);
    let name = cleanName(stream.name);
    if (taken.has(`${database}.${name}`))
      name += `_${digest("sha1", `${database}&airbyte&${stream.name}`).slice(0, 3)}`;
    if (taken.has(`${database}.${name}`))
      throw new ConfigError(`Two streams would share the table ${database}.${name}. Rename one.`);
    if (database.length + name.length > NAMES_LENGTH_MAX) {
      throw new ConfigError(
        `The names of the table ${database}.${name} are too long for ClickHouse: together they may have ${NAMES_LENGTH_MAX} characters.`,
      );
    }
    taken.add(`${database}.${name}`);
    return { database, name };
  });
}

/** Where a refresh gathers its rows. Sharing Airbyte's name for it lets us resume one that Airbyte began. */
export function stagingName({ database, name }: TableName): TableName {
  const short = (text: string) => (text.length <= 16 ? text : text.slice(0, 8) + text.slice(-8));
  const runs = `${database}${name}_airbyte_tmp`.match(/_+/g) ?? [];
  const underscores = "_".repeat(Math.max(...runs.map((run) => run.length)) + 1);
  const key = `${database}_raw${underscores}stream_${name}_airbyte_tmp`;
  return { database, name: short(database) + short(name) + digest("sha256", key).slice(0, 32) };
}

/**
 * A column for each field. Names clash whatever their case, and the later field gets a number. A field in `settled`
 * keeps the column that it has, so that a change of schema never moves one field's values into another's column.
 */
export function columnNames(
  fields: string[],
  reserved: string[],
  settled: ReadonlyMap<string, string>,
): Map<string, string> {
  const taken = new Set(
    [...reserved, ...fields.flatMap((field) => settled.get(field) ?? [])].map((name) => name.toLowerCase()),
  );
  const freeName = (field: string) => {
    let name = cleanName(field);
    for (let number = 1; taken.has(name.toLowerCase()); number++) name = cleanName(`${field}_${number}`);
    taken.add(name.toLowerCase());
    return name;
  };
  return new Map(fields.map((field) => [field, settled.get(field) ?? freeName(field)]));
}
