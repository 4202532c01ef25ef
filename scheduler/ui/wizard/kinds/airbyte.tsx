import { Plug } from "lucide-preact";
import { Radios } from "../controls/choice.tsx";
import { KEEPING_EMPTY, type Notation, Text } from "../controls/text.tsx";
import { listOf, type Source } from "../state/draft.ts";
import { valueAt } from "../state/paths.ts";
import { type Editor, refusal, useEditor, useValue } from "../state/progress.ts";
import { AllowedNotice, useAllowed } from "./allowed.tsx";
import type { FormProps, SourceKind } from "./kind.ts";
import { listAllStreams, StreamPicker } from "./stream-picker.tsx";

const RUNNERS = [
  { value: "command", label: "A program" },
  { value: "image", label: "A container image" },
];

const WORDS: Notation = { ...KEEPING_EMPTY, write: (value) => listOf(value).join(" ") };

/** Text that is no JSON yet is kept as text. */
const JSON_OBJECT: Notation = {
  read(text) {
    try {
      return text.trim() ? JSON.parse(text) : undefined;
    } catch {
      return text;
    }
  },
  write: (value) => (typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "")),
};

function Connection({ at }: FormProps) {
  const { set } = useEditor();
  const [image] = useValue<string>(at("image"));
  const runner = image === undefined ? "command" : "image";
  const allowed = useAllowed(`${runner}s`);
  function choose(chosen: string): void {
    set(at(runner), undefined);
    set(at(chosen), "");
  }
  const wording =
    runner === "image"
      ? { label: "Image", placeholder: "airbyte/source-faker:6" }
      : { label: "Command", placeholder: "source-faker" };
  return (
    <>
      <Radios label="How the source runs" look="segments" options={RUNNERS} value={runner} onChange={choose} />
      <Text key={runner} {...wording} path={at(runner)} notation={WORDS} suggestions={allowed} required isCode />
      <AllowedNotice what={`${runner}s`} allowed={allowed} />
      <Text
        label="Configuration"
        path={at("config")}
        notation={JSON_OBJECT}
        placeholder={'{ "api_key": "…" }'}
        hint="The source's settings, as JSON. Its own documentation lists them."
        rows={6}
        isCode
      />
    </>
  );
}

async function test(editor: Editor, index: number) {
  const config = ["sources", index, "airbyte", "config"];
  if (typeof valueAt(editor.draft, config) === "string") throw refusal(config, "This is not a JSON object.");
  return listAllStreams(editor, index, ["sources", index, "airbyte", "streams"]);
}

function subjectOf({ airbyte }: Source): string | undefined {
  const { command, image } = Object(airbyte);
  return /source-([\w-]+)/.exec(command ?? image ?? "")?.[1];
}

export const airbyte: SourceKind = {
  key: "airbyte",
  label: "Airbyte source",
  summary: "Any of its connectors",
  icon: Plug,
  Connection,
  Selection: ({ index, at }) => <StreamPicker index={index} path={at("streams")} noun="streams" />,
  selection: { name: "Streams", title: "Choose the streams", intro: "Each gets a table of its own in ClickHouse." },
  test,
  subjectOf,
  metaFields: ["_airbyte.extracted_at"],
  hasCatalog: true,
};
