import type { ComponentType } from "preact";
import { api } from "../../api.ts";
import { Badge } from "../../parts/badge.tsx";
import { LoadState } from "../../parts/blank.tsx";
import { useLoaded } from "../../requests.ts";
import { healthOf } from "../health.ts";
import { NotFound } from "../not-found.tsx";
import { Route } from "../route.tsx";
import { Timing } from "../timing.tsx";
import { useCommands } from "./commands.ts";
import { Controls, Outcome } from "./controls.tsx";
import { DeadLetters } from "./dead-letters.tsx";
import { Definition } from "./definition.tsx";
import { Manage } from "./manage.tsx";
import { Overview } from "./overview.tsx";
import { Runs } from "./runs.tsx";
import { Schemas } from "./schemas.tsx";
import { type Tab, type TabProps, Tabs } from "./tabs.tsx";
import { Trouble } from "./trouble.tsx";

const CONTENTS: Record<Tab, ComponentType<TabProps>> = {
  "": Overview,
  runs: Runs,
  schema: Schemas,
  "dead-letters": DeadLetters,
  definition: Definition,
  manage: Manage,
};

const SCHEDULES = {
  continuous: "Runs all the time",
  once: "Runs once for each version",
  manual: "Runs when asked",
  interval: "Runs at an interval",
  cron: "Runs on a schedule",
};

export function PipelinePage({ name, tab }: { name: string; tab: Tab }) {
  const loaded = useLoaded((signal) => api("GET /pipelines/{name}", { name, signal }), name, { everyMs: 2000 });
  const commands = useCommands(name, loaded.reload);
  const pipeline = loaded.value;
  const Content = CONTENTS[tab];
  if (loaded.error?.status === 404) return <NotFound>There is no pipeline named {name}.</NotFound>;
  return (
    <div class="stack">
      <div class="row apart">
        <div>
          <div class="row page-head">
            <h1>{name}</h1>
            {pipeline && <Badge {...healthOf(pipeline)} />}
          </div>
          {pipeline && (
            <div class="pipeline-facts">
              <Route pipeline={pipeline} />
              <small>
                {pipeline.served ? SCHEDULES[pipeline.schedule] : "Only run by hand"} · <Timing pipeline={pipeline} />
                {pipeline.workers.length > 1 &&
                  ` · ${pipeline.workers.filter(Boolean).length} of ${pipeline.workers.length} replicas running`}
              </small>
            </div>
          )}
        </div>
        {pipeline && <Controls pipeline={pipeline} commands={commands} />}
      </div>
      <LoadState of={loaded} />
      {pipeline && (
        <>
          <Trouble pipeline={pipeline} tab={tab} commands={commands} />
          <Outcome commands={commands} />
          <Tabs pipeline={pipeline} current={tab} />
          <Content pipeline={pipeline} commands={commands} onChange={loaded.reload} />
        </>
      )}
    </div>
  );
}
