import {
  Activity,
  CircleAlert,
  CircleCheck,
  CirclePause,
  CircleStop,
  History,
  SkipForward,
  Unplug,
} from "lucide-preact";
import { useState } from "preact/hooks";
import type { ReplyOf } from "../../../../spec/api/routes.ts";
import { api } from "../../api.ts";
import { Badge, type BadgeProps } from "../../parts/badge.tsx";
import { Blank, LoadState } from "../../parts/blank.tsx";
import { Message } from "../../parts/notice.tsx";
import { duration, moment } from "../format.tsx";
import { describeCounts } from "./describe-counts.ts";
import { Pager, usePaged } from "./paging.tsx";
import { RunLog } from "./run-log.tsx";
import type { TabProps } from "./tabs.tsx";

type Run = ReplyOf<"listRuns">["items"][number];

const STATUSES: Record<Run["status"], BadgeProps> = {
  running: { label: "Running", tone: "ok", icon: Activity },
  succeeded: { label: "Succeeded", tone: "ok", icon: CircleCheck },
  stopped: { label: "Stopped", tone: "neutral", icon: CircleStop },
  paused: { label: "Paused", tone: "warning", icon: CirclePause },
  failed: { label: "Failed", tone: "error", icon: CircleAlert },
  interrupted: { label: "Interrupted", tone: "warning", icon: Unplug },
  skipped: { label: "Skipped", tone: "neutral", icon: SkipForward },
};

const CAUSES: Record<Run["cause"], string> = {
  run: "Run by hand",
  serve: "Started by the server",
  schedule: "Scheduled",
  retry: "Retry",
  sync: "Sync",
  replay: "Replay",
};

function RunEntry({ run, isLatest }: { run: Run; isLatest: boolean }) {
  // Fixed as it appears, so that a new run does not close a log that is being read.
  const [startsOpen] = useState(isLatest);
  return (
    <details class="entry" open={startsOpen}>
      <summary>
        <span class="entry-state">
          <Badge {...STATUSES[run.status]} />
        </span>
        <span class="entry-when">
          {moment(run.started_at)}
          <small>
            {CAUSES[run.cause]}
            {run.duration_ms !== null && ` · ${duration(run.duration_ms)}`}
          </small>
        </span>
        <span class="entry-what">
          {describeCounts(run.counts)}
          {run.error && (
            <small>
              <Message text={run.error} />
            </small>
          )}
        </span>
      </summary>
      {run.log.length > 0 ? <RunLog lines={run.log} /> : <p class="muted">It has logged nothing.</p>}
    </details>
  );
}

export function Runs({ pipeline: { name } }: TabProps) {
  const runs = usePaged((request) => api("GET /pipelines/{name}/runs", { name, ...request }), 20);
  if (runs.isEmpty)
    return (
      <Blank icon={History} title="No runs yet">
        Each run shows here, with its counts and its log.
      </Blank>
    );
  return (
    <>
      <LoadState of={runs} />
      <div class="card flush entries">
        {runs.items.map((run, index) => (
          <RunEntry key={run.id} run={run} isLatest={index === 0 && runs.trail.length === 0} />
        ))}
      </div>
      <Pager label="runs" of={runs} />
    </>
  );
}
