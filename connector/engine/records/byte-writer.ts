import { needsEscape } from "./plain-text.ts";

const ESCAPES = Array.from({ length: 128 }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);

export const viewOf = (bytes: Buffer) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** A growing buffer with the primitives of ClickHouse's RowBinary format. */
export class ByteWriter {
  bytes: Buffer;
  view: DataView;
  length = 0;

  constructor(private capacity = 1024) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
    this.view = new DataView(this.bytes.buffer);
  }

  /** Makes room for `count` more bytes and returns where they start. It may replace `bytes` and `view`. */
  reserve(count: number): number {
    const { length } = this;
    if (length + count > this.capacity) this.grow(count);
    return length;
  }

  /** Like `reserve`, and counts the bytes as written. */
  claim(count: number): number {
    const start = this.reserve(count);
    this.length = start + count;
    return start;
  }

  private grow(count: number): void {
    this.capacity = Math.max(this.capacity * 2, this.length + count);
    const grown = Buffer.allocUnsafeSlow(this.capacity);
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
    this.view = new DataView(grown.buffer);
  }

  byte(value: number): void {
    const at = this.claim(1);
    this.view.setUint8(at, value);
  }

  int32(value: number): void {
    const at = this.claim(4);
    this.view.setInt32(at, value, true);
  }

  /** Any safe integer. */
  int64(value: number): void {
    const at = this.claim(8);
    const { view } = this;
    view.setInt32(at, value, true);
    view.setInt32(at + 4, Math.floor(value / 2 ** 32), true);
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

  /** For text only. It moves eight bytes at a time as doubles, and other bytes could read as a NaN, which may change. */
  copy(source: DataView, start: number, end: number): void {
    const count = end - start;
    const at = this.claim(count);
    const { view } = this;
    if (count < 4) {
      for (let offset = 0; offset < count; offset++) view.setUint8(at + offset, source.getUint8(start + offset));
    } else if (count <= 8) {
      view.setInt32(at, source.getInt32(start, true), true);
      view.setInt32(at + count - 4, source.getInt32(end - 4, true), true);
    } else if (count <= 320) {
      const last = count - 8;
      for (let offset = 0; offset < last; offset += 8)
        view.setFloat64(at + offset, source.getFloat64(start + offset, true), true);
      view.setFloat64(at + last, source.getFloat64(start + last, true), true);
    } else {
      // The native copy needs a view of its own, which costs more than looping over a short value.
      this.bytes.set(new Uint8Array(source.buffer, source.byteOffset + start, count), at);
    }
  }

  /** For a few bytes that need not be text. `count` is a multiple of four. */
  copyWords(source: DataView, start: number, count: number): void {
    const at = this.claim(count);
    const { view } = this;
    for (let offset = 0; offset < count; offset += 4)
      view.setInt32(at + offset, source.getInt32(start + offset, true), true);
  }

  /** For bytes that need not be text. From about two hundred on, it is quicker than copying words. */
  copyRange(source: DataView, start: number, end: number): void {
    this.copyBytes(new Uint8Array(source.buffer, source.byteOffset + start, end - start));
  }

  copyBytes(source: Uint8Array): void {
    const at = this.claim(source.length);
    this.bytes.set(source, at);
  }

  append(source: ByteWriter): void {
    this.copy(source.view, 0, source.length);
  }

  /** A byte of a JSON string's content, escaped if it has to be. */
  jsonByte(byte: number): void {
    if (!needsEscape(byte)) this.byte(byte);
    else {
      const escaped = ESCAPES[byte];
      for (let index = 0; index < escaped.length; index++) this.byte(escaped[index]);
    }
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
