import { Activity, CircleAlert, CircleDashed, CirclePause, Clock, Hourglass, TriangleAlert } from "lucide-preact";
import type { ReplyOf } from "../../../spec/api/routes.ts";
import type { BadgeProps } from "../parts/badge.tsx";

export type Summary = ReplyOf<"listPipelines">["items"][number];
export type Group = "attention" | "running" | "paused" | "idle";

/** The most urgent first. */
const CONDITIONS = {
  failing: { group: "attention", label: "Failing", tone: "error", icon: CircleAlert },
  stalled: { group: "attention", label: "Stalled", tone: "error", icon: Hourglass },
  failures: { group: "attention", label: "Halted", tone: "error", icon: CirclePause },
  view: { group: "attention", label: "View failed", tone: "error", icon: CirclePause },
  schema: { group: "attention", label: "Needs approval", tone: "warning", icon: TriangleAlert },
  running: { group: "running", label: "Running", tone: "ok", icon: Activity },
  queued: { group: "idle", label: "Queued", tone: "neutral", icon: Clock },
  idle: { group: "idle", label: "Idle", tone: "neutral", icon: CircleDashed },
  paused: { group: "paused", label: "Paused", tone: "neutral", icon: CirclePause },
} satisfies Record<string, BadgeProps & { group: Group }>;

export type Condition = keyof typeof CONDITIONS;

function conditionOf({ state, paused_by, stalled_since }: Summary): Condition {
  if (paused_by && paused_by !== "user") return paused_by;
  return stalled_since && state !== "paused" && state !== "failing" ? "stalled" : state;
}

function reasonFor(condition: Condition, { paused_because, last_error }: Summary): string | undefined {
  if (condition === "stalled") return "It has work to do, and gets none of it done.";
  // The page has a button for the command that the last sentence gives.
  return paused_because?.replace(/(?<=\.) [^.]*: scheduler .*$/, "") ?? last_error?.message;
}

export function healthOf(pipeline: Summary) {
  const condition = conditionOf(pipeline);
  const look = CONDITIONS[condition];
  const needsAttention = look.group === "attention";
  return {
    ...look,
    condition,
    /** Sound pipelines share a rank, so that a list does not jump about as they start and stop. */
    rank: needsAttention ? Object.keys(CONDITIONS).indexOf(condition) : Number.MAX_SAFE_INTEGER,
    reason: needsAttention ? reasonFor(condition, pipeline) : undefined,
  };
}

/** With a * where there is a table for each stream or source. */
export function tableOf({ table, sources, stages }: Summary): string {
  const isOneStream =
    stages.includes("join") || (sources.length === 1 && ["kafka", "file", "http", "otlp"].includes(sources[0].kind));
  return table.replace(/\{(stream|source)\}/g, isOneStream ? sources[0].name : "*");
}
