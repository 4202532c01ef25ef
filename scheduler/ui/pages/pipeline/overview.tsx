import { useMemo, useState } from "preact/hooks";
import type { QueryOf, ReplyOf } from "../../../../spec/api/routes.ts";
import { api } from "../../api.ts";
import { LoadState } from "../../parts/blank.tsx";
import { useLoaded } from "../../requests.ts";
import { percent, rate, whole } from "../format.tsx";
import type { Summary } from "../health.ts";
import { Chart } from "./chart.tsx";
import { Flow } from "./flow.tsx";
import { Tables } from "./tables.tsx";
import type { TabProps } from "./tabs.tsx";

type Span = QueryOf<"getHistory">["span"];
type History = ReplyOf<"getHistory">;

const SPANS: [Span, string][] = [
  ["15m", "15 min"],
  ["1h", "1 hour"],
  ["6h", "6 hours"],
  ["24h", "24 hours"],
];

const NOT_YET = "The latest records are not charted yet";

/** The last step is not over, and would show as a fall. */
const finishedSteps = ({ points }: History) => points.slice(0, -1);

function Charts({ history, pipeline }: { history: History; pipeline: Summary }) {
  const steps = finishedSteps(history);
  const times = useMemo(() => steps.map(({ at }) => Date.parse(at) / 1000), [history]);
  const perSecond = (count: "read" | "written") => steps.map((step) => step[count] / history.step_seconds);
  const lags = steps.map(({ lag }) => lag);
  const shares = steps.map(({ read, duplicates }) => read && (100 * duplicates) / read);
  const unfinished = history.points.at(-1);
  const hasLag = pipeline.sources.some(({ kind }) => kind === "kafka") || lags.some((lag) => lag !== null);
  const hasDuplicates = pipeline.stages.includes("dedup") || shares.some(Boolean);
  return (
    <div class="charts">
      <Chart
        title="Rate"
        times={times}
        format={rate}
        whenFlat={unfinished?.read ? NOT_YET : "No records in this time"}
        lines={[
          { label: "Read", colour: "--muted", isDashed: true, values: perSecond("read") },
          { label: "Written", colour: "--accent", values: perSecond("written") },
        ]}
      />
      {hasLag && (
        <Chart
          title="Lag"
          times={times}
          format={whole}
          whenFlat={lags.includes(0) ? "No lag in this time" : "Not known for this time"}
          lines={[{ label: "Records behind", colour: "--chart-lag", values: lags }]}
        />
      )}
      {hasDuplicates && (
        <Chart
          title="Duplicates"
          times={times}
          format={(share) => percent(share / 100)}
          unit="%"
          whenFlat={unfinished?.duplicates ? NOT_YET : "No duplicates in this time"}
          lines={[{ label: "Of the records read", colour: "--chart-duplicates", values: shares }]}
        />
      )}
    </div>
  );
}

/** Over the last minute, or the last step if that is longer. */
function insertRateIn(history: History): number {
  const recent = finishedSteps(history).slice(-Math.ceil(60 / history.step_seconds));
  return recent.reduce((sum, { written }) => sum + written, 0) / (Math.max(1, recent.length) * history.step_seconds);
}

export function Overview({ pipeline }: TabProps) {
  const { name } = pipeline;
  const [span, setSpan] = useState<Span>("15m");
  const history = useLoaded((signal) => api("GET /pipelines/{name}/history", { name, query: { span }, signal }), span, {
    everyMs: 5000,
  });
  return (
    <>
      <Flow pipeline={pipeline} />
      <section class="stack tight">
        <div class="row apart">
          <h2>Over time</h2>
          <fieldset class="span-picker" aria-label="Span of the charts">
            {SPANS.map(([each, label]) => (
              <button type="button" aria-pressed={each === span} onClick={() => setSpan(each)}>
                {label}
              </button>
            ))}
          </fieldset>
        </div>
        <LoadState of={history} />
        {history.value && <Charts history={history.value} pipeline={pipeline} />}
      </section>
      <Tables name={name} insertRate={history.value && insertRateIn(history.value)} />
    </>
  );
}
