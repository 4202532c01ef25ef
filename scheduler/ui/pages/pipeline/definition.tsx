import { WandSparkles } from "lucide-preact";
import { useState } from "preact/hooks";
import { HIDDEN } from "../../../../spec/api/hidden.ts";
import { api } from "../../api.ts";
import { LoadState } from "../../parts/blank.tsx";
import { Button } from "../../parts/button.tsx";
import { Notice } from "../../parts/notice.tsx";
import { linkTo } from "../../place.ts";
import { useLoaded } from "../../requests.ts";
import { YamlEditor } from "../yaml-editor.tsx";
import type { TabProps } from "./tabs.tsx";

export function Definition({ pipeline: { name, version: latest }, onChange }: TabProps) {
  const loaded = useLoaded((signal) => api("GET /pipelines/{name}/definition", { name, signal }), name);
  const [outcome, setOutcome] = useState<string>();
  if (!loaded.value) return <LoadState of={loaded} />;
  const { yaml, version } = loaded.value;
  async function save(body: string) {
    setOutcome(undefined);
    const saved = await api("PUT /pipelines/{name}", { name, query: { version }, body });
    setOutcome(saved.changed ? `Saved as version ${saved.version}.` : "Nothing has changed.");
    loaded.reload();
    onChange();
  }
  return (
    <section class="card stack">
      <div class="row apart">
        <div>
          <h2>Version {version}</h2>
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
            <Button isSmall onClick={loaded.reload}>
              Load version {latest}
            </Button>
          </div>
        </Notice>
      )}
      <YamlEditor key={version} initial={yaml} verb="Save" save={save} />
      {outcome && <Notice level="ok">{outcome}</Notice>}
    </section>
  );
}
