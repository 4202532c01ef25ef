// protobufjs turns any JSON value into any type without a word: 1.5 into 1, "false" into true, a date into 0.
import protobuf from "protobufjs";

const ID_FIELDS = new Set(["traceId", "spanId", "parentSpanId"]);
const NUMBER = /^(-?(\d+(\.\d+)?([eE][+-]?\d+)?|Infinity)|NaN)$/;

const numberIn = (value: unknown) =>
  typeof value === "number" || (typeof value === "string" && NUMBER.test(value)) ? Number(value) : undefined;

function integerIn(value: unknown, type: string): string | undefined {
  const isDigits = typeof value === "string" && /^-?\d{1,20}$/.test(value);
  if (!isDigits && !Number.isInteger(numberIn(value))) return undefined;
  const integer = BigInt(isDigits ? value : Number(value));
  const wrap = /^(uint|fixed)/.test(type) ? BigInt.asUintN : BigInt.asIntN;
  return wrap(type.endsWith("64") ? 64 : 32, integer) === integer ? String(integer) : undefined;
}

/** Nothing if `value` is not of the field's type. */
function scalarIn(value: unknown, { name, type, resolvedType }: protobuf.Field): unknown {
  // A name that is not known reads as unspecified.
  if (resolvedType) return numberIn(value) ?? (typeof value === "string" ? value : undefined);
  if (type === "bool") return typeof value === "boolean" ? value : undefined;
  if (type === "double") return numberIn(value);
  if (type !== "string" && type !== "bytes") return integerIn(value, type);
  if (typeof value !== "string") return undefined;
  if (!ID_FIELDS.has(name)) return value;
  // Unlike other bytes, ids are not in base64.
  return /^[\da-f]*$/i.test(value) && value.length % 2 === 0 ? Buffer.from(value, "hex") : undefined;
}

/** Checks a parsed message, and respells its values in place for `fromObject`. `onPart` hears of each message and element. */
export function settleValues(type: protobuf.Type, message: Record<string, unknown>, onPart: () => void): void {
  function settle(value: unknown, field: protobuf.Field): unknown {
    const inner = field.resolvedType;
    if (inner instanceof protobuf.Type || field.repeated) onPart();
    if (inner instanceof protobuf.Type) {
      settleValues(inner, Object(value), onPart);
      return value;
    }
    const scalar = scalarIn(value, field);
    if (scalar !== undefined) return scalar;
    throw new Error(`${field.name} is not ${ID_FIELDS.has(field.name) ? "hexadecimal" : `of the type ${field.type}`}`);
  }
  for (const field of type.fieldsArray) {
    const value = message[field.name] ?? null;
    if (value === null) continue;
    message[field.name] =
      field.repeated && Array.isArray(value) ? value.map((item) => settle(item, field)) : settle(value, field);
  }
}
