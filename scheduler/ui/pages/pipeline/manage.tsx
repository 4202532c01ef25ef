import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api.ts";
import { Button } from "../../parts/button.tsx";
import { Confirm } from "../../parts/confirm.tsx";
import { Notice } from "../../parts/notice.tsx";
import { goTo } from "../../place.ts";
import type { Summary } from "../health.ts";
import type { TabProps } from "./tabs.tsx";

interface MeasureProps {
  verb: string;
  question: string;
  effect: string;
  action(fields: FormData): Promise<unknown>;
  children?: ComponentChildren;
}

function Measure({ verb, question, effect, action, children }: MeasureProps) {
  const [isAsking, setIsAsking] = useState(false);
  return (
    <div class="measure">
      <div>
        <h2>{verb}</h2>
        <p class="muted">{effect}</p>
      </div>
      <Button tone="danger" onClick={() => setIsAsking(true)}>
        {verb}…
      </Button>
      {isAsking && (
        <Confirm title={question} verb={verb} action={action} onClose={() => setIsAsking(false)}>
          <p>{effect}</p>
          {children}
        </Confirm>
      )}
    </div>
  );
}

const Truncate = () => (
  <label class="ticked">
    <input type="checkbox" name="truncate" />
    <span>
      Also empty its tables
      <small>All their rows are deleted for good, and so is the dedup window.</small>
    </span>
  </label>
);

function SeekFields({ sources }: Pick<Summary, "sources">) {
  return (
    <>
      <label class="labelled">
        Move to
        <input name="to" class="mono" placeholder="earliest" autocomplete="off" required />
        {sources.some(({ kind }) => kind === "kafka") ? (
          <small>
            <code>earliest</code>, <code>latest</code>, a time such as <code>2026-01-31T12:00:00Z</code>, offsets such
            as <code>0=100,1=250</code>, or <code>available</code> to skip only what Kafka has lost.
          </small>
        ) : (
          <small>
            <code>earliest</code>, or for Postgres <code>available</code> to go on after a table was rewritten.
          </small>
        )}
      </label>
      {sources.length > 1 && (
        <label class="labelled">
          Source
          <select name="source">
            <option value="">All sources</option>
            {sources.map(({ name }) => (
              <option>{name}</option>
            ))}
          </select>
        </label>
      )}
    </>
  );
}

export function Manage({ pipeline: { name, sources }, onChange }: TabProps) {
  const [outcome, setOutcome] = useState<string>();
  function finish(text: string) {
    setOutcome(text);
    onChange();
  }
  async function seek(fields: FormData) {
    const to = String(fields.get("to"));
    const body = { to, source: fields.get("source")?.toString() || undefined, truncate: fields.has("truncate") };
    await api("POST /pipelines/{name}/seek", { name, body });
    finish(`Moved to ${to}.`);
  }
  async function reset(fields: FormData) {
    const { truncated } = await api("POST /pipelines/{name}/reset", {
      name,
      body: { truncate: fields.has("truncate") },
    });
    finish(`The pipeline is reset, and its tables ${truncated ? "were emptied" : "keep their rows"}.`);
  }
  return (
    <>
      {outcome && <Notice level="ok">{outcome}</Notice>}
      <div class="card flush entries">
        <Measure
          verb="Seek"
          question={`Move the position of ${name}?`}
          effect="Reads on from another place, to load records again or to skip some. A dedup window drops what is read twice; without one, it may land twice."
          action={seek}
        >
          <SeekFields sources={sources} />
          <Truncate />
        </Measure>
        <Measure
          verb="Reset"
          question={`Reset ${name}?`}
          effect="Forgets positions, the dedup window, a join's state, counts and dead letters, and starts as a new pipeline would. Rows that stay in the table may be loaded again."
          action={reset}
        >
          <Truncate />
        </Measure>
        <Measure
          verb="Delete"
          question={`Delete ${name}?`}
          effect="Deletes the pipeline with its history, window and dead letters. Its tables stay."
          action={() => api("DELETE /pipelines/{name}", { name }).then(() => goTo())}
        />
      </div>
    </>
  );
}
