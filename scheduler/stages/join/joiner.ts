import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";
import type { JoinConfig } from "../../../spec/pipeline.ts";
import type { Counts } from "../../counts.ts";
import { clockOf, copyFrame, copyMeta, endOf, Frame, Role, recordEndOf, roleOf, timeOf } from "./frame.ts";
import type { JoinMemory } from "./join-memory.ts";
import { NO_FRAME } from "./key-index.ts";
import type { RightFields } from "./right-fields.ts";

/** What a join knows besides its records. */
export interface Standing {
  waiting: number;
  nextId: number;
}

/** Matches the frames that come in with those in memory. */
export class Joiner {
  private out = new ByteWriter(0);
  private counts: Pick<Counts, "expired" | "unmatched"> = { expired: 0 };
  private held: JsonInput;

  constructor(
    private readonly config: JoinConfig,
    private readonly memory: JoinMemory,
    private readonly rightFields: RightFields,
    readonly standing: Standing,
    private readonly outBytesMax: number,
  ) {
    this.held = new JsonInput(memory.arena.bytes);
  }

  /**
   * Takes frames until it has enough joined ones. Returns those, and how many bytes it has taken. With `isPartial`, memory
   * lacks some of the waiting records that the first frame ends, so that one is not taken yet.
   */
  run(frames: Buffer, isPartial: boolean) {
    const input = new JsonInput(frames);
    this.out = new ByteWriter(Math.ceil(1.5 * frames.length));
    this.counts = { expired: 0, unmatched: 0 };
    let at = 0;
    for (let readyEnd = 0; at < frames.length; at = endOf(input.view, at)) {
      if (at === readyEnd) readyEnd = this.memory.prefetch(input.view, at);
      if (!this.endWaits(input, at) || isPartial) break;
      this.take(input.view, at);
    }
    return { joined: this.out.written(), takenBytes: at, counts: this.counts };
  }

  private get isFull(): boolean {
    return this.out.length >= this.outBytesMax;
  }

  /** Says whether it is done with the waiting records whose time is up, and those that the frame matches. */
  private endWaits(input: JsonInput, at: number): boolean {
    const { memory, config } = this;
    const { view } = input;
    const held = memory.arena.view;
    for (const dueMs = clockOf(view, at) - config.left.window; ; ) {
      if (this.isFull) return false;
      const left = memory.nextWaitingUpTo(dueMs);
      if (left === NO_FRAME) break;
      this.giveUp(held, left);
      this.endWait(left);
    }
    if (roleOf(view, at) !== Role.Right) return true;
    for (const left of memory.waitingFor(view, at)) {
      const gapMs = timeOf(view, at) - timeOf(held, left);
      if (gapMs >= config.left.window || -gapMs >= config.right.window) continue;
      if (this.isFull) return false;
      this.join(held, left, input, at);
      this.endWait(left);
    }
    return true;
  }

  private endWait(left: number): void {
    this.memory.remove(left);
    this.standing.waiting--;
  }

  private take(view: DataView, at: number): void {
    const { memory, standing } = this;
    const role = roleOf(view, at);
    if (role === Role.Lone) this.giveUp(view, at);
    else if (role === Role.Right) memory.keep(view, at, standing.nextId++);
    else if (role === Role.Left) {
      const right = memory.rightOf(view, at);
      if (this.held.bytes !== memory.arena.bytes) this.held = new JsonInput(memory.arena.bytes);
      if (right !== NO_FRAME && timeOf(view, at) - timeOf(this.held.view, right) < this.config.right.window)
        this.join(view, at, this.held, right);
      else {
        memory.keep(view, at, standing.nextId++);
        standing.waiting++;
      }
    }
  }

  private giveUp(view: DataView, left: number): void {
    const { counts, out } = this;
    if (this.config.type === "inner") counts.expired++;
    else {
      counts.unmatched = (counts.unmatched ?? 0) + 1;
      const frame = out.length;
      copyFrame(view, left, out);
      out.view.setInt32(frame + Frame.Omitted, 0, true);
    }
  }

  private join(view: DataView, left: number, input: JsonInput, right: number): void {
    const { out } = this;
    const frame = out.length;
    out.copyRange(view, left, recordEndOf(view, left) - 1);
    const start = out.length;
    // One that has waited may have left its topic since.
    const hasWaited = input !== this.held;
    out.view.setInt32(frame + Frame.Omitted, hasWaited ? 0 : start - frame - Frame.Record, true);
    if (input.view.getInt32(right + Frame.Naming, true) === this.rightFields.naming)
      out.copy(input.view, recordEndOf(input.view, right), endOf(input.view, right));
    else {
      this.rightFields.write(input, right, out);
      if (!hasWaited) this.memory.keepFields(right, this.rightFields.naming, out, start);
    }
    out.byte(Char.CloseBrace);
    out.view.setInt32(frame + Frame.RecordSize, out.length - frame - Frame.Record, true);
    copyMeta(view, left, out);
  }
}
