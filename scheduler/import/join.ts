import type { Join } from "../../spec/glassflow.ts";
import { durationOf } from "./duration.ts";
import { sourceName } from "./sources.ts";

/** With a prefix, a right field's name does not depend on what the left record happens to hold. */
export const rightPrefix = ({ right_source }: Join) => `${right_source.source_id.replace(/\W/g, "_")}__`;

const sideOf = ({ source_id, key, time_window }: Join["left_source"]) => ({
  source: sourceName(source_id),
  key: [key].flat(),
  window: durationOf(time_window),
});

export const joinOf = (join: Join) => ({
  type: "inner",
  left: sideOf(join.left_source),
  right: { ...sideOf(join.right_source), prefix: rightPrefix(join) },
});
