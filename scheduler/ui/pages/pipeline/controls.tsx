import { Pause, Pencil, Play, RefreshCw } from "lucide-preact";
import { Button } from "../../parts/button.tsx";
import { Failure, Notice } from "../../parts/notice.tsx";
import type { Summary } from "../health.ts";
import type { Commands } from "./commands.ts";
import { linkToTab } from "./tabs.tsx";

export const Outcome = ({ commands: { error, remark } }: { commands: Commands }) =>
  remark ? <Notice level="ok">{remark}</Notice> : <Failure error={error} />;

export function Controls({ pipeline, commands: { buttonFor } }: { pipeline: Summary; commands: Commands }) {
  const isPaused = pipeline.state === "paused";
  return (
    <div class="row">
      {pipeline.schedule !== "continuous" && (
        <Button icon={RefreshCw} disabled={isPaused} {...buttonFor("sync")}>
          Sync now
        </Button>
      )}
      <Button
        icon={isPaused ? Play : Pause}
        tone={pipeline.paused_by === "user" ? "primary" : undefined}
        disabled={pipeline.paused_by === "schema"}
        {...buttonFor(isPaused ? "resume" : "pause")}
      >
        {isPaused ? "Resume" : "Pause"}
      </Button>
      <a class="button" href={linkToTab(pipeline, "definition")}>
        <Pencil aria-hidden="true" /> Edit
      </a>
    </div>
  );
}
