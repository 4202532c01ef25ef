import { ConfigError } from "../../../spec/parse.ts";
import type { ClickHouse } from "../clickhouse/client.ts";
import { explain, serverErrorType, verdictFor } from "../clickhouse/errors.ts";
import { checkFragment, literal } from "../clickhouse/sql.ts";
import { ValueEncoder } from "../records/encoders/value-encoder.ts";
import { parseColumnType } from "./column-type.ts";

/** The server's own spelling of a type that a user typed, such as Int64 for BIGINT. `key` names the setting. */
export async function resolveType(server: ClickHouse, type: string, key: string): Promise<string> {
  const sql = `SELECT toTypeName(defaultValueOfTypeName(${literal(checkFragment(type, key))})) AS type`;
  try {
    const settings = { allow_suspicious_low_cardinality_types: 1 };
    const [resolved] = await server.retrying(() => server.rows<{ type: string }>(sql, { settings }));
    if (/\bJSON\((?!(max_dynamic_\w+ ?= ?\d+,? ?)+\))/.test(resolved.type)) {
      throw new ConfigError(
        "A JSON type may not type or skip paths, because the server would change their values unseen.",
      );
    }
    // Throws if there is no encoder for it.
    new ValueEncoder(parseColumnType(resolved.type));
    return resolved.type;
  } catch (error) {
    const isRefused = error instanceof ConfigError || (serverErrorType(error) && verdictFor(error) === "halt");
    throw isRefused ? new ConfigError(`${key}: ${explain(error)}`, { cause: error }) : error;
  }
}
