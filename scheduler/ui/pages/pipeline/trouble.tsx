import { Button } from "../../parts/button.tsx";
import { Message, Notice } from "../../parts/notice.tsx";
import { When } from "../format.tsx";
import { type Condition, healthOf, type Summary } from "../health.ts";
import type { Command, Commands } from "./commands.ts";
import { linkToTab, type Tab } from "./tabs.tsx";

interface Advice {
  headline: string;
  remedy: string;
  links: [Tab, string][];
  command?: [Command, string];
}

const ADVICE: Partial<Record<Condition, Advice>> = {
  failing: {
    headline: "The pipeline is failing",
    remedy: "Once the cause is mended, it goes on from where it stopped.",
    links: [
      ["runs", "See the log"],
      ["definition", "Edit the pipeline"],
    ],
  },
  stalled: {
    headline: "The pipeline has stalled",
    remedy: "Check that its source and ClickHouse answer. It goes on by itself when they do.",
    links: [["runs", "See the log"]],
  },
  failures: {
    headline: "Halted, because most records fail",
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
    command: ["approve", "Approve and resume"],
  },
  view: {
    headline: "Halted, because a materialized view failed",
    remedy: "Mend the view, fill it again from the table, and then resume.",
    links: [["runs", "See the log"]],
    command: ["resume", "Resume"],
  },
};

/** The general advice, fitted to this pipeline and to the tab that is open. */
function stepsFor({ links, command }: Advice, pipeline: Summary, tab: Tab): Pick<Advice, "links" | "command"> {
  const canRetry = pipeline.state === "failing" && pipeline.schedule !== "continuous";
  const seek: Advice["links"] = /\bseek\b/.test(pipeline.last_error?.message ?? "")
    ? [["manage", "Seek or reset"]]
    : [];
  const isOnTab = command?.[0] === "approve" && tab === "schema";
  return {
    links: [...seek, ...links].filter(([target]) => target !== tab),
    command: canRetry ? ["sync", "Try again now"] : isOnTab ? undefined : command,
  };
}

function Since({ pipeline: { stalled_since, last_error } }: { pipeline: Summary }) {
  const at = stalled_since ?? last_error?.at;
  // An alert would otherwise be read out again at each tick.
  return at ? (
    <small aria-live="off">
      {stalled_since ? "Progress stopped" : "Last error"} <When at={at} />
    </small>
  ) : null;
}

/** What is wrong, and what to do about it. */
export function Trouble({ pipeline, tab, commands }: { pipeline: Summary; tab: Tab; commands: Commands }) {
  const { condition, tone, reason = "" } = healthOf(pipeline);
  const advice = ADVICE[condition];
  if (!advice) return null;
  const { links, command } = stepsFor(advice, pipeline, tab);
  return (
    <Notice level={tone === "error" ? "error" : "warning"}>
      <div class="trouble">
        <div class="row apart">
          <h2>{advice.headline}</h2>
          <Since pipeline={pipeline} />
        </div>
        <p>
          <Message text={reason} />
        </p>
        <p class="muted">{advice.remedy}</p>
        <div class="row trouble-steps">
          {links.map(([target, label]) => (
            <a class="button small" href={linkToTab(pipeline, target)}>
              {label}
            </a>
          ))}
          {command && (
            <Button isSmall {...commands.buttonFor(command[0])}>
              {command[1]}
            </Button>
          )}
        </div>
      </div>
    </Notice>
  );
}
