import { useMemo, useState } from "preact/hooks";
import { unsavedWork } from "../../unsaved.ts";
import { kindOf } from "../kinds/kinds.ts";
import { withSuggestedNames } from "../kinds/names.ts";
import { type Draft, isSame, tidied } from "./draft.ts";
import { withValue } from "./paths.ts";
import type { Editor, Progress } from "./progress.ts";

/** By the name of the pipeline that is edited. */
export const unfinished = unsavedWork<string | undefined, Progress>();

const subjectsOf = ({ sources }: Draft) => sources.map((source) => kindOf(source).subjectOf(source));

export function useProgress(editing: string | undefined, initial: Progress): Editor {
  // Several changes may follow each other before the next render.
  const latest = useMemo(() => ({ progress: unfinished.get(editing) ?? initial }), []);
  const [progress, show] = useState(latest.progress);
  function update(changes: Partial<Progress>): void {
    latest.progress = { ...latest.progress, ...changes };
    // A saved pipeline that was only looked at is loaded afresh the next time.
    if (editing && isSame(tidied(latest.progress.draft), tidied(initial.draft))) unfinished.delete(editing);
    else unfinished.set(editing, latest.progress);
    show(latest.progress);
  }
  return {
    ...progress,
    isEditing: editing !== undefined,
    update,
    set(path, value) {
      const { draft: before, step, furthestStep } = latest.progress;
      const draft = withValue(before, path, value);
      if (editing) return update({ draft });
      // The later steps were checked against other records, so none may be jumped over.
      const readsAnother = !isSame(subjectsOf(draft), subjectsOf(before));
      update({ draft: withSuggestedNames(draft), furthestStep: readsAnother ? step : furthestStep });
    },
  };
}
