import { qualified, type TableName } from "../../connector/engine/clickhouse/sql.ts";
import type { ClaimBudget } from "../../connector/engine/dedup/budget.ts";
import { Sameness } from "../../connector/engine/dedup/fingerprint.ts";
import { tableClaims } from "../../connector/engine/dedup/table-claims.ts";
import { DedupWindow } from "../../connector/engine/dedup/window.ts";
import { Claim, claimTime, hasKey } from "../../connector/engine/dedup/window-index.ts";
import type { Span } from "../../connector/engine/records/json-input.ts";
import type { RowBatch } from "../../connector/engine/records/row-batch.ts";
import type { RowShape } from "../../connector/engine/records/row-encoder.ts";
import type { TableSpec } from "../../connector/engine/tables/design.ts";
import { planTable } from "../../connector/engine/tables/evolve.ts";
import { WINDOW_KEY, WINDOW_TIME } from "../../connector/engine/tables/layout.ts";
import { Site } from "../../connector/engine/tables/site.ts";
import { applyChange, STEP_SETTINGS } from "../../connector/engine/tables/steps.ts";
import type { WindowConfig } from "../../spec/pipeline.ts";
import type { Peers } from "../replicas/peers.ts";
import { ownsBatch, ownsStoredKey, splitOf } from "../replicas/share.ts";
import type { Expiry, Progress } from "../store/pipelines.ts";

const LATENESS_MS_MIN = 3_600_000;
const BATCH = "batch";
const WATERMARK_SAMPLES = 64;

export const keptMsOf = ({ window, lateness }: WindowConfig) =>
  window + (lateness ?? Math.max(window, LATENESS_MS_MIN));

export const windowShape = (
  { key, time_field }: WindowConfig,
  spanOf: (field: string) => Span,
): RowShape["window"] => ({
  key: key.map((field) => [field]),
  timePath: time_field ? [time_field] : undefined,
  // A key must not change its meaning when its column is added or widened.
  sameness: Sameness.Loose,
  spanOf: ([field]) => spanOf(field),
});

export async function planWindowTable(site: Site, table: TableName) {
  const spec: TableSpec = {
    table,
    rowId: BATCH,
    columns: [{ name: BATCH, type: "UInt64" }],
    defaultOrder: [BATCH],
    layout: { key: [], version: [], windowed: true, renamed: [] },
  };
  return planTable(site, spec, await site.describe(table));
}

const isExpired = ({ floorMs, beforeBatch }: Peers["expiry"]) =>
  `(${WINDOW_TIME} < ${floorMs} AND ${BATCH} < ${beforeBatch})`;

/**
 * A stream's window. Its keys are kept in a table of their own, each with the batch that stored its row. Only those of
 * committed batches count, so a batch that is made again meets the window as it was.
 */
export class WindowState {
  readonly window: DedupWindow;
  private readonly keptMs: number;
  private watermarkMs: number | undefined;
  /** When it last had no watermark, and its source was not at the present. */
  private waitedAtMs = 0;

  constructor(
    private readonly site: Site,
    private readonly table: TableName,
    private readonly stream: string,
    private readonly config: WindowConfig,
    private readonly progress: () => Progress,
    budget: ClaimBudget,
  ) {
    const isValid = () =>
      `${this.mayMeet} AND ${BATCH} <= ${progress().batch}${this.expiry ? ` AND NOT ${isExpired(this.expiry)}` : ""}`;
    this.window = new DedupWindow(config.window, tableClaims(site.server, table, { isValid }), budget);
    this.keptMs = keptMsOf(config);
  }

  /** SQL for the keys of this replica's. */
  private get isOwn(): string {
    const { share } = this.progress();
    if (!share) return "1";
    const split = splitOf(share, this.stream);
    return split ? `${BATCH} > ${split.sinceBatch} AND ${ownsBatch(share, BATCH)}` : ownsStoredKey(share);
  }

  /** The same, with those from before a split, which may be anyone's. */
  private get mayMeet(): string {
    const split = splitOf(this.progress().share, this.stream);
    return split ? `(${BATCH} <= ${split.sinceBatch} OR ${this.isOwn})` : this.isOwn;
  }

  private get expiry(): Expiry | undefined {
    const { expiries } = this.progress();
    return Object.hasOwn(expiries, this.stream) ? expiries[this.stream] : undefined;
  }

