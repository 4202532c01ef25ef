import { WandSparkles } from "lucide-preact";
import { useState } from "preact/hooks";
import { HIDDEN } from "../../../../spec/api/hidden.ts";
import { api } from "../../api.ts";
import { LoadState } from "../../parts/blank.tsx";
import { Button } from "../../parts/button.tsx";
import { Notice } from "../../parts/notice.tsx";
import { linkTo } from "../../place.ts";
import { useLoaded } from "../../requests.ts";
import { unsavedWork, useUnsaved } from "../../unsaved.ts";
import { YamlEditor } from "../yaml-editor.tsx";
import type { TabProps } from "./tabs.tsx";

/** By pipeline, each with the version that it was made from. */
const edits = unsavedWork<string, { yaml: string; version: number }>();

export function Definition({ pipeline: { name, version: latest }, onChange }: TabProps) {
  const loaded = useLoaded((signal) => api("GET /pipelines/{name}/definition", { name, signal }), name);
  const [outcome, setOutcome] = useState<string>();
  const [edit, setEdit] = useUnsaved(edits, name);
  if (!loaded.value) return <LoadState of={loaded} />;
  const { yaml } = loaded.value;
  const { version } = edit ?? loaded.value;
  function loadLatest(): void {
    setEdit(undefined);
    loaded.reload();
  }
  function change(edited: string | undefined): void {
    setOutcome(undefined);
    setEdit(edited === undefined ? undefined : { yaml: edited, version });
  }
  async function save(body: string) {
    setOutcome(undefined);
    const saved = await api("PUT /pipelines/{name}", { name, query: { version }, body });
    setOutcome(saved.changed ? `Saved as version ${saved.version}.` : "Nothing has changed.");
    loadLatest();
    onChange();
  }
  return (
    <section class="card stack">
      <div class="row apart">
        <div>
          <h2>
            Version {version}
            {edit && ", with unsaved edits"}
          </h2>
          <small>
            Saving keeps positions and windows.
            {yaml.includes(HIDDEN) && ` ${HIDDEN} keeps a secret as long as its connection is unchanged.`}
          </small>
        </div>
        <a class="button" href={linkTo("pipelines", name, "wizard")}>
          <WandSparkles aria-hidden="true" /> Edit in the wizard
        </a>
      </div>
      {latest > version && !loaded.isLoading && (
        <Notice level="warning">
          <div class="row apart">
            Version {latest} has been saved elsewhere. Loading it drops your edits.
            <Button isSmall onClick={loadLatest}>
              Load version {latest}
            </Button>
          </div>
        </Notice>
      )}
      <YamlEditor
        original={yaml}
        edited={edit?.yaml}
        onEdit={change}
        isStale={loaded.isLoading}
        verb="Save"
        save={save}
      />
      {outcome && <Notice level="ok">{outcome}</Notice>}
    </section>
  );
}
