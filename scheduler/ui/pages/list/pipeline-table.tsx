import { useMemo } from "preact/hooks";
import { Badge } from "../../parts/badge.tsx";
import { Message } from "../../parts/notice.tsx";
import { linkTo } from "../../place.ts";
import { rate, whole } from "../format.tsx";
import { healthOf, type Summary } from "../health.ts";
import { Route } from "../route.tsx";
import { Timing } from "../timing.tsx";

function Figure({ label, value, format = whole }: { label: string; value: number | null; format?: typeof rate }) {
  return (
    <td class={value ? "numeric" : "numeric muted"} data-label={label}>
      {value === null ? "–" : format(value)}
    </td>
  );
}

function PipelineRows({ pipeline }: { pipeline: Summary }) {
  const { name, state, dead_letters_kept: kept } = pipeline;
  const health = healthOf(pipeline);
  return (
    <tbody class={health.reason ? `has-${health.tone}` : undefined}>
      <tr>
        <th scope="row">
          <a href={linkTo("pipelines", name)}>{name}</a>
          <Route pipeline={pipeline} />
        </th>
        <td>
          <Badge {...health} />
        </td>
        <Figure label="Rate" value={state === "running" ? pipeline.records_per_second : null} format={rate} />
        <Figure label="Lag" value={pipeline.lag} />
        <Figure label="Written" value={pipeline.counts.written} />
        <td class="numeric muted" data-label="Dead letters">
          {kept > 0 ? (
            <a class="letter-count" href={linkTo("pipelines", name, "dead-letters")}>
              {whole(kept)}
            </a>
          ) : (
            0
          )}
        </td>
        <td class="muted">
          <Timing pipeline={pipeline} />
        </td>
      </tr>
      {health.reason && (
        <tr class="reason">
          <td colSpan={7}>
            <p>
              <Message text={health.reason} />
            </p>
          </td>
        </tr>
      )}
    </tbody>
  );
}

/** A search then draws only the rows that it adds. */
const KeptRows = ({ pipeline }: { pipeline: Summary }) =>
  useMemo(() => <PipelineRows pipeline={pipeline} />, [pipeline]);

export function PipelineTable({ pipelines }: { pipelines: Summary[] }) {
  return (
    <div class="card flush">
      <table class="pipeline-table">
        <thead>
          <tr>
            <th>Pipeline</th>
            <th>Health</th>
            {["Rate", "Lag", "Written", "Dead letters"].map((label) => (
              <th class="numeric">{label}</th>
            ))}
            <th>Activity</th>
          </tr>
        </thead>
        {pipelines.map((pipeline) => (
          <KeptRows key={pipeline.name} pipeline={pipeline} />
        ))}
      </table>
    </div>
  );
}
