import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { writeScaled } from "./json-values.ts";
import { DAYS, type Meaning, timeOfDay, timestamp, timestampType } from "./times.ts";
import { damaged } from "./wire.ts";

/** By the names of Avro, Kafka Connect and Debezium. */
export const INTEGER_MEANINGS = new Map<unknown, Meaning>([
  ["date", DAYS],
  ["org.apache.kafka.connect.data.Date", DAYS],
  ["org.apache.kafka.connect.data.Time", timeOfDay(3)],
  ["org.apache.kafka.connect.data.Timestamp", timestamp(3, true)],
  ["io.debezium.time.Date", DAYS],
  ...(
    [
      [3, "millis", ""],
      [6, "micros", "Micro"],
      [9, "nanos", "Nano"],
    ] as const
  ).flatMap(([precision, unit, prefix]): [string, Meaning][] => [
    [`time-${unit}`, timeOfDay(precision)],
    [`timestamp-${unit}`, timestamp(precision, true)],
    [`local-timestamp-${unit}`, timestamp(precision, false)],
    [`io.debezium.time.${prefix}Time`, timeOfDay(precision)],
    [`io.debezium.time.${prefix}Timestamp`, timestamp(precision, false)],
  ]),
]);

/** The column types of text, by the same names and by JSON Schema's formats. */
const TEXT_TYPES = new Map<unknown, string>([
  ["uuid", "UUID"],
  ["date", "Date32"],
  ["date-time", timestampType(6)],
  ["io.debezium.data.Uuid", "UUID"],
  ["io.debezium.time.IsoTimestamp", timestampType(6)],
  ["io.debezium.time.ZonedTimestamp", timestampType(6)],
]);

export const textType = (name: unknown) => TEXT_TYPES.get(name) ?? "String";

export const CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal";
export const CONNECT_PRECISION = "connect.decimal.precision";
export const VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal";

const PRECISION_MAX = 76;
/** Postgres has at most 1,000 digits in a declared numeric. */
const DIGITS_MAX = 1000;

/** With no scale, each value has its own. */
export function decimalType(precision?: unknown, scale?: unknown): string {
  if (scale === undefined) return "Decimal(76, 38)";
  const decimals = Math.max(0, Number(scale));
  const digits = Math.max(decimals, Number(precision ?? PRECISION_MAX) - Math.min(0, Number(scale)));
  const isValid = Number.isInteger(decimals) && Number.isInteger(digits) && digits > 0 && digits <= PRECISION_MAX;
  return isValid ? `Decimal(${digits}, ${decimals})` : "String";
}

/** The bytes are in big-endian two's complement. */
export function unscaledOf(bytes: Buffer): number | bigint {
  const { length } = bytes;
  if (length <= 6) return length > 0 ? bytes.readIntBE(0, length) : 0;
  return BigInt.asIntN(length * 8, BigInt(`0x${bytes.toString("hex")}`));
}

export function writeDecimal(bytes: Buffer, scale: number, out: ByteWriter): void {
  if (bytes.length * 2 > DIGITS_MAX || !Number.isInteger(scale) || Math.abs(scale) > DIGITS_MAX)
    damaged("a decimal is out of range");
  writeScaled(unscaledOf(bytes), scale, out);
}
