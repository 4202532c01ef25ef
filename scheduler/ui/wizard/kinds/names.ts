import { type Draft, sideOf } from "../state/draft.ts";
import { withValue } from "../state/paths.ts";
import { kindOf } from "./kinds.ts";

/** It has to do for a pipeline, and for a table with no quotes around it. */
const asName = (subject = "") =>
  subject
    .replace(/\W+/g, "_")
    .replace(/^_+|_+$/g, "")
    .slice(0, 90);

/** Names each source after what it reads. The pipeline and its table follow the first, until they are given names. */
export function withSuggestedNames(original: Draft): Draft {
  let draft = original;
  for (const [index, source] of original.sources.entries()) {
    const kind = kindOf(source);
    const stem = asName(kind.subjectOf(source));
    const name = draft.sources.slice(0, index).some((other) => other.name === stem) ? `${stem}_${index + 1}` : stem;
    if (!stem || name === source.name) continue;
    const side = sideOf(original, source);
    draft = withValue(draft, ["sources", index, "name"], name);
    if (side) draft = withValue(draft, ["join", side, "source"], name);
    if (index > 0) continue;
    const follows = (given = source.name) => given === source.name;
    if (follows(draft.name)) draft = { ...draft, name };
    if (follows(draft.destination.table) && !kind.hasCatalog) draft = withValue(draft, ["destination", "table"], name);
  }
  return draft;
}
