import type { Knex } from "knex";
import { idSpanMs } from "../../connector/engine/records/row-ids.ts";
import { type Counts, sumCounts } from "../counts.ts";
import { batchAfter } from "../replicas/share.ts";
import type { Run } from "../runtime/run.ts";
import { addDeadLetters, deleteDeadLetters, keepsDeadLetters } from "../store/dead-letters.ts";
import { type Fence, updateFenced } from "../store/leases.ts";
import type { Activity, Intent, PipelineRow, Progress } from "../store/pipelines.ts";
import { reclaimSpace } from "../store/reclaim.ts";
import { countInRun } from "../store/runs.ts";
import { addSample } from "../store/samples.ts";
import { Draft } from "./draft.ts";

/** A replica's record of its batches, in Postgres. Every write is fenced by the lease. */
export class StoreLedger {
  progress: Progress;
  totals: Counts;
  private lastBegun: Draft | undefined;

  constructor(
    private readonly db: Knex,
    private readonly fence: Fence,
    pipeline: PipelineRow,
    private readonly run: Pick<Run, "id" | "counts" | "webhook"> | undefined,
  ) {
    this.progress = pipeline.progress;
    this.totals = sumCounts(pipeline.counts);
    if (run) run.counts.waiting = this.totals.waiting;
  }

  /** The batch after the last one begun, which may still be on its way. */
  begin(version: number): Draft {
    const last = this.lastBegun;
    const batch = batchAfter(Math.max(this.progress.batch, last?.intent.batch ?? 0), this.progress.share);
    this.lastBegun = Draft.begin(batch, version, Math.max(Date.now(), this.progress.idMs, last ? idEndMs(last) : 0));
    return this.lastBegun;
  }

  async writeIntent(draft: Draft, db: Knex): Promise<void> {
    const { intent, needsSpool } = draft;
    await updateFenced(db, this.fence, {
      pending: intent,
      spool: needsSpool ? await draft.spool.packed() : null,
    });
  }

  async amendIntent(intent: Intent): Promise<void> {
    await updateFenced(this.db, this.fence, { pending: intent });
  }

  /** Positions, counts and dead letters move together or not at all. */
  async commit(draft: Draft, activity: Activity, lag: number | null): Promise<void> {
    const { intent, outcome, deadLetters, waiting = this.totals.waiting } = draft;
    const { fence, run } = this;
    const progress = {
      ...this.progress,
      batch: intent.batch,
      idMs: idEndMs(draft),
      positions: { ...this.progress.positions, ...intent.positions },
    };
    const totals = { ...sumCounts(this.totals, outcome), waiting };
    const runCounts = { ...sumCounts(run?.counts ?? {}, outcome), waiting };
    const areFirstLetters = deadLetters.length > 0 && !(await keepsDeadLetters(this.db, fence.id));
    await this.db.transaction(async (transaction) => {
      await updateFenced(transaction, fence, {
        progress,
        pending: null,
        spool: null,
        counts: totals,
        activity,
        lag,
        last_error: null,
        waiting_since: null,
      });
      // In this order, every replica locks its pipeline's row before the sample's.
      await addDeadLetters(transaction, fence.id, deadLetters);
      await addSample(transaction, fence.id, outcome);
      if (intent.replayedIds.length > 0)
        await deleteDeadLetters(transaction, { pipeline: fence.id, ids: intent.replayedIds });
      if (run && Object.values(outcome).some(Boolean)) await countInRun(transaction, run.id, runCounts);
    });
    this.progress = progress;
    this.totals = totals;
    if (run) run.counts = runCounts;
    if (areFirstLetters)
      run?.webhook.say("dead_letters", `It has dead letters, the first because ${deadLetters[0].reason}`);
    await reclaimSpace(this.db, draft.spool.size);
  }

  /** Leaves no batch pending. */
  async save(changes: Partial<Progress>, db = this.db): Promise<void> {
    const progress = { ...this.progress, ...changes };
    await updateFenced(db, this.fence, { progress, pending: null, spool: null });
    this.progress = progress;
  }
}

const idEndMs = ({ intent, counts }: Draft) => intent.timeMs + idSpanMs(counts.read + 1);
