import { ArrowLeft, ArrowRight, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { ApiError } from "../../api.ts";
import { Button } from "../../parts/button.tsx";
import { Failure } from "../../parts/notice.tsx";
import { useAction } from "../../requests.ts";
import { FaultsContext, useEditor } from "../state/progress.ts";
import { StepList } from "./step-list.tsx";

interface FrameProps {
  title: string;
  intro: string;
  /** Throws if the step is not right. False means that the wizard is not to go on, though nothing is wrong. */
  check(): Promise<unknown>;
  action?: { label: string; icon?: LucideIcon };
  /** For an optional step. `clear` takes out what it has added, if it has. */
  skip?: { hasSettings: boolean; clear(): void };
  /** What the live preview has met. */
  liveError?: ApiError;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

const CONTINUE = { label: "Continue" };

/** What all steps share: the list of steps, a form that checks itself before it is left forwards, and its buttons. */
export function Frame({ title, intro, check, action = CONTINUE, skip, liveError, aside, children }: FrameProps) {
  const { draft, pasted, step, furthestStep, update } = useEditor();
  const checking = useAction();
  const form = useRef<HTMLFormElement>(null);
  const find = (selector: string) => form.current?.querySelector<HTMLElement>(selector);
  // What was checked must still be what is on the page, when a slow answer comes.
  const shownDraft = useRef<unknown>(draft);
  shownDraft.current = draft;

  useEffect(() => {
    scrollTo(0, 0);
    (find(":is(input, select):invalid") ?? find("h2"))?.focus({ preventScroll: true });
    return () => {
      shownDraft.current = undefined;
    };
  }, []);
  useLayoutEffect(() => {
    if (checking.error) checking.clear();
  }, [draft, pasted]);
  useEffect(() => {
    const marked = checking.error && find("[aria-invalid=true]");
    marked?.closest("details")?.setAttribute("open", "");
    marked?.focus();
  }, [checking.error]);

  const open = (target: number) => update({ step: target, furthestStep: Math.max(furthestStep, target) });
  async function goTo(target: number): Promise<void> {
    if (target <= step) return open(target);
    if (checking.isBusy || !form.current?.reportValidity()) return;
    const goesOn = await checking.run(async () => (await check()) !== false);
    if (goesOn && shownDraft.current === draft) open(target);
  }
  function submit(event: Event): void {
    event.preventDefault();
    void goTo(step + 1);
  }
  // A browser goes on by itself only from an input.
  function submitOnEnter(event: KeyboardEvent): void {
    if (event.key === "Enter" && (event.target as Element).matches("h2, select")) submit(event);
  }
  function skipStep(): void {
    skip?.clear();
    open(step + 1);
  }

  return (
    <>
      <StepList onChoose={goTo} />
      <div class="wizard-panes">
        <form ref={form} class="card stack wizard-form" onSubmit={submit} onKeyDown={submitOnEnter}>
          <div>
            <h2 tabIndex={-1}>{title}</h2>
            <p class="muted">{intro}</p>
          </div>
          <FaultsContext.Provider value={(checking.error ?? liveError)?.fields ?? []}>
            {children}
          </FaultsContext.Provider>
          <Failure error={checking.error} />
          <div class="row wizard-buttons">
            {step > 0 && (
              <Button tone="quiet" icon={ArrowLeft} onClick={() => open(step - 1)}>
                Back
              </Button>
            )}
            {skip && <Button onClick={skipStep}>{skip.hasSettings ? "Clear and skip" : "Skip"}</Button>}
            <Button tone="primary" submits icon={action.icon} isBusy={checking.isBusy}>
              {action.label}
              {!action.icon && !checking.isBusy && <ArrowRight aria-hidden="true" />}
            </Button>
          </div>
        </form>
        {aside}
      </div>
    </>
  );
}
