import { ClickHouseError } from "@clickhouse/client";
import { ConfigError } from "../../../spec/parse.ts";

/** The server stayed out of reach for longer than we wait. Trying later may work. */
export class OutageError extends Error {}

export type Verdict = "retry" | "config" | "halt";

const RETRY_TYPES = new Set([
  "ABORTED",
  "ALL_CONNECTION_TRIES_FAILED",
  "ALL_REPLICAS_ARE_STALE",
  "ATTEMPT_TO_READ_AFTER_EOF",
  "AZURE_BLOB_STORAGE_ERROR",
  "CANNOT_ALLOCATE_MEMORY",
  "CANNOT_ASSIGN_ALTER",
  "CANNOT_READ_ALL_DATA",
  "CANNOT_READ_FROM_SOCKET",
  "CANNOT_SCHEDULE_TASK",
  "CANNOT_WRITE_TO_SOCKET",
  "DATABASE_REPLICATION_FAILED",
  "DEADLOCK_AVOIDED",
  "DNS_ERROR",
  "KEEPER_EXCEPTION",
  "MEMORY_LIMIT_EXCEEDED",
  "NETWORK_ERROR",
  "NOT_A_LEADER",
  "NOT_ENOUGH_SPACE",
  "NOT_INITIALIZED",
  "NO_ACTIVE_REPLICAS",
  "NO_FREE_CONNECTION",
  "NO_ZOOKEEPER",
  "PART_IS_TEMPORARILY_LOCKED",
  "QUERY_WAS_CANCELLED",
  "QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING",
  "QUOTA_EXCEEDED",
  "REPLICA_IS_NOT_IN_QUORUM",
  "S3_ERROR",
  "SERVER_OVERLOADED",
  "SOCKET_TIMEOUT",
  "TABLE_IS_BEING_RESTARTED",
  "TABLE_IS_READ_ONLY",
  "TIMEOUT_EXCEEDED",
  "TOO_FEW_LIVE_REPLICAS",
  "TOO_MANY_MUTATIONS",
  "TOO_MANY_PARTS",
  "TOO_MANY_SIMULTANEOUS_QUERIES",
  "UNEXPECTED_END_OF_FILE",
  "UNEXPECTED_ZOOKEEPER_ERROR",
  "UNKNOWN_STATUS_OF_INSERT",
  "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE",
]);

const SIGN_IN_ADVICE = "ClickHouse refused the username or password. Check `username` and `password`.";
const ADVICE_BY_TYPE: Record<string, string> = {
  AUTHENTICATION_FAILED: SIGN_IN_ADVICE,
  REQUIRED_PASSWORD: SIGN_IN_ADVICE,
  UNKNOWN_USER: SIGN_IN_ADVICE,
  WRONG_PASSWORD: SIGN_IN_ADVICE,
  IP_ADDRESS_NOT_ALLOWED: "ClickHouse does not let this user in from this address. Allow it in the user's HOST list.",
  ACCESS_DENIED: "The user lacks a grant. Give it with GRANT.",
  READONLY: "The user is read-only. Use one whose profile has readonly = 0.",
  QUERY_IS_PROHIBITED: "The user may not change tables. Use one whose profile has allow_ddl = 1.",
  SETTING_CONSTRAINT_VIOLATION: "The user's profile pins a setting that safe inserts need. Lift that constraint.",
  CLUSTER_DOESNT_EXIST: "Check `cluster` against system.clusters.",
};

/** An answer over HTTP that is not ClickHouse's own: a proxy's error page, or another service. */
export class ForeignReplyError extends Error {
  constructor(readonly status: number) {
    super(`HTTP status ${status}`);
  }
}

export const serverErrorType = (error: unknown) => (error instanceof ClickHouseError ? error.type : undefined);
export const systemErrorCode = (error: unknown) =>
  error instanceof Error && !(error instanceof ClickHouseError) ? (error as NodeJS.ErrnoException).code : undefined;

export const messageOf = (error: unknown): string =>
  error instanceof Error ? error.message.trim() || (systemErrorCode(error) ?? error.name) : String(error);

const NETWORK_CODES =
  /^(ECONN\w+|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|ENOTFOUND|EAI_AGAIN|ERR_STREAM_PREMATURE_CLOSE)$/;

/** Only what is known to pass is retried. Anything else stops the load, with the data still in the source. */
export function verdictFor(error: unknown): Verdict {
  if (error instanceof ConfigError) return "config";
  if (error instanceof ForeignReplyError)
    return error.status >= 500 || [408, 429].includes(error.status) ? "retry" : "halt";
  const type = serverErrorType(error);
  if (type !== undefined) return RETRY_TYPES.has(type) ? "retry" : type in ADVICE_BY_TYPE ? "config" : "halt";
  // The client reports its request timeout by this message alone.
  return NETWORK_CODES.test(systemErrorCode(error) ?? "") || messageOf(error) === "Timeout error." ? "retry" : "halt";
}

/** The cause and, where it is known, the cure. */
export function explain(error: unknown): string {
  const type = serverErrorType(error);
  if (type === undefined) return messageOf(error);
  const advice = ADVICE_BY_TYPE[type];
  if (advice === SIGN_IN_ADVICE) return advice;
  return `${advice ?? ""} ClickHouse said: ${messageOf(error)} (${type})`.trim();
}
