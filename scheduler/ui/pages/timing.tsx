import { When } from "./format.tsx";
import type { Summary } from "./health.ts";

/** When a pipeline will next run, or else when it last wrote. */
export function Timing({ pipeline: { state, next_run_at, last_batch_at } }: { pipeline: Summary }) {
  if (state === "queued") return <>Waits for its turn</>;
  if (next_run_at && state !== "paused" && state !== "running" && Date.parse(next_run_at) > Date.now() + 5000)
    return (
      <>
        Next run <When at={next_run_at} />
      </>
    );
  if (!last_batch_at) return <>No batch yet</>;
  return (
    <>
      Last batch <When at={last_batch_at} />
    </>
  );
}
