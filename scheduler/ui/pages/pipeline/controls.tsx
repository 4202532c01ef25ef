import { Pause, Pencil, Play, RefreshCw } from "lucide-preact";
import { useState } from "preact/hooks";
import { api } from "../../api.ts";
import { Button } from "../../parts/button.tsx";
import { Failure, Notice } from "../../parts/notice.tsx";
import { useAction } from "../../requests.ts";
import type { Summary } from "../health.ts";
import { describeCounts } from "./describe-counts.ts";
import { linkToTab } from "./tabs.tsx";

async function sync(name: string): Promise<string> {
  const { counts, failure, stopped } = await api("POST /pipelines/{name}/sync", { name });
  if (failure) throw new Error(`The sync failed. ${failure}`);
  return `The sync ${stopped ? "was stopped" : "is done"}: ${describeCounts(counts)}.`;
}

const COMMANDS = {
  sync,
  pause: (name: string) => api("POST /pipelines/{name}/pause", { name }),
  resume: (name: string) => api("POST /pipelines/{name}/resume", { name }),
  force: (name: string) => api("POST /pipelines/{name}/resume", { name, body: { force: true } }),
};

type Command = keyof typeof COMMANDS;

/** The page's buttons share one outcome, which outlasts the button that has brought it about. */
export function useCommands(name: string, onChange: () => void) {
  const { run, isBusy, error } = useAction();
  const [last, setLast] = useState<{ command: Command; result?: unknown }>();
  async function give(command: Command) {
    setLast({ command });
    setLast({ command, result: await run<unknown>(() => COMMANDS[command](name)) });
    onChange();
  }
  return {
    error,
    remark: typeof last?.result === "string" ? last.result : undefined,
    buttonFor: (command: Command) => ({ isBusy: isBusy && last?.command === command, onClick: () => give(command) }),
  };
}

export type Commands = ReturnType<typeof useCommands>;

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
