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
