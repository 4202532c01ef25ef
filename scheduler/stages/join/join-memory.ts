import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { copyFrame, endOf, Frame, idOf, Role, recordEndOf, roleOf, setRole, timeOf } from "./frame.ts";
import { KeyIndex, NO_FRAME } from "./key-index.ts";
import { TimeHeap } from "./time-heap.ts";

/** About what the indexes take for each frame. */
export const INDEX_BYTES = 64;
/** Of the budget. With more held, the arena would be compacted all the time. */
const HELD_SHARE = 3 / 4;
const NO_FRAMES: readonly number[] = [];
const hashes = new Int32Array(64);

/** The latest right record of each key, and the left records that wait, as frames in one buffer. */
export class JoinMemory {
  readonly arena: ByteWriter;
  readonly heldBytesMax: number;
  private readonly rights: KeyIndex;
  /** The newest of each key, which leads to those before it. */
  private readonly lefts: KeyIndex;
  private readonly waiting = new TimeHeap();
  private count = 0;
  private goneBytes = 0;
  /** The frames from here on have not been stored. */
  private storedEnd = 0;
  private goneIds: number[] = [];

  constructor(private readonly budgetBytes: number) {
    this.heldBytesMax = budgetBytes * HELD_SHARE;
    // Pages take memory only once they are written.
    this.arena = new ByteWriter(budgetBytes);
    this.rights = new KeyIndex(this.arena);
    this.lefts = new KeyIndex(this.arena);
  }

  /** Readies the lookups for some frames from `from` on. Returns where those end. */
  prefetch(view: DataView, from: number): number {
    let at = from;
    let count = 0;
    for (const end = view.byteLength; count < hashes.length && at < end; at = endOf(view, at))
      hashes[count++] = view.getInt32(at, true);
    this.rights.prefetch(hashes, count);
    return at;
  }

  rightOf(view: DataView, at: number): number {
    return this.rights.get(view, at);
  }

  /** The waiting records with a frame's key, in order of arrival. */
  waitingFor(view: DataView, at: number): readonly number[] {
    const newest = this.lefts.get(view, at);
    if (newest === NO_FRAME) return NO_FRAMES;
    const own = this.arena.view;
    const found: number[] = [];
    for (let frame = newest, later = newest; frame !== NO_FRAME; ) {
      const earlier = own.getInt32(frame + Frame.Earlier, true);
      if (roleOf(own, frame) === Role.Left) {
        found.push(frame);
        later = frame;
      } else own.setInt32(later + Frame.Earlier, earlier, true);
      frame = earlier - 1;
    }
    return found.length > 1 ? found.sort((a, b) => idOf(own, a) - idOf(own, b)) : found;
  }

  /** The caller removes what it is given. */
  nextWaitingUpTo(timeMs: number): number {
    while (this.waiting.earliestMs <= timeMs) {
      const frame = this.waiting.pop();
      if (roleOf(this.arena.view, frame) === Role.Left) return frame;
    }
    return NO_FRAME;
  }

  keep(view: DataView, at: number, id: number): void {
    const { arena } = this;
    const frame = arena.length;
    copyFrame(view, at, arena);
    arena.view.setFloat64(frame + Frame.Id, id, true);
    this.index(frame);
  }

  /** Keeps a stored right record's fields, as they were just written from `start` on, for the next left one to copy. */
  keepFields(right: number, naming: number, fields: ByteWriter, start: number): void {
    const { arena } = this;
    if (right >= this.storedEnd || arena.length + this.count * INDEX_BYTES > this.heldBytesMax / 2) return;
    const frame = arena.length;
    arena.copyRange(arena.view, right, recordEndOf(arena.view, right));
    arena.copy(fields.view, start, fields.length);
    arena.view.setInt32(frame + Frame.MetaSize, fields.length - start, true);
    arena.view.setInt32(frame + Frame.Naming, naming, true);
    this.index(frame);
  }

  private index(frame: number): void {
    const { view } = this.arena;
    this.count++;
    if (roleOf(view, frame) === Role.Left) {
      view.setInt32(frame + Frame.Earlier, this.lefts.set(frame) + 1, true);
      this.waiting.push(timeOf(view, frame), idOf(view, frame), frame);
      return;
    }
    const other = this.rights.set(frame);
    if (other === NO_FRAME) return;
    const isLate = timeOf(view, frame) < timeOf(view, other);
    if (isLate) this.rights.set(other);
    this.remove(isLate ? frame : other);
  }

  remove(frame: number): void {
    const { view } = this.arena;
    if (frame < this.storedEnd && roleOf(view, frame) === Role.Left) this.goneIds.push(idOf(view, frame));
    setRole(view, frame, Role.None);
    this.goneBytes += endOf(view, frame) - frame;
  }

  /** What has changed since the last call: the frames from `from` on that are still held, and the left ones that are gone. */
  takeChanges(): { from: number; goneIds: number[] } {
    const changes = { from: this.storedEnd, goneIds: this.goneIds };
    this.storedEnd = this.arena.length;
    this.goneIds = [];
    return changes;
  }

  /** Says whether `bytes` more fit, which are at most an eighth of the budget. Call it with no changes pending. */
  makeRoom(bytes: number, rightsFromMs: number): boolean {
    const { arena } = this;
    const usedBytes = () => arena.length + this.count * INDEX_BYTES;
    const isFull = usedBytes() + 2 * bytes > this.budgetBytes;
    if (isFull || this.goneBytes * 2 > arena.length + bytes) this.compact(rightsFromMs);
    return !isFull || usedBytes() <= this.heldBytesMax;
  }

  /** Closes the gaps in the arena, and indexes all that it has. Frames that are loaded into it need that too. */
  compact(rightsFromMs: number): void {
    const { arena } = this;
    const { view, bytes, length } = arena;
    for (const index of [this.rights, this.lefts, this.waiting]) index.clear();
    arena.length = this.count = this.goneBytes = 0;
    for (let at = 0, end = 0; at < length; at = end) {
      end = endOf(view, at);
      const role = roleOf(view, at);
      if (role === Role.None || (role === Role.Right && timeOf(view, at) < rightsFromMs)) continue;
      const frame = arena.claim(end - at);
      if (frame < at) bytes.copyWithin(frame, at, end);
      this.index(frame);
    }
    this.storedEnd = arena.length;
  }
}
