import { RotateCcw } from "lucide-preact";
import type { FunctionComponent } from "preact";
import { useEffect, useState } from "preact/hooks";
import { api } from "../api.ts";
import { Button } from "../parts/button.tsx";
import { Failure, Notice } from "../parts/notice.tsx";
import { useLoaded } from "../requests.ts";
import { Waiting } from "./controls/layout.tsx";
import { KINDS, kindOf } from "./kinds/kinds.ts";
import { forgetPreviews } from "./preview/requests.ts";
import { newProgress, savedProgress } from "./state/beginnings.ts";
import { EditorContext, type Progress, STEP_NAMES, type StepName } from "./state/progress.ts";
import { unfinished, useProgress } from "./state/use-progress.ts";
import { ConnectStep } from "./steps/connect.tsx";
import { DedupStep } from "./steps/dedup.tsx";
import { DeployStep } from "./steps/deploy.tsx";
import { FieldsStep } from "./steps/fields.tsx";
import { FilterStep } from "./steps/filter.tsx";
import { SelectStep } from "./steps/select.tsx";
import { TableStep } from "./steps/table.tsx";
import { TransformStep } from "./steps/transform.tsx";

const STEPS: Record<StepName, FunctionComponent> = {
  connect: ConnectStep,
  select: SelectStep,
  fields: FieldsStep,
  dedup: DedupStep,
  filter: FilterStep,
  transform: TransformStep,
  table: TableStep,
  deploy: DeployStep,
};

function Steps({ editing, initial }: { editing?: string; initial: Progress }) {
  const editor = useProgress(editing, initial);
  useEffect(() => forgetPreviews, []);
  const Step = STEPS[STEP_NAMES[editor.step]];
  if (!editor.draft.sources.every(kindOf))
    return <Notice level="warning">The wizard has no form for this kind of source. Edit the pipeline's file.</Notice>;
  return (
    <EditorContext.Provider value={editor}>
      <Step />
    </EditorContext.Provider>
  );
}

function SavedSteps({ name }: { name: string }) {
  const load = async () => savedProgress(await api("GET /pipelines/{name}/definition", { name }));
  const { value, error } = useLoaded(load, name);
  if (value) return <Steps editing={name} initial={value} />;
  return error ? <Failure error={error} /> : <Waiting>Loading the pipeline…</Waiting>;
}

export function Wizard({ editing }: { editing?: string }) {
  const [attempt, setAttempt] = useState(0);
  function startOver(): void {
    if (!confirm("Discard all that you have entered here?")) return;
    unfinished.delete(editing);
    setAttempt(attempt + 1);
  }
  return (
    <div class="stack wizard">
      <div class="row apart">
        <h1>{editing ? `Edit ${editing}` : "New pipeline"}</h1>
        <Button tone="quiet" isSmall icon={RotateCcw} onClick={startOver}>
          Start over
        </Button>
      </div>
      {editing ? (
        <SavedSteps key={attempt} name={editing} />
      ) : (
        <Steps key={attempt} initial={newProgress(KINDS[0].key)} />
      )}
    </div>
  );
}
