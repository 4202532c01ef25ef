import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";

/** Why a message is a dead letter. It never quotes the message. */
export class DecodeError extends Error {}

/** A number if it is safe, since a bigint costs an allocation. */
export type Integer = number | bigint;

export const asInteger = (value: bigint): Integer => (Number.isSafeInteger(Number(value)) ? Number(value) : value);

const DEPTH_MAX = 100;
/** A few bytes can stand for any number of nulls or defaults, so a message's JSON is bounded by its size. */
const JSON_BYTES = { base: 2 ** 17, perByte: 256, max: 2 ** 26 };

export function damaged(detail: string): never {
  throw new DecodeError(`it does not match its schema [${detail}]`);
}

/** Reads the primitives of Avro and Protobuf from one message, and never past its end. */
export class Wire {
  input = new JsonInput(Buffer.alloc(0));
  view = this.input.view;
  at = 0;
  end = 0;
  depth = 0;
  private outEnd = 0;
  /** The halves of the last varint. */
  private low = 0;
  private high = 0;

  open(input: JsonInput, start: number, end: number, out: ByteWriter): this {
    this.moveTo(input, start, end);
    this.depth = 0;
    this.outEnd = out.length + Math.min(JSON_BYTES.max, JSON_BYTES.base + JSON_BYTES.perByte * (end - start));
    return this;
  }

  moveTo(input: JsonInput, start: number, end: number): void {
    if (this.input !== input) {
      this.input = input;
      this.view = input.view;
    }
    this.at = start;
    this.end = end;
  }

  /** Passes `count` bytes, and returns where they start. */
  take(count: Integer): number {
    const { at } = this;
    if (typeof count !== "number" || count < 0 || count > this.end - at) damaged("it ends early");
    this.at = at + count;
    return at;
  }

  /** The bytes from `start` to the present place. */
  since(start: number): Buffer {
    return this.input.bytes.subarray(start, this.at);
  }

  /** Returns the varint's low 32 bits, signed. */
  int32(): number {
    const { view, end } = this;
    let { at } = this;
    let low = 0;
    let high = 0;
    for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
      if (at >= end) damaged("it ends early");
      if (shift > 63) damaged("a number is too long");
      byte = view.getUint8(at++);
      if (shift < 32) low |= (byte & 0x7f) << shift;
      if (shift >= 28) high |= shift === 28 ? (byte & 0x7f) >> 4 : (byte & 0x7f) << (shift - 32);
    }
    this.at = at;
    this.low = low;
    this.high = high;
    return low;
  }

  int64(): Integer {
    this.int32();
    return fromHalves(this.high, this.low);
  }

  uint64(): Integer {
    this.int32();
    return fromHalves(this.high >>> 0, this.low);
  }

  zigzag(): Integer {
    const low = this.int32();
    const { high } = this;
    const sign = -(low & 1);
    return high === 0 ? (low >>> 1) ^ sign : fromHalves((high >>> 1) ^ sign, ((low >>> 1) | (high << 31)) ^ sign);
  }

  fixed64(isSigned: boolean): Integer {
    const at = this.take(8);
    const high = this.view.getInt32(at + 4, true);
    return fromHalves(isSigned ? high : high >>> 0, this.view.getInt32(at, true));
  }

  checkSize(out: ByteWriter): void {
    if (out.length > this.outEnd) damaged("it would be too large as JSON");
  }

  /** For each nested value. Whoever calls it lowers `depth` afterwards. */
  enter(out: ByteWriter): void {
    if (++this.depth > DEPTH_MAX) damaged(`it is nested more than ${DEPTH_MAX} deep`);
    this.checkSize(out);
  }
}

function fromHalves(high: number, low: number): Integer {
  if (high === 0 && low >= 0) return low;
  const value = high * 2 ** 32 + (low >>> 0);
  return Number.isSafeInteger(value) ? value : (BigInt(high) << 32n) + BigInt(low >>> 0);
}
