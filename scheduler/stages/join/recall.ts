import { keyIsAmong } from "../../../connector/engine/dedup/table-claims.ts";
import { ByteWriter, viewOf } from "../../../connector/engine/records/byte-writer.ts";
import { WINDOW_TIME } from "../../../connector/engine/tables/layout.ts";
import type { JoinConfig } from "../../../spec/pipeline.ts";
import { SourceGapError } from "../../errors.ts";
import type { Log } from "../../log.ts";
import { clockOf, endOf, Role, roleOf, timeOf } from "./frame.ts";
import type { JoinMemory } from "./join-memory.ts";
import type { Journal } from "./journal.ts";
import type { JoinPosition } from "./position.ts";
import { ALL_LEFTS, type Pick, type StateTable } from "./state-table.ts";

/** How much later than its window a left record may come and still find its match. */
const LATENESS_MS = 3_600_000;
/** Past the budget, it asks after this many segments whether the state fits again. */
const SEGMENTS_PER_LOOK = 64;

export const rightsFromMs = ({ right }: JoinConfig, clockMs: number) => clockMs - right.window - LATENESS_MS;

/** The stored records that some frames can meet. */
function pickFor(frames: Buffer, { left, right }: JoinConfig, fromMs: number): Pick {
  const view = viewOf(frames);
  const [leftKeys, rightKeys] = [new ByteWriter(), new ByteWriter()];
  let [clockMs, earliestMs, latestMs] = [0, Number.MAX_SAFE_INTEGER, 0];
  for (let at = 0; at < frames.length; at = endOf(view, at)) {
    clockMs = Math.max(clockMs, clockOf(view, at));
    if (roleOf(view, at) === Role.Left) leftKeys.copyWords(view, at, 16);
    if (roleOf(view, at) !== Role.Right) continue;
    rightKeys.copyWords(view, at, 16);
    earliestMs = Math.min(earliestMs, timeOf(view, at));
    latestMs = Math.max(latestMs, timeOf(view, at));
  }
  const isNear = `${WINDOW_TIME} > ${earliestMs - left.window} AND ${WINDOW_TIME} < ${latestMs + right.window}`;
  return {
    rights: `${WINDOW_TIME} >= ${fromMs} AND ${keyIsAmong(leftKeys.written())}`,
    lefts: `${WINDOW_TIME} <= ${clockMs - left.window} OR ${isNear} AND ${keyIsAmong(rightKeys.written())}`,
  };
}

function firstHalf(frames: Buffer): Buffer {
  const view = viewOf(frames);
  let end = endOf(view, 0);
  while (end < frames.length && endOf(view, end) <= frames.length / 2) end = endOf(view, end);
  return frames.subarray(0, end);
}

/** Keeps in memory what the next frames need: all of the state while it fits, and past that only their part of it. */
export class Recall {
  isWhole = false;
  private segmentsToLook = SEGMENTS_PER_LOOK;
  private hasWarned = false;
  private earliest = { segment: -1, leftMs: 0 };

  constructor(
    private readonly config: JoinConfig,
    private readonly memory: JoinMemory,
    private readonly table: StateTable,
    private readonly journal: Journal,
    private readonly log: Log,
  ) {}

  /** Whether the wait of a record may be over by `clockMs`. It spares an idle join that is past its budget the queries. */
  async mayExpire({ id: [segment] }: JoinPosition, clockMs: number): Promise<boolean> {
    if (this.isWhole || clockMs === 0) return clockMs > 0;
    await this.journal.flush();
    if (this.earliest.segment !== segment)
      this.earliest = { segment, leftMs: (await this.table.measure(segment, ALL_LEFTS)).earliestLeftMs };
    return this.earliest.leftMs + this.config.left.window <= clockMs;
  }

  /** Returns the first of the frames that can be joined now. */
  async provide(all: Buffer, position: JoinPosition): Promise<{ frames: Buffer; isPartial: boolean }> {
    const { config, memory, table } = this;
    const [segment] = position.id;
    const fromMs = rightsFromMs(config, position.clockMs);
    if (!this.isWhole && this.segmentsToLook-- === 0) {
      await this.journal.flush();
      await this.loadWhole(position);
    }
    this.isWhole &&= memory.makeRoom(all.length, fromMs);
    if (this.isWhole) return { frames: all, isPartial: false };
    if (!this.hasWarned)
      this.log.warn(
        `The join's state is past its ${config.memory_mb} MB, so it asks ClickHouse, which is slower. Raise join.memory_mb, or shorten a window.`,
      );
    this.hasWarned = true;
    await this.journal.flush();
    for (let frames = all; ; frames = firstHalf(frames)) {
      const pick = pickFor(frames, config, fromMs);
      const { bytes, lefts } = await table.measure(segment, pick);
      const share = memory.heldBytesMax / bytes;
      const isAlone = endOf(viewOf(frames), 0) === frames.length;
      if (share < 1 && !isAlone) continue;
      const isPartial = share < 1 && lefts > 0;
      if (isPartial) await table.load(segment, { ...pick, rights: "0" }, memory, Math.ceil(lefts * share));
      else await table.load(segment, pick, memory);
      return { frames, isPartial };
    }
  }

  /** It fails if the state has been lost. */
  async loadWhole({ id, waiting, clockMs }: JoinPosition): Promise<void> {
    const { memory, table } = this;
    const [segment] = id;
    const pick = { rights: `${WINDOW_TIME} >= ${rightsFromMs(this.config, clockMs)}`, lefts: "1" };
    const { bytes, lefts } = await table.measure(segment, pick);
    if (lefts !== waiting || !(await table.has(id)))
      throw new SourceGapError(
        "The join's state is not in ClickHouse as it was left: its table was dropped, or the database or server has changed. Undo that, or read the right side again: scheduler seek NAME --to available, and then --to earliest --source RIGHT",
      );
    this.segmentsToLook = SEGMENTS_PER_LOOK;
    this.isWhole = bytes <= memory.heldBytesMax;
    if (this.isWhole) await table.load(segment, pick, memory);
  }
}
