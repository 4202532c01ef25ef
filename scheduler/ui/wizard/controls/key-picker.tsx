import { Notice } from "../../parts/notice.tsx";
import { listOf, type Some, unlessEmpty } from "../state/draft.ts";
import type { Path } from "../state/paths.ts";
import { useValue } from "../state/progress.ts";
import { type Labelling, useNote } from "./labelled.tsx";

/** Picks the fields of a key. They are numbered, because a join pairs them in order. */
export function KeyPicker(props: Labelling & { path: Path; fields: string[]; metaFields?: string[] }) {
  const [value, setValue] = useValue<Some<string>>(props.path);
  const { attributes, note } = useNote(props);
  const key = listOf(value);
  const offered = [...props.fields, ...(props.metaFields ?? [])];
  const absent = props.fields.length > 0 ? key.filter((field) => !offered.includes(field)) : [];
  const toggle = (field: string) =>
    setValue(unlessEmpty(key.includes(field) ? key.filter((other) => other !== field) : [...key, field]));
  return (
    <fieldset class="control">
      <legend>{props.label}</legend>
      <div class="key-fields">
        {[...new Set([...offered, ...key])].map((field) => (
          <label key={field} class="mono">
            <input type="checkbox" {...attributes} checked={key.includes(field)} onChange={() => toggle(field)} />
            {field}
            {key.length > 1 && key.includes(field) && <b aria-hidden="true">{key.indexOf(field) + 1}</b>}
          </label>
        ))}
      </div>
      {note}
      {absent.length > 0 && <Notice level="warning">No sample record has {absent.join(" or ")}.</Notice>}
    </fieldset>
  );
}
