import { isUtf8 } from "node:buffer";
import { JsonInput, JsonSyntaxError, scanDocument } from "../../../connector/engine/records/json-input.ts";
import { decode } from "../decode.ts";
import { toJson, toText } from "../encode.ts";
import { fail } from "../errors.ts";
import { spend } from "../limits.ts";
import { integer, numberIn, truncate } from "../numbers.ts";
import { Duration } from "../time.ts";
import { asString, isNumeric, kindOf, type Numeric, type Value } from "../values.ts";
import { gives, tests } from "./definition.ts";

function numberOf(value: Value): Numeric | undefined {
  if (isNumeric(value)) return value;
  if (value instanceof Duration) return integer(value.ns);
  return typeof value === "string" ? numberIn(value) : undefined;
}

const toNumber = (value: Value) =>
  (typeof value === "boolean" ? Number(value) : numberOf(value)) ??
  fail(`cannot make a number of this ${kindOf(value)}`);
const floor = (value: Numeric) => truncate(typeof value === "number" ? Math.floor(value) : value);

function fromJson(text: Value): Value {
  spend(16);
  const input = new JsonInput(Buffer.from(asString(text)));
  try {
    return decode(input, scanDocument(input));
  } catch (error) {
    if (error instanceof JsonSyntaxError) fail(`the string is not JSON (${error.message})`);
    throw error;
  }
}

function fromBase64(value: Value): string {
  const text = asString(value);
  if (text.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text)) fail("the string is not Base64");
  const bytes = Buffer.from(text, "base64");
  return isUtf8(bytes) ? bytes.toString() : fail("the decoded bytes are not UTF-8 text");
}

export const CONVERSION_FUNCTIONS = {
  type: gives("value", kindOf),
  int: gives("value", (value) => truncate(toNumber(value))),
  float: gives("value", (value) => Number(toNumber(value))),
  string: gives("value", (value) => (value === null ? "<nil>" : toText(value))),
  toInt: gives("value", (value) => floor(numberOf(value) ?? 0)),
  toFloat: gives("value", (value) => Number(numberOf(value) ?? 0)),
  toString: gives("value", toText),
  toJSON: gives("value", toJson),
  fromJSON: tests("text", fromJson),
  toBase64: gives("text", (text) => Buffer.from(asString(text)).toString("base64")),
  fromBase64: gives("text", fromBase64),
};
