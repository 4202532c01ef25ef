import { Stethoscope, Undo2 } from "lucide-preact";
import { useState } from "preact/hooks";
import type { ReplyOf } from "../../../spec/api/routes.ts";
import { api } from "../api.ts";
import { Button } from "../parts/button.tsx";
import { CodeBlock } from "../parts/code-block.tsx";
import { Failure, Findings, Notice } from "../parts/notice.tsx";
import { useAction } from "../requests.ts";

function CheckReport({ report: { ok, findings, ddl } }: { report: ReplyOf<"check"> }) {
  const remarks = findings.filter(({ level }) => level !== "ok");
  return (
    <div class="stack tight">
      {ok && <Notice level="ok">The check passed: the sources and ClickHouse answer.</Notice>}
      {remarks.length > 0 && <Findings findings={remarks} />}
      {ddl.length > 0 && <CodeBlock title="DDL that a run would begin with" text={ddl.join("\n\n")} />}
    </div>
  );
}

interface EditorProps {
  original: string;
  /** Undefined while the text is the original. */
  edited: string | undefined;
  onEdit(edited: string | undefined): void;
  /** Whether another original is on its way. */
  isStale: boolean;
  /** The words on the button that calls `save`. */
  verb: string;
  save(yaml: string): Promise<unknown>;
}

export function YamlEditor({ original, edited, onEdit, isStale, verb, save }: EditorProps) {
  const yaml = edited ?? original;
  const [checked, setChecked] = useState<{ yaml: string; report?: ReplyOf<"check"> }>();
  const checking = useAction();
  const saving = useAction();
  async function check() {
    saving.clear();
    setChecked(undefined);
    setChecked({ yaml, report: await checking.run(() => api("POST /check", { body: { pipeline: yaml } })) });
  }
  function submit() {
    checking.clear();
    return saving.run(() => save(yaml));
  }
  return (
    <>
      <textarea
        class="file-text"
        aria-label="Pipeline YAML"
        spellcheck={false}
        value={yaml}
        readOnly={isStale || saving.isBusy}
        onInput={({ currentTarget: { value } }) => onEdit(value === original ? undefined : value)}
      />
      <div class="row">
        <Button tone="primary" isBusy={isStale || saving.isBusy} onClick={submit}>
          {verb}
        </Button>
        <Button icon={Stethoscope} isBusy={checking.isBusy} onClick={check}>
          Check
        </Button>
        {edited !== undefined && (
          <Button tone="quiet" icon={Undo2} onClick={() => onEdit(undefined)}>
            Discard edits
          </Button>
        )}
      </div>
      <Failure error={saving.error ?? checking.error} />
      {checked?.report && checked.yaml === yaml && <CheckReport report={checked.report} />}
    </>
  );
}
