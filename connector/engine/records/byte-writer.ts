/** A growing buffer with the primitives of ClickHouse's RowBinary format. */
export class ByteWriter {
  bytes: Buffer;
  view: DataView;
  length = 0;

  constructor(capacity = 1024) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
    this.view = new DataView(this.bytes.buffer);
  }

  /** Makes room for `count` more bytes and returns where they start. It may replace `bytes` and `view`. */
  reserve(count: number): number {
    if (this.length + count > this.bytes.length) this.grow(count);
    return this.length;
  }

  /** Like `reserve`, and counts the bytes as written. */
  claim(count: number): number {
    const start = this.reserve(count);
    this.length = start + count;
    return start;
  }

  private grow(count: number): void {
    const grown = Buffer.allocUnsafeSlow(Math.max(this.bytes.length * 2, this.length + count));
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
    this.view = new DataView(grown.buffer);
  }

  byte(value: number): void {
    const at = this.claim(1);
    this.bytes[at] = value;
  }

  int32(value: number): void {
    const at = this.claim(4);
    this.view.setInt32(at, value, true);
  }

  /** Any safe integer. */
  int64(value: number): void {
    const at = this.claim(8);
    this.view.setInt32(at, value | 0, true);
    this.view.setInt32(at + 4, Math.floor(value / 2 ** 32), true);
  }

  zeros(count: number): void {
    const at = this.claim(count);
    for (let position = at; position < at + count; position++) this.bytes[position] = 0;
  }

  varint(value: number): void {
    let rest = value;
    for (; rest >= 0x80; rest >>>= 7) this.byte(rest | 0x80);
    this.byte(rest);
  }

  copy(source: DataView, start: number, end: number): void {
    const count = end - start;
    const at = this.claim(count);
    const { view } = this;
    // The native copy needs a view of its own, which costs more than looping over a short value.
    if (count > 160) {
      this.bytes.set(new Uint8Array(source.buffer, source.byteOffset + start, count), at);
    } else if (count >= 4) {
      for (let offset = 0; offset < count - 4; offset += 4) {
        view.setInt32(at + offset, source.getInt32(start + offset, true), true);
      }
      view.setInt32(at + count - 4, source.getInt32(end - 4, true), true);
    } else {
      for (let offset = 0; offset < count; offset++) view.setUint8(at + offset, source.getUint8(start + offset));
    }
  }

  append(source: ByteWriter): void {
    this.copy(source.view, 0, source.length);
  }

  text(value: string): this {
    const at = this.reserve(value.length * 3);
    this.length += this.bytes.write(value, at);
    return this;
  }

  string(value: string): this {
    this.varint(Buffer.byteLength(value));
    return this.text(value);
  }

  /** Leaves room for a count of at most `countMax`, which `closeCount` fills in once it is known. */
  openCount(countMax: number): number {
    const at = this.length;
    this.varint(countMax);
    return at;
  }

  /** Keeps the varint's width: ClickHouse reads padded ones. */
  closeCount(at: number, count: number): void {
    const { bytes } = this;
    let position = at;
    let rest = count;
    for (; bytes[position] >= 0x80; rest >>>= 7) bytes[position++] = rest | 0x80;
    bytes[position] = rest;
  }

  written(): Buffer {
    return this.bytes.subarray(0, this.length);
  }
}
