import { useState } from "preact/hooks";
import { api } from "../../api.ts";
import { useAction } from "../../requests.ts";
import { describeCounts } from "./describe-counts.ts";

async function sync(name: string): Promise<string> {
  const { counts, failure, stopped } = await api("POST /pipelines/{name}/sync", { name });
  if (failure) throw new Error(`The sync failed. ${failure}`);
  return `The sync ${stopped ? "was stopped" : "is done"}: ${describeCounts(counts)}.`;
}

const COMMANDS = {
  sync,
  approve: (name: string) => api("POST /pipelines/{name}/schema/approve", { name }),
  pause: (name: string) => api("POST /pipelines/{name}/pause", { name }),
  resume: (name: string) => api("POST /pipelines/{name}/resume", { name }),
  force: (name: string) => api("POST /pipelines/{name}/resume", { name, body: { force: true } }),
};

export type Command = keyof typeof COMMANDS;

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
