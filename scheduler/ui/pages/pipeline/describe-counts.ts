import { whole } from "../format.tsx";
import type { Summary } from "../health.ts";

const FATES = {
  written: "written",
  duplicates: "deduplicated",
  filtered: "filtered",
  expired: "expired",
  dead_letters: "failed",
};

/** Such as "12 read, 10 written, 2 filtered". */
export function describeCounts(counts: Summary["counts"]): string {
  const fates = (Object.keys(FATES) as (keyof typeof FATES)[]).filter((fate) => counts[fate] > 0);
  return [`${whole(counts.read)} read`, ...fates.map((fate) => `${whole(counts[fate])} ${FATES[fate]}`)].join(", ");
}
