import { useLayoutEffect } from "preact/hooks";
import { type Option, plainOptions, Select } from "../controls/choice.tsx";
import { KeyPicker } from "../controls/key-picker.tsx";
import { Beside, EachSource, More, Section } from "../controls/layout.tsx";
import { Duration, TextInput } from "../controls/text.tsx";
import { kindOf } from "../kinds/kinds.ts";
import { Preview } from "../preview/preview.tsx";
import { loadOutcome, type Streams, useOutcome, useSamples } from "../preview/requests.ts";
import { namesOf, sourceFields } from "../preview/samples.ts";
import { hasDedup, isSame, listOf, sideOf } from "../state/draft.ts";
import { type Path, valueAt } from "../state/paths.ts";
import { type Editor, refusal, useEditor } from "../state/progress.ts";
import { Frame } from "./frame.tsx";
import { transformFor } from "./joined-names.ts";
import { suggestDedupKey, suggestJoinKeys } from "./suggested-keys.ts";

const JOIN_TYPES: Option[] = [
  ["", "Drop it (inner join)"],
  ["left", "Keep it, without the right's fields (left join)"],
];
const KEY_META_FIELDS = ["_kafka.key", "_push.hash"];
const WINDOW_HINTS = {
  left: "How long an event waits for its match.",
  right: "How long a record can be matched. For a topic that is a table, give years: 3650d.",
};

function Dedup({ index, fields }: { index: number; fields: string[] }) {
  const source = useEditor().draft.sources[index];
  const at = (key: string) => ["sources", index, "dedup", key];
  const isOff = !hasDedup(source);
  return (
    <>
      <KeyPicker
        label="Dedup key"
        path={at("key")}
        fields={fields}
        metaFields={kindOf(source).metaFields.filter((field) => KEY_META_FIELDS.includes(field))}
        hint={isOff ? "With no key, every record is kept." : "Records that agree in all of these are the same event."}
      />
      <Beside>
        <Duration label="Dedup window" path={at("window")} hint="Such as 15m, 1h or 7d." required disabled={isOff} />
        <Select
          label="Measured by"
          path={at("time_field")}
          options={[["", source.kafka ? "The Kafka timestamp" : "The source's own time"], ...plainOptions(fields)]}
          disabled={isOff}
        />
      </Beside>
    </>
  );
}

function Prefix({ samples }: { samples: Streams[] }) {
  const { draft, set } = useEditor();
  const path = ["join", "right", "prefix"];
  function change(text: string): void {
    const prefix = text || undefined;
    set(["transform"], transformFor(prefix, draft, samples));
    set(path, prefix);
  }
  const value = draft.join?.right.prefix ?? "";
  return (
    <TextInput label="Prefix for right fields" path={path} placeholder="None" isCode value={value} onInput={change} />
  );
}

/** Fills in the keys that the user has neither chosen nor cleared. */
function suggest({ draft, guesses = {}, isEditing, set, update }: Editor, fields: string[][]): void {
  const { sources, join } = draft;
  for (const [index, { dedup }] of sources.entries()) if (!dedup) set(["sources", index, "dedup"], { window: "1h" });
  if (isEditing) return;
  const made = { ...guesses };
  function guess(path: Path, field: string | undefined): void {
    const id = path.join(".");
    if (!isSame(valueAt(draft, path), guesses[id])) return;
    made[id] = field ? [field] : undefined;
    set(path, made[id]);
  }
  if (join) {
    const [left, right] = suggestJoinKeys(fields[0], sources[1].name, fields[1]) ?? [];
    guess(["join", "left", "key"], left);
    guess(["join", "right", "key"], right);
  } else if (kindOf(sources[0]).isContinuous)
    guess(["sources", 0, "dedup", "key"], kindOf(sources[0]).dedupKey ?? suggestDedupKey(sources[0].name, fields[0]));
  update({ guesses: made });
}

function check(editor: Editor) {
  const { join } = editor.draft;
  const keyless = join && (["left", "right"] as const).find((side) => listOf(join[side].key).length === 0);
  if (keyless) throw refusal(["join", keyless, "key"], "Choose the field that the two sides are matched by.");
  return loadOutcome(editor, "dedup");
}

export function DedupStep() {
  const editor = useEditor();
  const { draft, set } = editor;
  const samples = useSamples().value;
  const outcome = useOutcome("dedup");
  const fields = draft.sources.map((source, index) => namesOf(sourceFields(source, samples?.[index])));
  useLayoutEffect(() => samples && suggest(editor, fields), [samples]);
  function clear(): void {
    for (const index of draft.sources.keys()) set(["sources", index, "dedup"], { window: "1h" });
  }
  const shared = {
    check: () => check(editor),
    liveError: outcome.error,
    aside: <Preview streams={outcome} focus={["dedup", "join"]} />,
  };
  if (!draft.join)
    return (
      <Frame
        {...shared}
        title="Drop duplicates"
        intro="The first record with a key is kept. Its repeats within the window are dropped."
        skip={{ hasSettings: draft.sources.some(hasDedup), clear }}
      >
        <EachSource>{(_, index) => <Dedup index={index} fields={fields[index]} />}</EachSource>
      </Frame>
    );
  return (
    <Frame {...shared} title="Join the topics" intro="Each left event meets the latest right record with the same key.">
      <EachSource>
        {(source, index) => {
          const side = sideOf(draft, source) ?? "left";
          return (
            <>
              <KeyPicker label="Join key" path={["join", side, "key"]} fields={fields[index]} />
              <Duration label="Join window" path={["join", side, "window"]} hint={WINDOW_HINTS[side]} required />
              <More title={hasDedup(source) ? "Duplicates are dropped first" : "Drop duplicates first"}>
                <Dedup index={index} fields={fields[index]} />
              </More>
            </>
          );
        }}
      </EachSource>
      <Section title="The result">
        <Beside>
          <Select label="If an event finds no match" path={["join", "type"]} options={JOIN_TYPES} />
          {samples && <Prefix samples={samples} />}
        </Beside>
      </Section>
    </Frame>
  );
}
