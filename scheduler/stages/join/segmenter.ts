import { isDeepStrictEqual } from "node:util";
import { ClaimBudget, type ClaimStore, DedupWindow } from "../../../connector/engine/dedup/window.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { JoinConfig } from "../../../spec/pipeline.ts";
import { sumCounts } from "../../counts.ts";
import { keptMsOf } from "../../load/window-state.ts";
import type { Log } from "../../log.ts";
import type { StateHome } from "../../sources/source.ts";
import { Role } from "./frame.ts";
import { JoinMemory } from "./join-memory.ts";
import { Joiner } from "./joiner.ts";
import { type Outbox, openRow, type Segment } from "./outbox.ts";
import type { JoinPosition } from "./position.ts";
import { Recall, rightsFromMs } from "./recall.ts";
import { RightFields } from "./right-fields.ts";
import { Round } from "./round.ts";
import { Side } from "./side.ts";
import { changesOf, type StateTable } from "./state-table.ts";

const ROUND_BYTES_MAX = 8 * 2 ** 20;
const SWEEP_MS_MIN = 60_000;
const SWEEP_MS_MAX = 6 * 3_600_000;
const NO_CLAIMS: ClaimStore = { count: async () => 0, load: async () => Buffer.alloc(0) };

export interface JoinStore {
  home: StateHome;
  state: StateTable;
  outbox: Outbox;
}

/** Runs rounds through the join, and stores each segment that they give. With no `store` all stays in memory. */
export class Segmenter {
  /** Resolves once all segments so far are durable. */
  private stored = Promise.resolve();
  private readonly frames = new ByteWriter();
  private readonly roundBytesMax: number;
  private readonly leftNames: Set<string>;
  private readonly sides: Side[];
  private readonly windows: (DedupWindow | undefined)[];
  private readonly memory: JoinMemory;
  private readonly joiner: Joiner;
  private readonly recall: Recall | undefined;
  private readonly attempt: number;

  constructor(
    private readonly config: JoinConfig,
    public position: JoinPosition,
    private readonly store: JoinStore | undefined,
    { keepsMeta, log }: { keepsMeta: boolean; log: Log },
  ) {
    const { left, right, type, memory_mb } = config;
    const budgetBytes = memory_mb * 2 ** 20;
    this.roundBytesMax = Math.min(ROUND_BYTES_MAX, budgetBytes / 8);
    this.attempt = store?.home.nextAttempt() ?? 0;
    const hinted = Object.keys(left.config.fields).map((field) => field.split(".")[0]);
    const names = new Set([...position.leftNames, ...hinted]);
    this.leftNames = names;
    this.sides = [
      new Side(left, { role: Role.Left, keepsLone: type === "left", keepsMeta, names }),
      new Side(right, { role: Role.Right }),
    ];
    this.windows = [left, right].map(
      ({ config: { dedup } }, hand) =>
        dedup && new DedupWindow(dedup.window, this.claimsOf(hand), store?.home.budget ?? new ClaimBudget()),
    );
    this.memory = new JoinMemory(budgetBytes);
    const standing = { waiting: position.waiting, nextId: position.nextId };
    this.joiner = new Joiner(
      config,
      this.memory,
      new RightFields(config, names, log),
      standing,
      2 * this.roundBytesMax,
    );
    this.recall = store && new Recall(config, this.memory, store.state);
  }

  private claimsOf(hand: number): ClaimStore {
    const claims = this.store?.state.claims(hand, () => this.position.id[0]) ?? NO_CLAIMS;
    return {
      count: (...range) => this.stored.then(() => claims.count(...range)),
      load: (...range) => this.stored.then(() => claims.load(...range)),
    };
  }

  newRound(): Round {
    return new Round(this.frames, this.sides, this.roundBytesMax);
  }

  /** The round's positions, counts and claims go with its first segment, which keeps what it has left of its frames. */
  async *segmentsOf(round: Round): AsyncGenerator<Segment> {
    const isIdle = round.counts.read === 0 && isDeepStrictEqual(round.positions, this.position.sides);
    if (isIdle && this.position.waiting === 0) return;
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
    const { position, joiner, store } = this;
    const { frames, isPartial } = (await this.recall?.provide(all, position, this.stored)) ?? {
      frames: all,
      isPartial: false,
    };
    const row = openRow(frames.length + frames.length / 2);
    const { joined, takenBytes, counts } = joiner.run(frames, isPartial, row);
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
      rest: all.subarray(takenBytes),
    };
    this.position = {
      ...{ ...position, ...joiner.standing, id: segment.id, sides: round.positions, leftNames: [...this.leftNames] },
      ...{ loadedBytes: 0, joinedBytes: joined.length, hasRest: segment.rest.length > 0 },
      clockMs: round.clockMs ?? position.clockMs,
    };
    if (!store) return segment;
    const changes = changesOf(
      this.memory,
      round.claims.map((batch) => batch.takeClaims()),
    );
    await this.stored;
    const { beforeSend } = store.home;
    const writes = [store.state.write(segment.id, changes, beforeSend), store.outbox.write(segment, row, beforeSend)];
    // The loader goes ahead, and waits for this before its batch counts on the segment.
    this.stored = segment.tally.stored = Promise.all(writes).then(() => {});
    this.stored.catch(() => {});
    return segment;
  }

  async sweepIfDue(committed: JoinPosition): Promise<void> {
    const { config, position, store } = this;
    const everyMs = Math.max(SWEEP_MS_MIN, Math.min(SWEEP_MS_MAX, config.left.window / 4, config.right.window / 4));
    if (!store || Date.now() - position.sweptAtMs < everyMs) return;
    const fromMs = rightsFromMs(config, Math.min(committed.clockMs, position.clockMs));
    const keptMs = [config.left, config.right].map(({ config: { dedup } }) => (dedup ? keptMsOf(dedup) : 0));
    await store.state.sweep(committed.id[0], committed.nextId, fromMs, keptMs);
    this.position = { ...position, sweptAtMs: Date.now() };
  }

  close(): void {
    for (const window of this.windows) window?.close();
  }
}
