import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { Path } from "../state/paths.ts";
import { useValue } from "../state/progress.ts";
import { Labelled, type Labelling } from "./labelled.tsx";

export type Option = [value: string, label: string];
export const plainOptions = (values: string[]) => values.map((value): Option => [value, value]);

interface SelectProps extends Labelling {
  options: Option[];
  required?: boolean;
  disabled?: boolean;
}

export function SelectInput(props: SelectProps & { value: string; onChange(value: string): void }) {
  const { options, value, required, disabled } = props;
  // A saved pipeline may have a value that is not on offer.
  const all = options.some(([offered]) => offered === value) ? options : [...options, [value, value]];
  return (
    <Labelled {...props}>
      {(attributes) => (
        <select
          {...{ ...attributes, value, required, disabled }}
          onChange={({ currentTarget }) => props.onChange(currentTarget.value)}
        >
          {all.map(([offered, label]) => (
            <option key={offered} value={offered}>
              {label}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

/** Edits the document at `path`. The option "" leaves the key out. */
export function Select(props: SelectProps & { path: Path }) {
  const [value = "", setValue] = useValue<string>(props.path);
  return <SelectInput {...props} value={value} onChange={(chosen) => setValue(chosen || undefined)} />;
}

export function Checkbox(props: { checked: boolean; onChange(checked: boolean): void; children: ComponentChildren }) {
  return (
    <label class="tick">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.children}
    </label>
  );
}

interface RadiosProps {
  label: string;
  look: "tiles" | "segments";
  options: { value: string; label: ComponentChildren; summary?: string; icon?: LucideIcon }[];
  value: string;
  onChange(value: string): void;
}

export function Radios({ label, look, options, value, onChange }: RadiosProps) {
  const name = useId();
  return (
    <div role="radiogroup" aria-label={label} class={`radios-as-${look}`}>
      {options.map(({ icon: Icon, ...option }) => (
        <label key={option.value} class={`radio-option in-${look}`}>
          <input type="radio" name={name} checked={option.value === value} onChange={() => onChange(option.value)} />
          {Icon && <Icon aria-hidden="true" />}
          <span>{option.label}</span>
          {option.summary && <small>{option.summary}</small>}
        </label>
      ))}
    </div>
  );
}
