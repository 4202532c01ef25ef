import type { ReplyOf } from "../../../../spec/api/routes.ts";
import type { Draft } from "./draft.ts";
import { type Progress, STEP_NAMES } from "./progress.ts";

/** Offered beside the kinds of source. */
export const JOIN = "join";

const NOTHING_ENTERED = { step: 0, furthestStep: 0, pasted: {}, builders: {} };

/** For a kind of source, or a join. It has no address, so it can connect nowhere. */
export function newProgress(choice: string, cluster: object = {}): Progress {
  const destination = { clickhouse: {} };
  if (choice !== JOIN) {
    const sources = [{ name: choice, [choice]: choice === "kafka" ? cluster : {} }];
    return { ...NOTHING_ENTERED, draft: { name: choice, sources, destination } };
  }
  const sources = ["left", "right"].map((name) => ({ name, kafka: cluster }));
  const join = { left: { source: "left", window: "1h" }, right: { source: "right", window: "7d" } };
  return { ...NOTHING_ENTERED, sharesCluster: true, draft: { sources, join, destination } };
}

export function savedProgress({ pipeline, version }: ReplyOf<"getDefinition">): Progress {
  const draft = pipeline as Draft;
  return {
    ...NOTHING_ENTERED,
    draft,
    version,
    furthestStep: STEP_NAMES.length - 1,
    testedClickHouse: draft.destination.clickhouse,
  };
}
