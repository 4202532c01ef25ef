import type { ColumnType } from "../../tables/column-type.ts";
import { type Decimal, Digits } from "../decimal.ts";
import { JsonInput, Kind, type Span, scanDocument } from "../json-input.ts";
import { type Encode, Fit, type Rules } from "./encoder.ts";

const NORMAL_DOUBLE_MIN = 2 ** -1022;
const PLAIN_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;
const significantDigits = (text: string) => text.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");

/** Whether a double holds the number as written. A whole number past 2^53 is taken for an id, which no float may hold. */
function survivesAsDouble(input: JsonInput, span: Span, number: Decimal): boolean {
  if (number.digitCount <= Digits.Exact && number.exponent > -300) return true;
  if (number.asPrintedDouble() > 0) return true;
  const value = number.toNumber();
  if (number.exponent === 0 && span.kind === Kind.Number && /^-?\d+$/.test(input.source(span)))
    return Number.isSafeInteger(value);
  const digits = significantDigits(input.text(span));
  if (digits.length <= Digits.Exact) return digits === "" || Math.abs(value) >= NORMAL_DOUBLE_MIN;
  // Some printers give a double's shortest digits, and others always 17.
  const spellings = [value.toExponential(), value.toExponential(Math.min(digits.length, Digits.Double) - 1)];
  return spellings.some((spelling) => significantDigits(spelling) === digits);
}

/** "007" is not the number 7, nor is "1e5" 100000, to someone who wrote them in quotes. */
function exactNumbers(encode: Encode, isFloat: boolean): Encode {
  return (input, span, out) => {
    if (span.kind === Kind.String && !PLAIN_NUMBER.test(input.text(span))) return Fit.WrongKind;
    const number = isFloat ? input.number(span) : undefined;
    return number && !survivesAsDouble(input, span, number) ? Fit.OutOfRange : encode(input, span, out);
  };
}

const TRUTHS = new Map(Object.entries({ 0: 0, 1: 1, false: 0, true: 1 }));

function lenientBools(encode: Encode): Encode {
  return (input, span, out) => {
    if (span.kind === Kind.True || span.kind === Kind.False) return encode(input, span, out);
    const truth = TRUTHS.get(input.text(span).toLowerCase());
    if (truth === undefined) return Fit.WrongKind;
    out.byte(truth);
    return Fit.Exact;
  };
}

const [ZERO, ONE] = ["0", "1"]
  .map((text) => new JsonInput(Buffer.from(text)))
  .map((input) => ({ input, span: scanDocument(input) }));

/** Tables from before ClickHouse had Bool keep flags in UInt8. */
function boolsAsIntegers(encode: Encode): Encode {
  return (input, span, out) => {
    if (span.kind > Kind.True) return encode(input, span, out);
    const digit = span.kind === Kind.True ? ONE : ZERO;
    return encode(digit.input, digit.span, out);
  };
}

export function withRules(encode: Encode, { kind }: ColumnType, { isInferred }: Rules): Encode {
  if (isInferred)
    return kind === "integer" || kind === "float" || kind === "decimal"
      ? exactNumbers(encode, kind === "float")
      : encode;
  if (kind === "bool") return lenientBools(encode);
  return kind === "integer" ? boolsAsIntegers(encode) : encode;
}
