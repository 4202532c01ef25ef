import { Rocket, Save } from "lucide-preact";
import { useState } from "preact/hooks";
import { ApiError, api } from "../../api.ts";
import { CodeBlock } from "../../parts/code-block.tsx";
import { Failure, Findings, Notice } from "../../parts/notice.tsx";
import { goTo } from "../../place.ts";
import { Radios } from "../controls/choice.tsx";
import { Beside, More, Section, Waiting } from "../controls/layout.tsx";
import { Text, WHOLE_NUMBER } from "../controls/text.tsx";
import { kindOf } from "../kinds/kinds.ts";
import { samplesOf } from "../preview/requests.ts";
import { hasDedup, tidied } from "../state/draft.ts";
import { type Editor, refusal, useEditor } from "../state/progress.ts";
import { useLive } from "../state/use-live.ts";
import { unfinished } from "../state/use-progress.ts";
import { Frame } from "./frame.tsx";

const SCHEDULES = ["every 15m", "every 1h", "@daily", "0 6 * * 1-5", "manual"];

const checkAll = (editor: Editor, signal?: AbortSignal) =>
  api("POST /check", { body: { pipeline: tidied(editor.draft), samples: samplesOf(editor) }, signal });

async function deploy(editor: Editor): Promise<false> {
  const { isEditing, version } = editor;
  const body = tidied(editor.draft);
  const fault = (await checkAll(editor)).findings.find(({ level }) => level === "error");
  if (fault) throw new ApiError(`Nothing was saved. ${fault.subject}: ${fault.message}`);
  const saving = isEditing
    ? api("PUT /pipelines/{name}", { name: body.name, query: { version }, body })
    : api("POST /pipelines", { body });
  const { name } = await saving.catch((error: ApiError) => {
    if (error.status !== 409) throw error;
    throw isEditing
      ? new ApiError(`${error.message} Press "Start over" to edit it as it is now.`)
      : refusal(["name"], "Another pipeline has this name.");
  });
  unfinished.delete(isEditing ? name : undefined);
  goTo("pipelines", name);
  return false;
}

function Settings() {
  const { draft, isEditing } = useEditor();
  const isContinuous = draft.sources.every((source) => kindOf(source).isContinuous);
  const number = { notation: WHOLE_NUMBER };
  return (
    <>
      <Text label="Pipeline name" path={["name"]} disabled={isEditing} required />
      <Beside>
        <Text
          label="Schedule"
          path={["schedule"]}
          placeholder={isContinuous ? "All the time" : "Once"}
          hint="Or `every 15m`, a cron expression, or `manual`."
          suggestions={SCHEDULES}
        />
        <Text
          label="Time zone"
          path={["timezone"]}
          placeholder="UTC"
          suggestions={Intl.supportedValuesOf("timeZone")}
        />
      </Beside>
      <Beside>
        <Text {...number} label="Replicas" path={["replicas"]} placeholder="1" />
        {draft.sources.some(hasDedup) && (
          <Text {...number} label="Dedup memory (MB)" path={["memory_mb"]} placeholder="A share of 180" />
        )}
        {draft.join && <Text {...number} label="Join memory (MB)" path={["join", "memory_mb"]} placeholder="256" />}
      </Beside>
    </>
  );
}

const TEXTS = [
  { value: "yaml", label: "Pipeline file" },
  { value: "ddl", label: "ClickHouse DDL" },
];

function Deployed({ yaml, ddl, isLoading }: { yaml?: string; ddl?: string[]; isLoading: boolean }) {
  const [shown, show] = useState("yaml");
  const [title, text] = shown === "yaml" ? ["YAML", yaml] : ["SQL", ddl?.join("\n\n")];
  return (
    <aside class="card stack" aria-label="What is deployed" aria-busy={isLoading}>
      <div class="row apart">
        <h2>What is deployed</h2>
        <Radios label="Which text" look="segments" options={TEXTS} value={shown} onChange={show} />
      </div>
      {text ? (
        <CodeBlock title={title} text={text} />
      ) : (
        <p class="preview-blank">{isLoading ? "Working it out…" : "There is nothing to run."}</p>
      )}
    </aside>
  );
}

export function DeployStep() {
  const editor = useEditor();
  const pipeline = tidied(editor.draft);
  const file = useLive((signal) => api("POST /render", { body: { pipeline }, signal }), pipeline);
  const report = useLive((signal) => checkAll(editor, signal), pipeline);
  const findings = report.value?.findings ?? [];
  const passed = findings.filter(({ level }) => level === "ok");
  const concerns = findings.filter(({ level }) => level !== "ok");
  return (
    <Frame
      title={editor.isEditing ? "Review and save" : "Review and deploy"}
      intro={
        editor.isEditing ? "It goes on from where it is, with these changes." : "It starts as soon as it is deployed."
      }
      check={() => deploy(editor)}
      action={editor.isEditing ? { label: "Save", icon: Save } : { label: "Deploy", icon: Rocket }}
      liveError={file.error}
      aside={
        <Deployed yaml={file.value?.yaml} ddl={report.value?.ddl} isLoading={file.isLoading || report.isLoading} />
      }
    >
      <Settings />
      <Section title="Checks">
        {report.isLoading ? (
          <Waiting>Trying the whole pipeline…</Waiting>
        ) : report.error ? (
          <Failure error={report.error} />
        ) : (
          <>
            {concerns.length > 0 ? (
              <Findings findings={concerns} />
            ) : (
              <Notice level="ok">All checks have passed.</Notice>
            )}
            {passed.length > 0 && (
              <More title="What has passed">
                <Findings findings={passed} />
              </More>
            )}
          </>
        )}
      </Section>
    </Frame>
  );
}
