const SPARE_BYTES_MAX = 32 * 2 ** 20;

/** Buffers that are used again. New ones have the whole heap collected, about once for each 64 MB of them. */
export class SpareBuffers {
  private readonly spares: Buffer[] = [];
  private spareBytes = 0;

  /** Its length is a power of two, so that bodies of about one size can share it. */
  take(bytesMin: number): Buffer {
    const size = 2 ** Math.ceil(Math.log2(bytesMin || 1));
    const index = this.spares.findLastIndex(({ length }) => length === size);
    return index < 0 ? Buffer.allocUnsafeSlow(size) : this.remove(index);
  }

  giveBack(buffer: Buffer): void {
    this.spares.push(buffer);
    this.spareBytes += buffer.length;
    while (this.spareBytes > SPARE_BYTES_MAX) this.remove(0);
  }

  private remove(index: number): Buffer {
    const [buffer] = this.spares.splice(index, 1);
    this.spareBytes -= buffer.length;
    return buffer;
  }
}
