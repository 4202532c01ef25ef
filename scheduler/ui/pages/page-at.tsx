import type { ComponentChildren } from "preact";
import { Wizard } from "../wizard/wizard.tsx";
import { ImportPage } from "./import-page.tsx";
import { ListPage } from "./list/list-page.tsx";
import { NotFound } from "./not-found.tsx";
import { PipelinePage } from "./pipeline/pipeline-page.tsx";
import { isTab } from "./pipeline/tabs.tsx";

export interface Page {
  /** The tabs of a page share its title, and going between them leaves the focus where it is. */
  title: string;
  section?: "pipelines" | "new" | "import";
  content: ComponentChildren;
}

export function pageAt([section = "pipelines", name, tab = ""]: string[]): Page {
  if (section === "new") return { section, title: "New pipeline", content: <Wizard /> };
  if (section === "import") return { section, title: "Import from GlassFlow", content: <ImportPage /> };
  if (section === "pipelines") {
    if (!name) return { section, title: "Pipelines", content: <ListPage /> };
    if (tab === "wizard") return { section, title: `Edit ${name}`, content: <Wizard key={name} editing={name} /> };
    if (isTab(tab))
      return { section, title: `Pipeline ${name}`, content: <PipelinePage key={name} name={name} tab={tab} /> };
  }
  return { title: "Page not found", content: <NotFound>There is nothing at this address.</NotFound> };
}
