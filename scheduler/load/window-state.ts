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
import { ownsStoredKey } from "../replicas/share.ts";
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

const isExpired = ({ floorMs, beforeBatch }: Expiry) => `(${WINDOW_TIME} < ${floorMs} AND ${BATCH} < ${beforeBatch})`;

/**
 * A stream's window. Its keys are kept in a table of their own, each with the batch that stored its row. Only those of
 * committed batches count, so a batch that is made again meets the window as it was.
 */
export class WindowState {
  readonly window: DedupWindow;
  private readonly keptMs: number;
  private watermarkMs: number | undefined;
  /** When it last had no watermark, and could not take its stream for idle. */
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
      `${this.isOwn} AND ${BATCH} <= ${progress().batch}${this.expiry ? ` AND NOT ${isExpired(this.expiry)}` : ""}`;
    this.window = new DedupWindow(config.window, tableClaims(site.server, table, { isValid }), budget);
    this.keptMs = keptMsOf(config);
  }

  /** SQL for the keys of this replica's. */
  private get isOwn(): string {
    const { share } = this.progress();
    return share ? ownsStoredKey(share) : "1";
  }

  private get expiry(): Expiry | undefined {
    const { expiries } = this.progress();
    return Object.hasOwn(expiries, this.stream) ? expiries[this.stream] : undefined;
  }

  /** An overwrite starts with an empty window. */
  async create(isEmptied: boolean): Promise<void> {
    const { server, database } = this.site;
    if (isEmptied) await applyChange(server, this.table, async () => ({ steps: this.site.drop(this.table) }));
    await applyChange(server, this.table, async () => planWindowTable(await Site.open(server, database), this.table));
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
    const mayBeIdle = expiry !== undefined && !this.config.time_field;
    const sinceMs = Math.max(expiry?.look.atMs ?? 0, this.waitedAtMs);
    return (watermarkMs !== undefined || mayBeIdle) && nowMs >= sinceMs + this.keptMs / 8;
  }

  /**
   * Call it between batches, when it is due. `save` makes the expiry durable, which it must be before any key is deleted.
   * The time of a stream that has no records to give moves on as the clock does.
   */
  async expire(
    nowMs: number,
    isCaughtUp: () => Promise<boolean>,
    save: (expiry: Expiry) => Promise<void>,
  ): Promise<void> {
    const last = this.expiry;
    if (this.watermarkMs === undefined && last && (await isCaughtUp()))
      this.watermarkMs = last.look.watermarkMs + nowMs - last.look.atMs;
    if (this.watermarkMs === undefined) {
      this.waitedAtMs = nowMs;
      return;
    }
    const look = { atMs: nowMs, watermarkMs: Math.min(this.watermarkMs, nowMs), batch: this.progress().batch };
    this.watermarkMs = undefined;
    const floorMs = last ? Math.max(last.floorMs, Math.min(last.look.watermarkMs, look.watermarkMs) - this.keptMs) : 0;
    const expiry = { floorMs, beforeBatch: last ? last.look.batch + 1 : 0, look };
    await save(expiry);
    // Memory must not know more than a recovery would.
    await this.window.forgetBefore(floorMs);
    const { site, table } = this;
    const any = `SELECT 1 FROM ${qualified(table)} WHERE ${this.isOwn} AND ${isExpired(expiry)} LIMIT 1`;
    if ((await site.server.retrying(() => site.server.rows(any))).length === 0) return;
    for (const sql of site.alter(table, [`DELETE WHERE ${this.isOwn} AND ${isExpired(expiry)}`]))
      await site.server.retrying(() => site.server.command(sql as string, { settings: { mutations_sync: 0 } }));
  }

  close(): void {
    this.window.close();
  }
}
