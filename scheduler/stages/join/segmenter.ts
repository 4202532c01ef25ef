import { isDeepStrictEqual } from "node:util";
import { ClaimBudget } from "../../../connector/engine/dedup/budget.ts";
import { type ClaimStore, NO_CLAIMS } from "../../../connector/engine/dedup/claim-store.ts";
import { DedupWindow } from "../../../connector/engine/dedup/window.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { JoinConfig } from "../../../spec/pipeline.ts";
import { sumCounts } from "../../counts.ts";
import { keptMsOf } from "../../load/window-state.ts";
import type { Log } from "../../log.ts";
import { Role } from "./frame.ts";
import { JoinMemory } from "./join-memory.ts";
import { Joiner } from "./joiner.ts";
import { type JoinStore, Journal } from "./journal.ts";
import type { Segment } from "./outbox.ts";
import type { JoinPosition } from "./position.ts";
import { Recall, rightsFromMs } from "./recall.ts";
import { RightFields } from "./right-fields.ts";
import { Round } from "./round.ts";
import { Side } from "./side.ts";

/** Small enough that a record stays in the cache from its topic to its row. */
const ROUND_BYTES = 2 ** 19;
/** Past the budget, each round asks ClickHouse. */
const ROUND_BYTES_MAX = 8 * 2 ** 20;
const SWEEP_MS_MIN = 60_000;
const SWEEP_MS_MAX = 6 * 3_600_000;
const NO_BYTES = Buffer.alloc(0);

interface SegmenterOptions {
  keepsMeta: boolean;
  mayDelete: boolean;
  leftNames: string[];
  /** Every replica reads the right side, and the first accounts for it. */
  isFollower: boolean;
  log: Log;
}

/** Runs rounds through the join, and stores each segment that they give. With no `store` all stays in memory. */
export class Segmenter {
  private readonly journal: Journal | undefined;
  private readonly frames = new ByteWriter();
  private readonly roundBytesMax: number;
  private readonly leftNames: Set<string>;
  private readonly sides: Side[];
  readonly windows: (DedupWindow | undefined)[];
  private readonly memory: JoinMemory;
  private readonly rightFields: RightFields;
  private readonly joiner: Joiner;
  private readonly recall: Recall | undefined;
  private readonly attempt: number;
  private isRecallingClaims = false;

  constructor(
    private readonly config: JoinConfig,
    public position: JoinPosition,
    private readonly store: JoinStore | undefined,
    { keepsMeta, mayDelete, leftNames, isFollower, log }: SegmenterOptions,
  ) {
    const { left, right, type, memory_mb } = config;
    const budgetBytes = memory_mb * 2 ** 20;
    this.roundBytesMax = Math.min(ROUND_BYTES_MAX, budgetBytes / 8);
    this.attempt = store?.home.nextAttempt() ?? 0;
    const names = new Set([...position.leftNames, ...leftNames]);
    this.leftNames = names;
    this.sides = [
      new Side(left, { role: Role.Left, keepsLone: type === "left", keepsMeta, mayDelete, names }),
      new Side(right, { role: Role.Right, isUncounted: isFollower }),
    ];
    this.windows = [left, right].map(
      ({ config: { dedup } }, hand) =>
        dedup && new DedupWindow(dedup.window, this.claimsOf(hand), store?.home.budget ?? new ClaimBudget()),
    );
    this.memory = new JoinMemory(budgetBytes);
    this.rightFields = new RightFields(config, names, position.rightNames, log);
    const standing = { waiting: position.waiting, nextId: position.nextId };
    this.joiner = new Joiner(config, this.memory, this.rightFields, standing, this.roundBytesMax);
    this.journal = store && new Journal(store);
    this.recall = store && new Recall(config, this.memory, store.state, this.journal as Journal, log);
  }

  private claimsOf(hand: number): ClaimStore {
    const ready = () => {
      this.isRecallingClaims = true;
      return this.flush();
    };
    return this.store?.state.claims(hand, () => this.position.id[0], ready) ?? NO_CLAIMS;
  }

  async load(): Promise<void> {
    await this.recall?.loadWhole(this.position);
  }

  async flush(endsIn?: Segment): Promise<void> {
    await this.journal?.flush(endsIn);
  }

