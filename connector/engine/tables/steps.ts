import { ConfigError } from "../../../spec/parse.ts";
import type { ClickHouse, Settings } from "../clickhouse/client.ts";
import { explain, serverErrorType, verdictFor } from "../clickhouse/errors.ts";
import { label, type TableName } from "../clickhouse/sql.ts";
import type { Step } from "./site.ts";

export const SPILL_SETTINGS: Settings = {
  max_bytes_before_external_group_by: 2 ** 30,
  max_bytes_before_external_sort: 2 ** 30,
};

export const STEP_SETTINGS: Settings = {
  ...SPILL_SETTINGS,
  alter_sync: 2,
  // Giving up on a queued statement and sending it again could undo an EXCHANGE.
  distributed_ddl_task_timeout: -1,
  // Otherwise each shard copies into itself, and rows stay where their old key put them.
  parallel_distributed_insert_select: 0,
  max_table_size_to_drop: 0,
  max_ast_elements: 5_000_000,
  max_expanded_ast_elements: 5_000_000,
  // A copy holds rows that were inserted before, and may be repeated.
  insert_deduplicate: 0,
  deduplicate_insert: "disable",
  deduplicate_insert_select: "disable",
  allow_suspicious_low_cardinality_types: 1,
  allow_suspicious_ttl_expressions: 1,
};

/** What the server says of a type, key or TTL that the user chose and it cannot use. */
const REFUSALS =
  /^(BAD_|ILLEGAL_|UNKNOWN_(IDENTIFIER|FUNCTION|TYPE)|SYNTAX_ERROR|NUMBER_OF_ARG|DATA_TYPE_|ARGUMENT_OUT)/;

/**
 * Plans a change to `table` and runs it. No step is ever repeated blindly: after an outage the change is planned again
 * from what the server then has, as it would be after a crash.
 */
export function applyChange<Plan extends { steps: Step[] }>(
  server: ClickHouse,
  table: TableName,
  plan: () => Promise<Plan>,
): Promise<Plan> {
  const run = (sql: string) => server.command(sql, { exclusiveTo: table, settings: STEP_SETTINGS });
  return server.retrying(async () => {
    await server.awaitLanes(table);
    const planned = await plan();
    try {
      for (const step of planned.steps) await (typeof step === "string" ? run(step) : step.run());
    } catch (error) {
      if (verdictFor(error) !== "halt" || !REFUSALS.test(serverErrorType(error) ?? "")) throw error;
      const advice = "Check its order_by, partition_by, ttl and columns.";
      throw new ConfigError(`${label(table)} cannot be laid out as asked. ${advice} ${explain(error)}`, {
        cause: error,
      });
    }
    return planned;
  });
}

export const formatStep = (step: Step) => (typeof step === "string" ? `${step};` : `-- ${step.purpose}`);
