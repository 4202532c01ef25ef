import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { findDialect } from "../../../scheduler/sources/files/csv-dialect.ts";
import { csvSplitter } from "../../../scheduler/sources/files/csv-splitter.ts";
import { splitLines, valueSplitter } from "../../../scheduler/sources/files/json-splitters.ts";

/** Feeds the bytes `step` at a time. Returns each record with its line and its fault. */
function splitAll(splitter, bytes, from, step = bytes.length) {
  const found = [];
  let place = from;
  for (let end = from.offset, isLast = false; !isLast; ) {
    isLast = end >= bytes.length;
    end += step;
    const piece = splitter(bytes.subarray(place.offset, end), place, isLast ? "final" : "more");
    for (const [index, start] of piece.starts.entries()) {
      found.push({
        text: piece.bytes.toString("utf8", start, piece.ends[index]),
        line: piece.lines[index],
        offset: piece.offsets[index],
        fault: piece.faults?.get(index),
      });
    }
    place = piece.end;
  }
  return found;
}

function read(text, config = {}) {
  const bytes = Buffer.from(text);
  const { dialect, start } = findDialect(bytes, true, false, config, []);
  return splitAll(csvSplitter(dialect), bytes, start).map(({ text, line, fault }) =>
    fault ? [line, fault] : JSON.parse(text),
  );
}

