import { Eraser } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Button } from "../../parts/button.tsx";
import { Adder } from "../controls/adder.tsx";
import { FieldRow, FieldRows } from "../controls/field-row.tsx";
import { Section } from "../controls/layout.tsx";
import { KEEPING_EMPTY, Text, TextInput } from "../controls/text.tsx";
import { referenceTo } from "../filter/conditions.ts";
import { Preview } from "../preview/preview.tsx";
import { loadOutcome, useOutcome } from "../preview/requests.ts";
import { type Field, fieldsOf, namesOf } from "../preview/samples.ts";
import { isEmpty, listOf, tidied } from "../state/draft.ts";
import { valueAt, withValue } from "../state/paths.ts";
import { useEditor } from "../state/progress.ts";
import { isRemoved, withRemoval, withRename } from "../state/removal.ts";
import { Frame } from "./frame.tsx";

function Incoming({ fields }: { fields: Field[] }) {
  const { draft, set } = useEditor();
  const { transform = {} } = draft;
  // A saved transform may name fields that the sample lacks.
  const renamed = Object.entries(transform.rename ?? {});
  const dropped = listOf(transform.drop).filter((name) => !renamed.some(([, to]) => to === name));
  const names = new Set([...namesOf(fields), ...renamed.map(([from]) => from), ...dropped]);
  return (
    <FieldRows headings={["Field", "Rename to"]}>
      {[...names].map((name) => {
        const path = ["transform", "rename", name];
        const isGone = isRemoved(transform, name);
        const to = valueAt(draft, path) as string | undefined;
        const restores = isGone || to !== undefined;
        return (
          <FieldRow
            key={name}
            name={name}
            detail={fields.find((field) => field.name === name)?.example}
            isRemoved={isGone}
            restores={restores}
            onPress={() => set(["transform"], withRemoval(transform, name, !restores))}
          >
            <TextInput
              label={`Rename ${name} to`}
              hidesLabel
              path={path}
              placeholder={isGone ? undefined : "No change"}
              // A name that is being typed may pass through that of a removed field.
              disabled={isGone && to === undefined}
              isCode
              value={to ?? ""}
              onInput={(typed) => set(["transform"], withRename(transform, name, typed))}
            />
          </FieldRow>
        );
      })}
    </FieldRows>
  );
}

function Computed({ fields }: { fields: Field[] }) {
  const { draft, set } = useEditor();
  const names = Object.keys(draft.transform?.set ?? {});
  const pathOf = (name: string) => ["transform", "set", name];
  const list = useRef<HTMLDivElement>(null);
  const [added, setAdded] = useState<{ name: string }>();
  useEffect(() => added && list.current?.querySelectorAll("input")[names.indexOf(added.name)]?.focus(), [added]);
  function add(name: string): void {
    const field = fields.find((other) => other.name === name);
    if (!names.includes(name)) set(pathOf(name), field ? referenceTo(name, field.is_nested) : "");
    setAdded({ name });
  }
  return (
    <Section title="Computed fields">
      {names.length > 0 && (
        <div ref={list}>
          <FieldRows headings={["Field", "Expression"]}>
            {names.map((name) => (
              <FieldRow key={name} name={name} onPress={() => set(pathOf(name), undefined)}>
                <Text
                  label={`Expression for ${name}`}
                  hidesLabel
                  path={pathOf(name)}
                  notation={KEEPING_EMPTY}
                  placeholder="lower(email)"
                  required
                  isCode
                />
              </FieldRow>
            ))}
          </FieldRows>
        </div>
      )}
      <Adder label="Compute a field" suggestions={namesOf(fields)} onAdd={add} />
      <p class="control-note">
        Such as <code>price * quantity</code>, <code>lower(email)</code> or <code>coupon ?? "none"</code>. An expression
        reads the fields by their old names.
      </p>
    </Section>
  );
}

export function TransformStep() {
  const editor = useEditor();
  const { draft, set } = editor;
  const fields = fieldsOf(useOutcome("filter").value);
  const outcome = useOutcome("transform");
  const { transform } = tidied(draft);
  // Skipping keeps the removals, which may have been made with the fields.
  function clear(): void {
    const renamed = Object.keys(transform?.rename ?? {});
    const restored = renamed.reduce((last, field) => withRename(last, field, ""), transform);
    set(["transform"], withValue(restored, ["set"], undefined));
  }
  return (
    <Frame
      title="Reshape the records"
      intro="Rename fields, remove them, or compute new ones."
      check={() => loadOutcome(editor, "transform")}
      skip={{ hasSettings: !isEmpty(transform?.set) || !isEmpty(transform?.rename), clear }}
      liveError={outcome.error}
      aside={<Preview streams={outcome} focus={["transform"]} />}
    >
      <Incoming fields={fields} />
      <Computed fields={fields} />
      {transform && (
        <div>
          <Button isSmall icon={Eraser} onClick={() => set(["transform"], undefined)}>
            Undo all changes
          </Button>
        </div>
      )}
    </Frame>
  );
}
