import { Trash2, Undo2 } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { Button } from "../../parts/button.tsx";

interface FieldRowProps {
  name: string;
  detail?: string;
  isRemoved?: boolean;
  /** Whether its button takes a change back. Otherwise it removes the field. */
  restores?: boolean;
  onPress?(): void;
  children: ComponentChildren;
}

export function FieldRow({ name, detail, isRemoved, restores = isRemoved, onPress, children }: FieldRowProps) {
  return (
    <li class="field-row">
      <div>
        <code>{isRemoved ? <del>{name}</del> : name}</code>
        <small>{isRemoved ? "Removed" : detail}</small>
      </div>
      {children}
      {onPress && (
        <Button
          tone="quiet"
          icon={restores ? Undo2 : Trash2}
          label={`${restores ? "Restore" : "Remove"} ${name}`}
          onClick={onPress}
        />
      )}
    </li>
  );
}

export const FieldRows = ({ headings, children }: { headings: [string, string]; children: ComponentChildren }) => (
  <ul class="field-rows">
    <li class="field-row headings" aria-hidden="true">
      <span>{headings[0]}</span>
      <span>{headings[1]}</span>
    </li>
    {children}
  </ul>
);