  newRound(): Round {
    const isSmall = this.recall?.isWhole && !this.isRecallingClaims;
    this.isRecallingClaims = false;
    return new Round(this.frames, this.sides, Math.min(this.roundBytesMax, isSmall ? ROUND_BYTES : ROUND_BYTES_MAX));
  }

  /** The round's positions, counts and claims go with its first segment, which keeps what it has left of its frames. */
  async *segmentsOf(round: Round): AsyncGenerator<Segment> {
    const isIdle = round.isEmpty && isDeepStrictEqual(round.positions, this.position.sides);
    if (isIdle && !(this.position.waiting > 0 && (await this.recall?.mayExpire(this.position, round.closingMs))))
      return;
    for (const [hand, window] of this.windows.entries()) if (window) await round.dropDuplicates(hand, window);
    const segment = await this.step(round.frames.written(), round, isIdle);
    if (!segment) return;
    yield segment;
    yield* this.finish(segment.rest);
  }

  async *finish(frames: Buffer): AsyncGenerator<Segment> {
    for (let rest = frames; rest.length > 0; ) {
      const segment = (await this.step(
        rest,
        new Round(new ByteWriter(), this.sides, 0).close(0, this.position.sides),
        false,
      )) as Segment;
      yield segment;
      rest = segment.rest;
    }
  }

  private async step(all: Buffer, round: Round, isIdle: boolean): Promise<Segment | undefined> {
    const { position, joiner, journal } = this;
    const { frames, isPartial } = (await this.recall?.provide(all, position)) ?? {
      frames: all,
      isPartial: false,
    };
    const { joined, takenBytes, counts } = joiner.run(frames, isPartial);
    if (isIdle && joiner.standing.waiting === position.waiting) return undefined;
    const { deadLetters, replayedIds } = round;
    const segment: Segment = {
      id: [position.id[0] + 1, this.attempt],
      tally: {
        counts: { ...sumCounts(round.counts, counts), waiting: joiner.standing.waiting },
        deadLetters,
        replayedIds,
      },
      joined,
      // The next round writes over these frames, and a batch may store the segment later.
      rest: Buffer.from(all.subarray(takenBytes)),
      leftTopic: joined.length > 0 ? round.leftTopic : undefined,
    };
    this.position = {
      ...{ ...position, ...joiner.standing, id: segment.id, sides: round.positions, leftNames: [...this.leftNames] },
      ...{ loadedBytes: 0, joinedBytes: joined.length, hasRest: segment.rest.length > 0 },
      rightNames: this.rightFields.spellings,
      clockMs: round.clockMs || position.clockMs,
      readAtMs: round.isEmpty ? position.readAtMs : Date.now(),
    };
    await journal?.add(
      segment,
      this.memory,
      round.claims.map((batch) => batch?.takeClaims() ?? NO_BYTES),
    );
    return segment;
  }

  /** `next` is the round to come. While both topics have no records to give, their time moves on as the clock does. */
  async sweepIfDue(committed: JoinPosition, next: Round): Promise<void> {
    const { config, position, store } = this;
    const everyMs = Math.max(SWEEP_MS_MIN, Math.min(SWEEP_MS_MAX, config.left.window / 4, config.right.window / 4));
    if (!store || Date.now() - position.sweptAtMs < everyMs) return;
    // A run's first round may come before it knows whether the topics are idle.
    if (next.isEmpty && next.closingMs === 0) return;
    const isIdle = next.isEmpty && committed.id[0] === position.id[0];
    const idleMs = isIdle ? Math.max(0, next.closingMs - position.readAtMs) : 0;
    const fromMs = rightsFromMs(config, Math.min(Date.now(), Math.min(committed.clockMs, position.clockMs) + idleMs));
    const floorsMs = await store.state.sweep(committed.id[0], committed.nextId, fromMs, (watermarksMs) =>
      [config.left, config.right].map(({ config: { dedup } }, hand) => {
        const watermarkMs = Math.min(Date.now(), watermarksMs[hand] + (dedup?.time_field ? 0 : idleMs));
        return watermarkMs - (dedup ? keptMsOf(dedup) : 0);
      }),
    );
    this.memory.compact(fromMs);
    for (const [hand, window] of this.windows.entries()) await window?.forgetBefore(floorsMs[hand]);
    this.position = { ...position, sweptAtMs: Date.now() };
  }

  close(): void {
    for (const window of this.windows) window?.close();
  }
}
