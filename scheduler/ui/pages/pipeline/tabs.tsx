import { linkTo } from "../../place.ts";
import { compact } from "../format.tsx";
import type { Summary } from "../health.ts";
import type { Commands } from "./commands.ts";

const LABELS = {
  "": "Overview",
  runs: "Runs",
  schema: "Schema",
  "dead-letters": "Dead letters",
  definition: "Definition",
  manage: "Manage",
};

export type Tab = keyof typeof LABELS;
export const isTab = (text: string): text is Tab => Object.hasOwn(LABELS, text);

export interface TabProps {
  pipeline: Summary;
  commands: Commands;
  /** Loads the pipeline's state again, without waiting for the next poll. */
  onChange(): void;
}

export const linkToTab = ({ name }: Summary, tab: Tab) => linkTo("pipelines", name, ...(tab ? [tab] : []));

export function Tabs({ pipeline, current }: { pipeline: Summary; current: Tab }) {
  const waiting: Partial<Record<Tab, number>> = { "dead-letters": pipeline.dead_letters_kept };
  return (
    <nav class="page-tabs" aria-label="Pipeline">
      {(Object.keys(LABELS) as Tab[]).map((tab) => (
        <a href={linkToTab(pipeline, tab)} aria-current={tab === current ? "page" : undefined}>
          {LABELS[tab]} {waiting[tab] ? <span class="state-badge warning">{compact(waiting[tab])}</span> : null}
        </a>
      ))}
    </nav>
  );
}
