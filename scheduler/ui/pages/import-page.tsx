import { FileCode2, FileUp } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import type { ReplyOf } from "../../../spec/api/routes.ts";
import { api } from "../api.ts";
import { Blank } from "../parts/blank.tsx";
import { Button } from "../parts/button.tsx";
import { Failure, Message, Notice } from "../parts/notice.tsx";
import { goTo } from "../place.ts";
import { useLoaded } from "../requests.ts";
import { counted } from "./format.tsx";
import { YamlEditor } from "./yaml-editor.tsx";

async function deploy(yaml: string) {
  const { name } = await api("POST /pipelines", { body: yaml });
  goTo("pipelines", name);
}

function Imported({ result: { yaml, warnings } }: { result: ReplyOf<"importPipeline"> }) {
  return (
    <section class="card stack">
      <h2 class="row page-head">Weir pipeline</h2>
      {warnings.length > 0 && (
        <Notice level="warning">
          <strong>{counted(warnings.length, "thing")} to know before you deploy</strong>
          <ul>
            {warnings.map((warning) => (
              <li>
                <Message text={warning} />
              </li>
            ))}
          </ul>
        </Notice>
      )}
      <YamlEditor key={yaml} initial={yaml} verb="Deploy" save={deploy} />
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
  const [file, setFile] = useState("");
  const [resume, setResume] = useState(false);
  const { value, error } = useLoaded(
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
        <section class="card stack">
          <FileText text={file} onChange={setFile} />
          <label class="ticked">
            <input type="checkbox" checked={resume} onChange={(event) => setResume(event.currentTarget.checked)} />
            <span>
              Resume where GlassFlow stopped
              <small>
                Starts at its consumer group's offsets, as <code>--resume</code> does.
              </small>
            </span>
          </label>
        </section>
        {error ? (
          <section class="card stack">
            <h2 class="row page-head">This file cannot be imported</h2>
            <Failure error={error} />
          </section>
        ) : value ? (
          <Imported result={value} />
        ) : (
          <Blank icon={FileCode2} title="The Weir pipeline appears here">
            You can edit it, check its connections and deploy it.
          </Blank>
        )}
      </div>
    </div>
  );
}
