import { Check } from "lucide-preact";
import { kindOf } from "../kinds/kinds.ts";
import { isClickHouseTested, STEP_NAMES, type StepName, useEditor } from "../state/progress.ts";

export function StepList({ onChoose }: { onChoose(step: number): unknown }) {
  const editor = useEditor();
  const { draft, step, furthestStep } = editor;
  const labels: Record<StepName, string> = {
    connect: "Source",
    select: kindOf(draft.sources[0]).selection.name,
    fields: "Fields",
    dedup: draft.join ? "Join" : "Dedup",
    filter: "Filter",
    transform: "Transform",
    table: "ClickHouse",
    deploy: editor.isEditing ? "Save" : "Deploy",
  };
  const lastOpen = isClickHouseTested(editor) ? furthestStep : Math.min(furthestStep, STEP_NAMES.indexOf("table"));
  return (
    <nav aria-label="Steps" class="wizard-steps">
      <ol>
        {STEP_NAMES.map((name, index) => (
          <li>
            <button
              type="button"
              aria-current={index === step ? "step" : undefined}
              disabled={index > lastOpen}
              onClick={() => onChoose(index)}
            >
              <b aria-hidden="true">{index < lastOpen && index !== step ? <Check /> : index + 1}</b>
              <span>{labels[name]}</span>
            </button>
          </li>
        ))}
      </ol>
    </nav>
  );
}
