import type { LucideIcon } from "lucide-preact";
import type { FunctionComponent } from "preact";
import { api } from "../../api.ts";
import type { Source } from "../state/draft.ts";
import type { Path } from "../state/paths.ts";
import type { Editor } from "../state/progress.ts";

export interface FormProps {
  source: Source;
  index: number;
  /** The path of a key of this kind's own settings. */
  at(...keys: Path): Path;
}

export interface SourceKind {
  /** Its key in a source of the pipeline's file. */
  key: string;
  label: string;
  summary: string;
  icon: LucideIcon;
  /** The forms of the first two steps. */
  Connection: FunctionComponent<FormProps>;
  Selection: FunctionComponent<FormProps>;
  selection: { name: string; title: string; intro: string };
  /** Fails unless the connection works. */
  test(editor: Editor, index: number): Promise<unknown>;
  /** What it reads, such as a topic, once that is known. The pipeline is named after it. */
  subjectOf(source: Source): string | undefined;
  metaFields: string[];
  /** The key to suggest, where it is known without a look at the fields. */
  dedupKey?: string;
  isContinuous?: boolean;
  /** Whether it has several streams, and knows their keys. */
  hasCatalog?: boolean;
}

/** The draft's sources with nothing that a later step adds. The name lets the server fill in saved secrets. */
export const bareSources = ({ draft, isEditing }: Editor) => ({
  name: isEditing ? draft.name : undefined,
  sources: draft.sources.map(({ fields, filter, dedup, ...source }): Source => source),
});

export const listStreams = (pipeline: Record<string, unknown>) => api("POST /explore/streams", { body: { pipeline } });
