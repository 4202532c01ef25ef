import type { Streams } from "../preview/requests.ts";
import { namesOf, sourceFields } from "../preview/samples.ts";
import { type Draft, listOf, type Source, sideOf, type Transform } from "../state/draft.ts";
import { withValue } from "../state/paths.ts";

/** The transform comes after the join, which may have renamed a field of the right side. */
export function joinedName(draft: Draft, source: Source, field: string, samples: Streams[]): string {
  if (sideOf(draft, source) !== "right") return field;
  const left = draft.sources.findIndex((other) => other !== source);
  const isTaken = namesOf(sourceFields(draft.sources[left], samples[left])).includes(field.split(".")[0]);
  return `${draft.join?.right.prefix ?? (isTaken ? `${source.name}_` : "")}${field}`;
}

/** The transform for another prefix. By its old name, a right field that was removed would be loaded after all. */
export function transformFor(prefix: string | undefined, draft: Draft, samples: Streams[]): Transform | undefined {
  const index = draft.sources.findIndex((source) => sideOf(draft, source) === "right");
  const right = draft.sources[index];
  const prefixed = withValue(draft, ["join", "right", "prefix"], prefix);
  const newNames = new Map(
    namesOf(sourceFields(right, samples[index])).map((field) => [
      joinedName(draft, right, field, samples),
      joinedName(prefixed, right, field, samples),
    ]),
  );
  const follow = (name: string) => newNames.get(name) ?? name;
  const { drop, select, rename } = draft.transform ?? {};
  return (
    draft.transform && {
      ...draft.transform,
      ...(drop && { drop: listOf(drop).map(follow) }),
      ...(select && { select: listOf(select).map(follow) }),
      ...(rename && { rename: Object.fromEntries(Object.entries(rename).map(([from, to]) => [follow(from), to])) }),
    }
  );
}
