import { useId, useState } from "preact/hooks";
import { isSame, listOf } from "../state/draft.ts";
import type { Path } from "../state/paths.ts";
import { useValue } from "../state/progress.ts";
import { Labelled, type Labelling } from "./labelled.tsx";

export interface TextProps extends Labelling {
  placeholder?: string;
  required?: boolean;
  disabled?: boolean;
  isSecret?: boolean;
  isCode?: boolean;
  pattern?: string;
  /** Makes it a box of several lines. */
  rows?: number;
  suggestions?: string[];
}

export function TextInput(props: TextProps & { value: string; onInput(text: string): void }) {
  const { value, placeholder, required, disabled, pattern, rows, suggestions } = props;
  const listId = useId();
  const shared = {
    ...{ value, placeholder, required, disabled },
    class: props.isCode ? "mono" : undefined,
    spellcheck: false,
    autocapitalize: "off" as const,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => props.onInput(currentTarget.value),
  };
  return (
    <Labelled {...props}>
      {(attributes) => (
        <>
          {rows ? (
            <textarea {...shared} {...attributes} rows={rows} />
          ) : props.isSecret ? (
            <input {...shared} {...attributes} type="password" autocomplete="new-password" />
          ) : (
            <input {...shared} {...attributes} autocomplete="off" pattern={pattern} list={suggestions && listId} />
          )}
          {suggestions && (
            <datalist id={listId}>
              {suggestions.map((suggestion) => (
                <option value={suggestion} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Labelled>
  );
}

/** Between what is typed and what the document holds. */
export interface Notation {
  read(text: string): unknown;
  write?(value: unknown): string;
}

const PLAIN: Notation = { read: (text) => text || undefined };
export const KEEPING_EMPTY: Notation = { read: (text) => text };
export const WHOLE_NUMBER: Notation = { read: (text) => (/^\d+$/.test(text) ? Number(text) : text || undefined) };

/** Commas in brackets, as in a function's arguments or a glob, part nothing. */
export const COMMA_LIST: Notation = {
  read: (text) =>
    text
      .match(/(?:\((?:[^()]|\([^()]*\))*\)|\{[^{}]*\}|[^,])+/g)
      ?.map((item) => item.trim())
      .filter(Boolean),
};

/** Edits the document at `path`. */
export function Text({ notation = PLAIN, ...props }: TextProps & { path: Path; notation?: Notation }) {
  const [value, setValue] = useValue<unknown>(props.path);
  const [typed, setTyped] = useState("");
  const written = notation.write?.(value) ?? listOf(value).join(", ");
  function take(text: string): void {
    setTyped(text);
    setValue(notation.read(text));
  }
  // What was typed stays as it was typed, for as long as it means what the document holds.
  return <TextInput {...props} value={isSame(notation.read(typed), value) ? typed : written} onInput={take} />;
}

export const Duration = (props: TextProps & { path: Path }) => (
  <Text suggestions={["10s", "1m", "15m", "1h", "24h", "7d"]} {...props} />
);
