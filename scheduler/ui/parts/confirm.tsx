import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef } from "preact/hooks";
import { useAction } from "../requests.ts";
import { Button } from "./button.tsx";
import { Failure } from "./notice.tsx";

interface ConfirmProps {
  title: string;
  /** The words on the button that goes ahead. */
  verb: string;
  /** Gets the values of any fields among the children. If it fails, the dialog stays and says why. */
  action(fields: FormData): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** Asks before something that cannot be undone. It opens as it appears. */
export function Confirm({ title, verb, action, onClose, children }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const { run, isBusy, error } = useAction();
  const close = () => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="card confirm" aria-labelledby={titleId} onClose={onClose}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          const fields = new FormData(event.currentTarget);
          void run(() => action(fields).then(close));
        }}
      >
        <h2 id={titleId}>{title}</h2>
        {children}
        <Failure error={error} />
        <div class="row">
          <Button onClick={close}>Cancel</Button>
          <Button tone="danger" submits isBusy={isBusy}>
            {verb}
          </Button>
        </div>
      </form>
    </dialog>
  );
}
