// OTLP's values, spelled as GlassFlow spells them.
import type { AnyValue, Bytes, Int64, KeyValue } from "./messages.ts";

const SECOND_NS = 1_000_000_000n;

export function integerOf(value: Int64): bigint {
  if (typeof value === "number") return BigInt(value);
  return (BigInt(value.unsigned ? value.high >>> 0 : value.high) << 32n) + BigInt(value.low >>> 0);
}

export function timeOf(unixNano: Int64): string {
  const ns = integerOf(unixNano);
  const seconds = new Date(Number(ns / SECOND_NS) * 1000).toISOString().slice(0, 19);
  const fraction = `.${String(ns % SECOND_NS).padStart(9, "0")}`.replace(/\.?0*$/, "");
  return `${seconds}${fraction}Z`;
}

const hexOf = (bytes: Bytes) => Buffer.from(bytes).toString("hex");

/** An id of zeros is no id. */
export const idOf = (bytes: Bytes) => (bytes.some(Boolean) ? hexOf(bytes) : undefined);

/** As `JSON.stringify`, but with every digit of a bigint, a map as an object, and NaN and the infinities as text. */
export function toJson(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "number" && !Number.isFinite(value)) return `"${value}"`;
  if (typeof value !== "object" || value === null) return String(value);
  if (Array.isArray(value)) return `[${value.map(toJson).join()}]`;
  return `{${membersOf(value)}}`;
}

/** An object's JSON without its braces. */
export function membersOf(object: object): string {
  const members: string[] = [];
  for (const [key, value] of object instanceof Map ? object : Object.entries(object))
    if (value !== undefined) members.push(`${JSON.stringify(key)}:${toJson(value)}`);
  return members.join();
}

function plainValueOf(any: AnyValue | null): unknown {
  switch (any?.value) {
    case undefined:
      return null;
    case "intValue":
      return integerOf(any.intValue);
    case "bytesValue":
      return hexOf(any.bytesValue);
    case "arrayValue":
      return any.arrayValue.values.map(plainValueOf);
    case "kvlistValue":
      return new Map(any.kvlistValue.values.map(({ key, value }) => [key, plainValueOf(value)]));
    default:
      return any?.[any.value];
  }
}

const WITHOUT_EXPONENT = new Intl.NumberFormat("en-US", { useGrouping: false, maximumSignificantDigits: 21 });

export function textOf(any: AnyValue | null): string {
  const value = plainValueOf(any) ?? "";
  if (typeof value === "object") return toJson(value);
  const text = String(value);
  return typeof value === "number" && text.includes("e") ? WITHOUT_EXPONENT.format(value) : text;
}

export const attributesOf = (attributes: KeyValue[] = []) =>
  new Map(attributes.map(({ key, value }) => [key, textOf(value)]));
