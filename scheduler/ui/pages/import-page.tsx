import { FileCode2, FileUp } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { api } from "../api.ts";
import { Blank } from "../parts/blank.tsx";
import { Button } from "../parts/button.tsx";
import { Failure, Message, Notice } from "../parts/notice.tsx";
import { goTo } from "../place.ts";
import { useLoaded } from "../requests.ts";
import { unsavedWork, useUnsaved } from "../unsaved.ts";
import { counted } from "./format.tsx";
import { YamlEditor } from "./yaml-editor.tsx";

interface Work {
  file: string;
  resume: boolean;
  edited?: string;
}

const NOTHING: Work = { file: "", resume: false };
const unfinished = unsavedWork<"import", Work>();
const RESUME = "Resume where GlassFlow stopped";

/** The words are the command's, which has a flag where this page has a checkbox. */
const forThePage = (text: string) =>
  text.replace("Import with --resume", `Tick "${RESUME}"`).replace(/^--resume/, "Resuming");

function Imported({ warnings, children }: { warnings: string[]; children: ComponentChildren }) {
  return (
    <section class="card stack">
      <h2 class="row page-head">Weir pipeline</h2>
      {warnings.length > 0 && (
        <Notice level="warning">
          <strong>{counted(warnings.length, "thing")} to know before you deploy</strong>
          <ul>
            {warnings.map((warning) => (
              <li>
                <Message text={forThePage(warning)} />
              </li>
            ))}
          </ul>
        </Notice>
      )}
      {children}
    </section>
  );
}

function FileText({ text, onChange }: { text: string; onChange(text: string): void }) {
  const picker = useRef<HTMLInputElement>(null);
  const [isDropping, setIsDropping] = useState(false);
  const read = (files?: FileList | null) => files?.[0]?.text().then(onChange);
  return (
    <div class={isDropping ? "stack is-dropping" : "stack"}>
      <div class="row apart">
        <h2>GlassFlow file</h2>
        <Button icon={FileUp} onClick={() => picker.current?.click()}>
          Choose a file
        </Button>
        <input ref={picker} type="file" hidden onChange={(event) => read(event.currentTarget.files)} />
      </div>
      <textarea
        class="file-text"
        aria-label="GlassFlow file"
        placeholder="Paste its JSON or YAML, or drop the file here."
        spellcheck={false}
        value={text}
        onInput={(event) => onChange(event.currentTarget.value)}
        onDragOver={(event) => {
          event.preventDefault();
          setIsDropping(true);
        }}
        onDragLeave={() => setIsDropping(false)}
        onDrop={(event) => {
          setIsDropping(false);
          if (read(event.dataTransfer?.files)) event.preventDefault();
        }}
      />
    </div>
  );
}

export function ImportPage() {
  const [work = NOTHING, keep] = useUnsaved(unfinished, "import");
  const { file, resume, edited } = work;
  function change(changes: Partial<Work>): void {
    const changed = { ...work, ...changes };
    keep(changed.file || changed.resume ? changed : undefined);
  }
  async function deploy(yaml: string) {
    const { name } = await api("POST /pipelines", { body: yaml });
    keep(undefined);
    goTo("pipelines", name);
  }
  const { value, error, isLoading } = useLoaded(
    async (signal) => (file.trim() ? api("POST /import", { body: { file, resume }, signal }) : undefined),
    [file, resume],
    { afterMs: 200 },
  );
  return (
    <div class="stack">
      <div>
        <h1 class="row page-head">Import from GlassFlow</h1>
        <p class="muted">Turn a V2 or V3 pipeline into a Weir one. Nothing is saved until you deploy.</p>
      </div>
      <div class="import-panes">
        <fieldset class="card stack" aria-label="What to import" disabled={edited !== undefined}>
          <FileText text={file} onChange={(text) => change({ file: text })} />
          <label class="ticked">
            <input
              type="checkbox"
              checked={resume}
              onChange={(event) => change({ resume: event.currentTarget.checked })}
            />
            <span>
              {RESUME}
              <small>Starts at its consumer group's offsets.</small>
            </span>
          </label>
          {edited !== undefined && (
            <Notice level="info">A change here would replace your edits. To make one, press "Discard edits".</Notice>
          )}
        </fieldset>
        {error ? (
          <section class="card stack">
            <h2 class="row page-head">This file cannot be imported</h2>
            <Failure error={error} />
          </section>
        ) : value ? (
          <Imported warnings={value.warnings}>
            <YamlEditor
              original={forThePage(value.yaml)}
              edited={edited}
              onEdit={(text) => change({ edited: text })}
              isStale={isLoading}
              verb="Deploy"
              save={deploy}
            />
          </Imported>
        ) : (
          <Blank icon={FileCode2} title="The Weir pipeline appears here">
            You can edit it, check its connections and deploy it.
          </Blank>
        )}
      </div>
    </div>
  );
}
