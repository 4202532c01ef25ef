/** A record batch cannot be read. */
export class BatchError extends Error {}

export function damaged(cause?: unknown): never {
  throw new BatchError("The broker has sent a damaged record batch.", { cause });
}

/** Reads the zigzag varints of Kafka's records, one after another. */
export class Varints {
  at = 0;
  view: DataView = new DataView(new ArrayBuffer(0));
  end = 0;

  open(view: DataView, at = 0): this {
    this.view = view;
    this.at = at;
    this.end = view.byteLength;
    return this;
  }

  private nextByte(): number {
    return this.at < this.end ? this.view.getUint8(this.at++) : damaged();
  }

  next(): number {
    let byte = this.nextByte();
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      if (shift === 28) return this.finishLong(value);
      byte = this.nextByte();
      value |= (byte & 0x7f) << shift;
    }
    return (value >>> 1) ^ -(value & 1);
  }

  private finishLong(low: number): number {
    let value = low;
    for (let scale = 2 ** 28, byte = 0x80; byte >= 0x80; scale *= 128) {
      if (scale > 2 ** 63) damaged();
      byte = this.nextByte();
      value += (byte & 0x7f) * scale;
    }
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  /** Past a length and that many bytes. Returns the length, which is -1 for null. */
  skipBytes(): number {
    const length = this.next();
    if (length > this.end - this.at) damaged();
    if (length > 0) this.at += length;
    return length;
  }
}
