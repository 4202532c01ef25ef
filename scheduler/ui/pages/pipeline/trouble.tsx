import { Button } from "../../parts/button.tsx";
import { Message, Notice } from "../../parts/notice.tsx";
import { When } from "../format.tsx";
import { type Condition, healthOf, type Summary } from "../health.ts";
import type { Commands } from "./controls.tsx";
import { linkToTab, type Tab } from "./tabs.tsx";

interface Advice {
  headline: string;
  remedy: string;
  links: [Tab, string][];
  command?: [Parameters<Commands["buttonFor"]>[0], string];
}

const ADVICE: Partial<Record<Condition, Advice>> = {
  failing: {
    headline: "The last run failed",
    remedy: "Once the cause is mended, it goes on from where it stopped.",
    links: [
      ["runs", "See the log"],
      ["definition", "Edit the pipeline"],
    ],
  },
  stalled: {
    headline: "The pipeline stalled",
    remedy: "Check that its source and ClickHouse answer. It goes on by itself when they do.",
    links: [["runs", "See the log"]],
  },
  failures: {
    headline: "Paused, because most records fail",
    remedy: "Saving a mended pipeline resumes it. If you resume anyway, records that fail are kept as dead letters.",
    links: [
      ["dead-letters", "See the dead letters"],
      ["definition", "Edit the pipeline"],
    ],
    command: ["force", "Resume anyway"],
  },
  schema: {
    headline: "Paused until you approve a change of schema",
    remedy: "New records wait in the source meanwhile.",
    links: [["schema", "Review the change"]],
  },
  view: {
    headline: "Paused, because a materialized view failed",
    remedy: "New records wait in the source meanwhile.",
    links: [["runs", "See the log"]],
    command: ["resume", "The view is mended: resume"],
  },
};

/** What is wrong, and what to do about it. */
export function Trouble({ pipeline, commands }: { pipeline: Summary; commands: Commands }) {
  const { condition, tone, reason = "" } = healthOf(pipeline);
  const advice = ADVICE[condition];
  if (!advice) return null;
  const since = condition === "failing" ? pipeline.last_error?.at : condition === "stalled" && pipeline.stalled_since;
  return (
    <Notice level={tone === "error" ? "error" : "warning"}>
      <div class="trouble">
        <h2>
          {advice.headline}{" "}
          {since && (
            // An alert would otherwise be read out again at each tick.
            <span aria-live="off">
              <When at={since} />
            </span>
          )}
        </h2>
        <p>
          <Message text={reason} />
        </p>
        <p class="muted">{advice.remedy}</p>
        <div class="row">
          {advice.links.map(([tab, label]) => (
            <a class="button small" href={linkToTab(pipeline, tab)}>
              {label}
            </a>
          ))}
          {advice.command && (
            <Button isSmall {...commands.buttonFor(advice.command[0])}>
              {advice.command[1]}
            </Button>
          )}
        </div>
      </div>
    </Notice>
  );
}
