/** Reads the zigzag varints of Kafka's records, one after another. */
export class Varints {
  at = 0;

  constructor(public view: DataView = new DataView(new ArrayBuffer(0))) {}

  next(): number {
    const { view } = this;
    let byte = view.getUint8(this.at++);
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      if (shift === 28) return this.finishLong(value);
      byte = view.getUint8(this.at++);
      value |= (byte & 0x7f) << shift;
    }
    return (value >>> 1) ^ -(value & 1);
  }

  private finishLong(low: number): number {
    let value = low;
    for (let scale = 2 ** 28, byte = 0x80; byte >= 0x80; scale *= 128) {
      byte = this.view.getUint8(this.at++);
      value += (byte & 0x7f) * scale;
    }
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  /** Past a length and that many bytes. Returns the length, which is -1 for null. */
  skipBytes(): number {
    const length = this.next();
    if (length > 0) this.at += length;
    return length;
  }
}
