import * as pipelines from "./001-pipelines.ts";
import * as health from "./002-health.ts";
import * as queues from "./003-queues.ts";
import * as replicas from "./004-replicas.ts";

/** In order. A store records these names, so they never change. */
export const MIGRATIONS = {
  "001-pipelines": pipelines,
  "002-health": health,
  "003-queues": queues,
  "004-replicas": replicas,
};

export const MIGRATIONS_TABLE = "weir_migrations";

/** All that a migrated store has. */
export const STORE_TABLES = new Set([
  MIGRATIONS_TABLE,
  `${MIGRATIONS_TABLE}_lock`,
  "weir_dead_letters",
  "weir_inbox",
  "weir_pipelines",
  "weir_queue_entries",
  "weir_queues",
  "weir_replicas",
  "weir_runs",
  "weir_samples",
  "weir_schemas",
  "weir_source_secrets",
  "weir_versions",
  "weir_workers",
]);
