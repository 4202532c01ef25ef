import protobuf from "protobufjs";
import { messageOf } from "../../../../connector/engine/clickhouse/errors.ts";
import type { Signal } from "../../../../spec/push.ts";
import { HttpError } from "../../../errors.ts";
import { tooLarge } from "../limits.ts";
import type { Request } from "./messages.ts";
import { messageType } from "./protocol.ts";

export type Encoding = "protobuf" | "json";

/** An empty message takes two bytes to send, and a hundred to hold. */
const MESSAGES_MAX = 2_000_000;
const LENGTH_DELIMITED = 2;
const ID_KEYS = new Set(["traceId", "spanId", "parentSpanId"]);
const MAY_HAVE_LONG_INTEGER = /[:,[]\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*/gs;

function checkMessageCount(count: number): void {
  if (count > MESSAGES_MAX) throw tooLarge("two million records, attributes and values");
}

function countMessages(type: protobuf.Type, reader: protobuf.Reader, end: number): number {
  let count = 1;
  while (reader.pos < end) {
    const tag = reader.uint32();
    const inner = type.fieldsById[tag >>> 3]?.resolvedType;
    if (inner instanceof protobuf.Type && (tag & 7) === LENGTH_DELIMITED) {
      const size = reader.uint32();
      count += countMessages(inner, reader, reader.pos + size);
    } else reader.skipType(tag & 7);
  }
  return count;
}

function fromProtobuf(type: protobuf.Type, body: Buffer): object {
  checkMessageCount(countMessages(type, protobuf.Reader.create(body), body.length));
  return type.decode(body);
}

/** 64-bit integers may come without quotes, and a double would round them. */
const withLongIntegersQuoted = (text: string) =>
  MAY_HAVE_LONG_INTEGER.test(text)
    ? text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token))
    : text;

function fromJson(type: protobuf.Type, body: Buffer): object {
  let count = 0;
  const parsed = JSON.parse(withLongIntegersQuoted(new TextDecoder().decode(body)), (key, value) => {
    if (typeof value === "object") checkMessageCount(++count);
    if (!ID_KEYS.has(key) || typeof value !== "string") return value;
    // Unlike other bytes, ids are not in base64.
    if (!/^([\da-f]{2})*$/i.test(value)) throw new Error(`${key} is not hexadecimal`);
    return Buffer.from(value, "hex");
  });
  // Unknown keys are passed over, so another signal's request would be acknowledged as an empty one.
  const [{ name }] = type.fieldsArray;
  if (Object.keys(parsed).length > 0 && !(name in parsed)) throw new Error(`it has no ${name}`);
  return type.fromObject(parsed);
}

export function decodeRequest(signal: Signal, encoding: Encoding, body: Buffer): Request {
  try {
    return (encoding === "json" ? fromJson : fromProtobuf)(messageType(signal), body) as Request;
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new HttpError(400, `The body is not OTLP ${signal} in ${encoding}: ${messageOf(error)}.`);
  }
}