  /** An overwrite starts with an empty window. */
  async create(isEmptied: boolean): Promise<void> {
    const { server, database } = this.site;
    if (isEmptied) await applyChange(server, this.table, async () => ({ steps: this.site.drop(this.table) }));
    await applyChange(server, this.table, async () => {
      const site = await Site.open(server, database);
      return { steps: [...(await planWindowTable(site, this.table)).steps, ...site.catchUp(this.table)] };
    });
  }

  /** Notes how far time has come. Returns how many of the batch's rows are late. */
  observe({ claims: { view, length } }: RowBatch): number {
    const times: number[] = [];
    const stride = Math.ceil(length / Claim.Bytes / WATERMARK_SAMPLES) * Claim.Bytes;
    for (let at = 0; at < length; at += stride) if (hasKey(view, at)) times.push(claimTime(view, at));
    // Nearly the least, so that a few records from 1970 do not hold every key for ever.
    if (times.length > 0) this.watermarkMs = times.sort((a, b) => a - b)[times.length >> 4];
    const lateBeforeMs = (this.expiry?.floorMs ?? 0) + this.config.window;
    let late = 0;
    if (this.expiry?.floorMs)
      for (let at = 0; at < length; at += Claim.Bytes)
        if (claimTime(view, at) < lateBeforeMs && hasKey(view, at)) late++;
    return late;
  }

  /** Safe to repeat: a key that is stored twice means the same. */
  async store(claims: Buffer, batch: number): Promise<void> {
    const { server } = this.site;
    const sql = `INSERT INTO ${qualified(this.table)} (${BATCH}, ${WINDOW_KEY}, ${WINDOW_TIME})
      SELECT ${batch}, key, time FROM input('key UInt128, time Int64') FORMAT RowBinary`;
    await server.retrying(() => server.insert(sql, claims, { settings: STEP_SETTINGS, exclusiveTo: this.table }));
  }

  isExpiryDue(nowMs: number): boolean {
    const { expiry, watermarkMs } = this;
    const mayFollowClock = expiry !== undefined && !this.config.time_field;
    const sinceMs = Math.max(expiry?.look.atMs ?? 0, this.waitedAtMs);
    return (watermarkMs !== undefined || mayFollowClock) && nowMs >= sinceMs + this.keptMs / 8;
  }

  /**
   * Call it between batches, when it is due. `save` makes the expiry durable, which it must be before any key is deleted.
   * With no records, time moves on only in a source that is at the present: a topic's producer may go on from where it was.
   */
  async expire(
    nowMs: number,
    isAtPresent: () => Promise<boolean>,
    askPeers: () => Promise<Peers | undefined>,
    save: (expiry: Expiry) => Promise<void>,
  ): Promise<void> {
    const last = this.expiry;
    if (this.watermarkMs === undefined && (await isAtPresent())) this.watermarkMs = nowMs;
    if (this.watermarkMs === undefined) {
      this.waitedAtMs = nowMs;
      return;
    }
    const peers = await askPeers();
    const { batch } = this.progress();
    const look = { atMs: nowMs, watermarkMs: Math.min(this.watermarkMs, nowMs), batch, ends: peers?.ends };
    this.watermarkMs = undefined;
    const reachedMs = Math.min(look.watermarkMs, last?.look.watermarkMs ?? 0, peers?.watermarkMs ?? nowMs);
    const floorMs = Math.max(last?.floorMs ?? 0, reachedMs - this.keptMs);
    const expiry = { floorMs, beforeBatch: last ? last.look.batch + 1 : 0, look };
    await save(expiry);
    // Memory must not know more than a recovery would.
    await this.window.forgetBefore(floorMs);
    const { site, table } = this;
    const isSpent = `${this.isOwn} AND ${isExpired(expiry)}${peers ? ` OR ${isExpired(peers.expiry)}` : ""}`;
    const any = `SELECT 1 FROM ${qualified(table)} WHERE ${isSpent} LIMIT 1`;
    if ((await site.server.retrying(() => site.server.rows(any))).length === 0) return;
    for (const sql of site.alter(table, [`DELETE WHERE ${isSpent}`]))
      await site.server.retrying(() => site.server.command(sql as string, { settings: { mutations_sync: 0 } }));
  }

  close(): void {
    this.window.close();
  }
}
