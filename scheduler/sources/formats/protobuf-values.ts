import protobuf from "protobufjs";
import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { DAY_SECONDS } from "../../../connector/engine/records/moment-reader.ts";
import type { Codec } from "./codec.ts";
import {
  constant,
  DOUBLE,
  FALSE,
  FLOAT,
  NULL,
  TRUE,
  writeBase64,
  writeConstant,
  writeInteger,
  writeScaled,
  writeString,
} from "./json-values.ts";
import { decimalType, INTEGER_MEANINGS, textType, writeDecimal } from "./logical-types.ts";
import { numberOf, skipValue, WireType, wireTypeOf } from "./protobuf-wire.ts";
import { DAYS, timeOfDay, timestampType, writeMoment } from "./times.ts";
import { damaged, type Integer, type Wire } from "./wire.ts";

/** What Confluent's converters say of a field, in its option `confluent.field_meta`. */
function parameterOf(field: protobuf.Field, name: string): string | undefined {
  const options = [field.parsedOptions ?? []].flat();
  const parameters = options.flatMap((option) => option["(confluent.field_meta)"]?.params ?? []);
  return parameters.find(({ key }) => key === name)?.value;
}

const unzigzag32 = (bits: number) => (bits >>> 1) ^ -(bits & 1);

const INTEGERS = new Map<string, [type: string, read: (wire: Wire) => Integer]>([
  ["int32", ["Int32", (wire) => wire.int32()]],
  ["uint32", ["UInt32", (wire) => wire.int32() >>> 0]],
  ["sint32", ["Int32", (wire) => unzigzag32(wire.int32())]],
  ["fixed32", ["UInt32", (wire) => wire.view.getUint32(wire.take(4), true)]],
  ["sfixed32", ["Int32", (wire) => wire.view.getInt32(wire.take(4), true)]],
  ["int64", ["Int64", (wire) => wire.int64()]],
  ["uint64", ["UInt64", (wire) => wire.uint64()]],
  ["sint64", ["Int64", (wire) => wire.zigzag()]],
  ["fixed64", ["UInt64", (wire) => wire.fixed64(false)]],
  ["sfixed64", ["Int64", (wire) => wire.fixed64(true)]],
]);

/** A number that the schema does not name is written as that number. */
function enumeration({ values, fullName }: protobuf.Enum): Codec {
  const isNull = fullName === ".google.protobuf.NullValue";
  // Of two names for one number, the first counts.
  const entries = Object.entries(values).reverse();
  const names = new Map(entries.map(([name, number]) => [number, isNull ? NULL : constant(JSON.stringify(name))]));
  return {
    type: "String",
    transcode(wire, out) {
      const number = wire.int32();
      const name = names.get(number);
      if (name) writeConstant(name, out);
      else writeInteger(number, out);
    },
  };
}

export function scalarOf(field: protobuf.Field, type = field.type): Codec {
  const logicalName = parameterOf(field, "connect.name");
  const integer = INTEGERS.get(type);
  if (integer) {
    const [plain, read] = integer;
    const { type = plain, write = writeInteger } = INTEGER_MEANINGS.get(logicalName) ?? {};
    return { type, transcode: (wire, out) => write(read(wire), out) };
  }
  switch (type) {
    case "double":
      return DOUBLE;
    case "float":
      return FLOAT;
    case "bool":
      return { type: "Bool", transcode: (wire, out) => writeConstant(wire.uint64() === 0 ? FALSE : TRUE, out) };
    case "string":
      return {
        type: textType(logicalName),
        transcode: (wire, out) => writeString(wire.view, wire.take(wire.uint64()), wire.at, out),
      };
    case "bytes":
      return { type: "String", transcode: (wire, out) => writeBase64(wire.since(wire.take(wire.uint64())), out) };
    default:
      return enumeration(field.resolvedType as protobuf.Enum);
  }
}

export const wireTypeFor = (type: string): WireType =>
  Object.hasOwn(protobuf.types.basic, type) ? Object(protobuf.types.basic)[type] : WireType.Varint;

const NO_BYTES: Buffer = Buffer.alloc(0);

/** A message of up to four whole numbers, by their field's number, and perhaps of some bytes. */
function fromParts(type: string, write: (parts: number[], out: ByteWriter, bytes: Buffer) => void): Codec {
  return {
    type,
    transcode(wire, out) {
      const parts = [0, 0, 0, 0];
      let bytes = NO_BYTES;
      while (wire.at < wire.end) {
        const tag = wire.int32();
        const index = numberOf(tag) - 1;
        if (index < 0 || index >= parts.length) skipValue(wire, tag);
        else if (wireTypeOf(tag) === WireType.Varint) parts[index] = Number(wire.int64());
        else if (wireTypeOf(tag) === WireType.Sized) bytes = wire.since(wire.take(wire.uint64()));
        else damaged("a field has another wire type");
      }
      write(parts, out, bytes);
    },
  };
}

const NANO_CLOCK = timeOfDay(9);

const MEASURES = new Map([
  [
    ".google.protobuf.Timestamp",
    fromParts(timestampType(9), (parts, out) => {
      if (parts[1] < 0 || parts[1] >= 1e9) damaged("a timestamp's nanoseconds are out of range");
      writeMoment(parts[0], parts[1], 9, true, out);
    }),
  ],
  [
    ".google.protobuf.Duration",
    fromParts(decimalType(21, 9), ([seconds, nanos], out) =>
      writeScaled(BigInt(seconds) * 10n ** 9n + BigInt(nanos), 9, out),
    ),
  ],
  [
    ".google.type.Date",
    fromParts(DAYS.type, ([year, month, day], out) => {
      const date = new Date(new Date(0).setUTCFullYear(year, month - 1, day));
      if (date.getUTCMonth() + 1 !== month || date.getUTCDate() !== day) damaged("a date is partial or out of range");
      DAYS.write(date.getTime() / 1000 / DAY_SECONDS, out);
    }),
  ],
  [
    ".google.type.TimeOfDay",
    fromParts(NANO_CLOCK.type, ([hours, minutes, seconds, nanos], out) =>
      NANO_CLOCK.write(BigInt(hours * 3600 + minutes * 60 + seconds) * 10n ** 9n + BigInt(nanos), out),
    ),
  ],
]);

/** For a field whose message stands for one time or number. */
export function measureOf(field: protobuf.Field, { fullName }: protobuf.Type): Codec | undefined {
  if (fullName !== ".confluent.type.Decimal") return MEASURES.get(fullName);
  const type = decimalType(parameterOf(field, "precision"), parameterOf(field, "scale"));
  return fromParts(type, ([, , scale], out, bytes) => writeDecimal(bytes, scale, out));
}