test("cells are read as csv-parse reads them, however the bytes arrive", () => {
  const cell = fc.string({
    unit: fc.constantFrom("a", "é", '"', ",", ";", "\n", "\r\n", "\\", " ", "\t"),
    maxLength: 6,
  });
  const rows = fc.array(fc.tuple(fc.constant("x"), cell, cell), { maxLength: 8 });
  fc.assert(
    fc.property(
      rows,
      fc.constantFrom(",", ";", "\t"),
      fc.constantFrom("\n", "\r\n", "\r"),
      fc.boolean(),
      fc.integer({ min: 1, max: 40 }),
      (table, delimiter, eol, quotesAll, step) => {
        const spell = (text) =>
          quotesAll || /["\r\n]/.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
        const bytes = Buffer.from(table.map((row) => row.map(spell).join(delimiter)).join(eol));
        const splitter = csvSplitter({
          delimiter,
          skipsSpaces: false,
          names: ["a", "b", "c"],
          kinds: ["text", "text", "text"],
        });
        const found = splitAll(splitter, bytes, { offset: 0, line: 0 }, step);
        expect(found.map(({ text }) => Object.values(JSON.parse(text)).map((value) => value ?? ""))).toEqual(
          parse(bytes, { delimiter }),
        );
        for (const [index, { offset, line }] of found.entries())
          expect(splitAll(splitter, bytes, { offset, line: line - 1 })).toEqual(found.slice(index));
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test("JSON values are found however they are laid out and however the bytes arrive", () => {
  fc.assert(
    fc.property(
      fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2 }), { maxKeys: 3 }), { maxLength: 5 }),
      fc.constantFrom(0, 2),
      fc.integer({ min: 1, max: 60 }),
      (values, indent, step) => {
        const expected = values.map((value) => JSON.stringify(value));
        for (const [splitter, text] of [
          [splitLines, `\ufeff${expected.join("\r\n\r\n")}`],
          [valueSplitter(true), `\ufeff ${JSON.stringify(values, null, indent)}\n`],
          [valueSplitter(false), values.map((value) => JSON.stringify(value, null, indent)).join("\n")],
        ]) {
          const bytes = Buffer.from(text);
          const found = splitAll(splitter, bytes, { offset: 0, line: 0 }, step + 4);
          expect(found.map(({ text }) => JSON.stringify(JSON.parse(text)))).toEqual(expected);
          for (const [index, { offset, line }] of found.entries()) {
            expect(line).toBe(bytes.toString("utf8", 0, offset).split("\n").length);
            expect(splitAll(splitter, bytes, { offset, line: line - 1 })).toEqual(found.slice(index));
          }
        }
      },
    ),
    { seed: 1, numRuns: 200 },
  );
});

const CLEAN = [
  { zip: "01234", name: "Ann, Jr.", amount: 1234.5, day: "2026-01-31", ok: true },
  { zip: "99501", name: null, amount: -0.25, day: "2026-02-01", ok: false },
];

test.each(
  Object.entries({
    plain: 'zip,name,amount,day,ok\n01234,"Ann, Jr.",1234.5,2026-01-31,true\n99501,,-0.25,2026-02-01,false\n',
    "German Excel":
      "\ufeffzip;name;amount;day;ok\r\n01234;Ann, Jr.;1.234,50;31.01.2026;TRUE\r\n99501;;-0,25;01.02.2026;FALSE\r\n;;;;\r\n",
    "American Excel, with a title":
      'Sales report,,,,\n,,,,\nzip,name,amount,day,ok\n01234,"Ann, Jr.","1,234.50",1/31/26,True\n99501,,-.25,2/1/26,False',
    "a bare title, tabs and month names":
      "Sales, by day\n\nzip\tname\tamount\tday\tok\n\n01234\tAnn, Jr.\t1 234,5\t31 Jan 2026\ttrue\n99501\t\t-0,25\t1 Feb 2026\tfalse\n",
    "a sep line, and old Mac line ends":
      "sep=|\nzip|name|amount|day|ok|\r01234|Ann, Jr.|1234.5|31/01/2026|true|\r99501||-0.25|01/02/2026|false|\r",
    "typed by hand":
      'zip, name, amount, day, ok\n01234, "Ann, Jr.", 1234.5, 2026/01/31, true\n99501, , -0.25, 2026/2/1, false\n',
  }),
)("%s gives the clean rows", (_, text) => {
  expect(read(text)).toMatchObject(CLEAN);
});

test("what could be read two ways is refused with its line and the cure, and is read once that is given", () => {
  const dates = "id,day\n1,01/02/2026\n";
  expect(() => read(dates)).toThrow(/on line 2, "01\/02\/2026" in the column day .* Set file.date_order/);
  expect(read(dates, { date_order: "dmy" })).toEqual([{ id: 1, day: "2026-02-01" }]);
  const numbers = "id;amount\n1;5\n2;1.234\n";
  expect(() => read(numbers)).toThrow(/on line 3, "1.234" .* Set file.decimal/);
  expect(read(numbers, { decimal: "," })[1]).toEqual({ id: 2, amount: 1234 });
  expect(() => read("1,2.5\n2,3.5\n")).toThrow(/looks like data/);
  expect(read("1,2.5\n", { header: ["a", "b"] })).toEqual([{ a: 1, b: 2.5 }]);
});

test("a bad line spoils no other", () => {
  expect(read('id,name\n1,a\n2\n3,"open\n4,"d"\n5,e,extra\n6,5" nail\n7,NA\n')).toEqual([
    { id: 1, name: "a" },
    [3, "it does not have the header's 2 cells [it has 1]"],
    [4, "it has a quote that never closes"],
    { id: 4, name: "d" },
    [6, "it does not have the header's 2 cells [it has 3]"],
    { id: 6, name: '5" nail' },
    { id: 7, name: "NA" },
  ]);
});

test.each([",", ";", "\t"])("a header with too few names is refused, with the delimiter %j", (delimiter) => {
  const text = "name,city\nAnn,Oslo,1\nBob,Rome,2\n".replaceAll(",", delimiter);
  expect(() => read(text)).toThrow(
    /line 1 looks like a header, but has 2 names for the 3 cells .* file.skip_rows to 1/,
  );
  expect(read(text, { skip_rows: 1, header: ["name", "city", "rank"] })).toEqual([
    { name: "Ann", city: "Oslo", rank: 1 },
    { name: "Bob", city: "Rome", rank: 2 },
  ]);
});

test("a column takes its neighbour's decimal comma only if it has a plain value of its own", () => {
  expect(read("a;b\n1.234;0,5\n7;1\n")).toEqual([
    { a: 1234, b: 0.5 },
    { a: 7, b: 1 },
  ]);
  for (const text of ["lat;b\n48.137;0,5\n52.520;1\n", "lat\tb\n48.137\t0,5\n"])
    expect(() => read(text)).toThrow(/"48.137" in the column lat .* Set file.decimal/);
});

test("an exponent needs a point or a sign", () => {
  expect(read("code,a,b\n12E3,1.2E3,12e-3\n")).toEqual([{ code: "12E3", a: 1200, b: 0.012 }]);
});

test("a repeated header is passed over, except in a single column", () => {
  expect(read('\ufeff"id",n\r\n1,a\r\n\ufeff"id",n\r\n2,b\r\n"id",n\r\n')).toEqual([
    { id: 1, n: "a" },
    { id: 2, n: "b" },
  ]);
  expect(read("word\nword\n")).toEqual([{ word: "word" }]);
});

test("a last row of totals does not make its columns text", () => {
  expect(read("day,n\n31/01/2026,1\nTotal,1\n")).toEqual([
    { day: "2026-01-31", n: 1 },
    { day: "Total", n: 1 },
  ]);
});

test("short years, versions and quotes between tabs are read as documented", () => {
  expect(read('a\tb\tversion\tquoted\tbare\n31/01/69\t31/01/68\t1.10\t"x"\t"x" y\n')).toEqual([
    { a: "1969-01-31", b: "2068-01-31", version: 1.1, quoted: "x", bare: '"x" y' },
  ]);
});

test.each([
  ["n;x\n1;a\n", "1,5;a", 1.5],
  ["n;x\n1;a\n", "2.5;a", 2.5],
  ["n;x\n1;a\n", "1.234;a", "decimal"],
  ["n,x\n1,a\n", "1.234,a", 1.234],
  ["n,x\n1,a\n", '"1,234",a', "decimal"],
  ["n\tx\n1\ta\n", "1,5\ta", "decimal"],
  ["n,x\n01/01/2026,a\n", "13/01/2026,a", "2026-01-13"],
  ["n,x\n01/01/2026,a\n", "02/01/2026,a", "date_order"],
  ["n,x\n2026-01-01,a\n", "02/01/2026,a", "date_order"],
])("after %j, the line %j gives or asks for %j", (head, line, expected) => {
  const { dialect, start } = findDialect(Buffer.from(head), true, false, {}, []);
  const { bytes, error } = csvSplitter(dialect)(Buffer.from(line), start, "final");
  expect(error ? /on line 2, .* Set file.(\w+)/.exec(error.message)[1] : JSON.parse(bytes).n).toBe(expected);
});

test.each([
  ["growing", "2,b"],
  ["growing", '2,"b"'],
  ["growing", "2,b\r"],
  ["growing", '2,"two\nli'],
  ["resting", '2,"two\n'],
  ["resting", "2"],
])("a %s file's last line %j is held back", (ending, last) => {
  const { dialect, start } = findDialect(Buffer.from("id,name\n1,a\n"), true, false, {}, []);
  const { bytes, end } = csvSplitter(dialect)(Buffer.from(`1,a\n${last}`), start, ending);
  expect([JSON.parse(bytes), end]).toEqual([
    { id: 1, name: "a" },
    { offset: 12, line: 2 },
  ]);
});
