import type { ComponentChildren } from "preact";
import { useContext, useId } from "preact/hooks";
import { Message } from "../../parts/notice.tsx";
import { faultAt, type Path } from "../state/paths.ts";
import { FaultsContext } from "../state/progress.ts";

export interface Labelling {
  label: string;
  /** In a list whose columns say what each control is. */
  hidesLabel?: boolean;
  hint?: string;
  path?: Path;
}

/** The server's messages go on from a key's name, as in "is required". */
const asSentence = (message: string) => (/^(must|is|needs|cannot|does) /.test(message) ? `This ${message}` : message);

/** The line under a control, which is its fault or else its hint, and the attributes that tie the two. */
export function useNote({ path, hint }: Pick<Labelling, "path" | "hint">) {
  const id = useId();
  const faults = useContext(FaultsContext);
  const fault = path && faultAt(faults, path);
  const text = fault ? asSentence(fault.message) : hint;
  return {
    attributes: { "aria-invalid": Boolean(fault), "aria-describedby": text ? id : undefined },
    note: text && (
      <p id={id} class={fault ? "control-note faulty" : "control-note"} aria-live="polite">
        <Message text={text} />
      </p>
    ),
  };
}

type Attributes = ReturnType<typeof useNote>["attributes"] & { id: string };

export function Labelled(props: Labelling & { children(attributes: Attributes): ComponentChildren }) {
  const id = useId();
  const { attributes, note } = useNote(props);
  return (
    <div class="control">
      <label for={id} class={props.hidesLabel ? "unseen" : undefined}>
        {props.label}
      </label>
      {props.children({ id, ...attributes })}
      {note}
    </div>
  );
}
