import { toIsoSpelling } from "../../../connector/engine/records/moment-spellings.ts";

/** Numbers have a decimal point or comma, and dates the day or the month first. */
export const SPELLINGS = { number: ["point", "comma"], date: ["dmy", "mdy"] } as const;

/** The kind of a column whose spelling is not known yet. */
export type OpenKind = keyof typeof SPELLINGS;
export type ValueKind = "bool" | (typeof SPELLINGS)[OpenKind][number];
/** How a column's cells are read. */
export type CellKind = "text" | ValueKind | OpenKind;

export const isOpenKind = (kind: CellKind): kind is OpenKind => kind === "number" || kind === "date";

const NULLS = /^(|null|\\n|na|n\/a|#n\/a)$/i;
const numberPattern = (groups: string, decimal: string) =>
  new RegExp(
    `^([-+\u2212]?)(0|[1-9]\\d*|[1-9]\\d{0,2}(?:[${groups} '\u2019\u00a0\u202f]\\d{3})+|(?=${decimal}))(?:${decimal}(\\d+))?([eE][-+]?\\d{1,3})?$`,
  );
const NUMBERS = { point: numberPattern(",", "\\."), comma: numberPattern(".", ",") };
const NUMERIC_DATE = /^(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d),?((?:[ T].*)?)$/;
/** As in POSIX, 69 is 1969 and 68 is 2068. */
const LAST_SHORT_YEAR = 68;

export const isNullCell = (cell: string) => NULLS.test(cell.trim());

function numberIn(cell: string, kind: keyof typeof NUMBERS): string | undefined {
  const [, sign, whole, fraction, exponent = ""] = NUMBERS[kind].exec(cell) ?? [];
  if (whole === undefined || (whole === "" && !fraction)) return undefined;
  // 12E3 is likelier a product code.
  if (!fraction && /^e\d/i.test(exponent)) return undefined;
  return `${sign === "" || sign === "+" ? "" : "-"}${whole.replace(/\D/g, "") || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
}

function dateIn(cell: string, order: "dmy" | "mdy"): string | undefined {
  const [, first, separator, second, year, rest] = NUMERIC_DATE.exec(cell) ?? [];
  if (!first) return /^\d+$/.test(cell) ? undefined : toIsoSpelling(cell);
  // With dots the day is first everywhere, and a short year is likelier a version number.
  if (separator === "." && (order === "mdy" || (year.length === 2 && (first + second).length < 4))) return undefined;
  const [day, month] = order === "dmy" ? [first, second] : [second, first];
  const century = year.length === 4 ? "" : Number(year) > LAST_SHORT_YEAR ? "19" : "20";
  return Number(month) <= 12 && Number(day) <= 31
    ? toIsoSpelling(`${century}${year}-${month}-${day}${rest}`)
    : undefined;
}

/** A cell as JSON, if it is of the kind. */
export function cellAs(kind: ValueKind, text: string): string | undefined {
  const cell = text.trim();
  if (kind === "bool") return /^(true|false)$/i.test(cell) ? cell.toLowerCase() : undefined;
  if (kind === "point" || kind === "comma") return numberIn(cell, kind);
  const date = dateIn(cell, kind);
  return date && `"${date}"`;
}
