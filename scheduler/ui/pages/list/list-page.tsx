import { Plus, SearchX } from "lucide-preact";
import { useState } from "preact/hooks";
import { api } from "../../api.ts";
import { Blank, LoadState } from "../../parts/blank.tsx";
import { linkTo } from "../../place.ts";
import { useLoaded } from "../../requests.ts";
import { whole } from "../format.tsx";
import { type Group, healthOf, type Summary, tableOf } from "../health.ts";
import { subjectsOf } from "../route.tsx";
import { PipelineTable } from "./pipeline-table.tsx";
import { Welcome } from "./welcome.tsx";

const FILTERS: [Group | "all", string][] = [
  ["all", "All"],
  ["attention", "Need attention"],
  ["running", "Running"],
  ["idle", "Idle or queued"],
  ["paused", "Paused by hand"],
];

async function loadAll(signal: AbortSignal, after?: string): Promise<Summary[]> {
  const { items, next } = await api("GET /pipelines", { query: { after }, signal });
  return next === null ? items : [...items, ...(await loadAll(signal, next))];
}

const mentions = (pipeline: Summary, words: string) =>
  [pipeline.name, subjectsOf(pipeline), tableOf(pipeline)]
    .join("\n")
    .toLowerCase()
    .includes(words.trim().toLowerCase());

function Pipelines({ pipelines, search }: { pipelines: Summary[]; search: string }) {
  const [chosen, setChosen] = useState<Group | "all">("all");
  const within = (group: Group | "all") =>
    pipelines.filter((each) => group === "all" || healthOf(each).group === group);
  const shown = within(chosen)
    .filter((pipeline) => mentions(pipeline, search))
    .sort((one, other) => healthOf(one).rank - healthOf(other).rank);
  return (
    <>
      <fieldset class="tallies" aria-label="Show by state">
        {FILTERS.map(([group, label]) => {
          const count = within(group).length;
          return (
            <button
              type="button"
              class={group === "attention" && count > 0 ? "card is-urgent" : "card"}
              aria-pressed={group === chosen}
              onClick={() => setChosen(group)}
            >
              <strong>{whole(count)}</strong> {label}
            </button>
          );
        })}
      </fieldset>
      {shown.length > 0 ? (
        <PipelineTable pipelines={shown} />
      ) : (
        <Blank icon={SearchX} title="No pipelines match">
          Try another state, or other words.
        </Blank>
      )}
    </>
  );
}

export function ListPage() {
  const loaded = useLoaded(loadAll, null, { everyMs: 2000 });
  const [search, setSearch] = useState("");
  const pipelines = loaded.value?.length ? loaded.value : undefined;
  return (
    <div class="stack">
      <div class="row apart page-head">
        <h1>Pipelines</h1>
        {pipelines && (
          <div class="list-tools">
            <input
              type="search"
              aria-label="Search pipelines"
              placeholder="Name, source or table"
              onInput={(event) => setSearch(event.currentTarget.value)}
            />
            <a class="button primary" href={linkTo("new")}>
              <Plus aria-hidden="true" /> New pipeline
            </a>
          </div>
        )}
      </div>
      <LoadState of={loaded} />
      {pipelines ? <Pipelines pipelines={pipelines} search={search} /> : loaded.value && <Welcome />}
    </div>
  );
}
