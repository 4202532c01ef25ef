import type { Block } from "../block-chunk.ts";
import { joinBlocks, packEntry } from "./entry.ts";

/** Small enough that busy senders fill several, so that one is packed while another is stored and a third is loaded. */
const GROUP_BYTES_MAX = 2 ** 20;

/** Requests that share a commit. */
export class Group {
  readonly timeMs = Date.now();
  count = 0;
  private readonly blocks: Block[] = [];
  private size = 0;
  private closing: Promise<{ joined: Buffer; packed: Buffer }> | undefined;

  get isOpen(): boolean {
    return !this.closing;
  }

  add(block: Block): void {
    this.blocks.push(block);
    this.count += block.starts.length;
    this.size += block.bytes.length;
    // A failure is met by the commit, which waits for the same promise.
    if (this.size >= GROUP_BYTES_MAX) this.close().catch(() => {});
  }

  close(): Promise<{ joined: Buffer; packed: Buffer }> {
    this.closing ??= this.pack();
    return this.closing;
  }

  private async pack() {
    const joined = joinBlocks(this.blocks.splice(0));
    return { joined, packed: await packEntry(joined) };
  }
}
