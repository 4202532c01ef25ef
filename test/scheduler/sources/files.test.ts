import { appendFileSync, copyFileSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { identityOf } from "../../../dist/scheduler/sources/files/marks.js";
import { withFile } from "../../../dist/scheduler/sources/files/open-file.js";
import { checkSeal, sealOf } from "../../../dist/scheduler/sources/files/seal.js";
import { scratchFile } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { counts, filePipeline } from "../../support/scheduler.ts";

const events = (count, from = 0) => range(count, from).map((id) => ({ id, name: `n${id}` }));
const lines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
const table = (values, delimiter) =>
  [["id", "name"], ...values.map(Object.values)].map((row) => `${row.join(delimiter)}\n`).join("");
const parquet = (values) =>
  Buffer.from(
    parquetWriteBuffer({
      rowGroupSize: 700,
      columnData: [
        { name: "id", data: values.map(({ id }) => id), type: "INT32" },
        { name: "name", data: values.map(({ name }) => name), type: "STRING" },
      ],
    }),
  );
const FORMATS = {
  jsonl: lines,
  json: (values) => JSON.stringify(values, null, 2),
  csv: (values) => table(values, ","),
  tsv: (values) => table(values, "\t"),
  parquet,
};
const COLUMNS = "toInt32(id), name";
const rowsOf = (count) => events(count).map(Object.values);

test("every format loads, gzipped or not, and is exact after a crash in each file", async (context) => {
  const { write, run, rows, crash, ask } = await filePipeline(context, { destination: { batch: { max_rows: 1100 } } });
  let count = 0;
  for (const [extension, format] of Object.entries(FORMATS)) {
    write(`a.${extension}`, format(events(1500, count)));
    write(`b.${extension}.gz`, gzipSync(format(events(1500, count + 1500))));
    count += 3000;
  }
  for (const _ of range(12)) await crash(1);
  await run();
  expect(await rows(COLUMNS)).toEqual(rowsOf(count));
  expect((await ask("list"))[0].counts).toEqual(counts({ read: count, written: count }));
  expect(await run()).toEqual(counts({}));
});

test("later runs load only new files and appended lines, and follow a rotated log", async (context) => {
  const { write, append, run, rows, pathOf } = await filePipeline(context);
  write("app.log", `${lines(events(2))}{"id":2,"na`);
  write("more.csv", "id,name\n3,n3");
  expect(await run()).toEqual(counts({ read: 3, written: 3 }));
  append("app.log", `me":"n2"}\n`);
  append("more.csv", "\n4,n4\n");
  write("new.csv", "Name;ID\nn5;5\n");
  expect(await run()).toEqual(counts({ read: 3, written: 3 }));
  append("app.log", lines(events(1, 6)));
  renameSync(pathOf("app.log"), pathOf("app.log.1"));
  write("app.log", lines(events(1, 7)));
  await run();
  expect(await rows(COLUMNS)).toEqual(rowsOf(8));
});

test("a log's rotated files are read from the oldest on, so the latest version wins", async (context) => {
  const { write, run, rows, pathOf } = await filePipeline(context);
  const oldestFirst = ["app.log.10", "app.log.2", "app.log.1", "app.log"];
  for (const [index, name] of oldestFirst.entries()) {
    write(name, lines(range(oldestFirst.length - index, index).map((id) => ({ id, name }))));
    utimesSync(pathOf(name), 1000 + index, 1000 + index);
  }
  await run({ destination: { mode: "dedupe", primary_key: "id" } });
  expect(await rows(COLUMNS, "events_current")).toEqual([...oldestFirst.entries()]);
});

test("a file that has changed stops an append, and is loaded again in dedupe mode", async (context) => {
  const { write, run, rows, refusal, file, ask } = await filePipeline(context);
  write("a.csv", "id,name\n1,old\n");
  await run();
  write("a.csv", "id,name\n1,newer\n");
  expect(await refusal("run", file())).toMatch(/a.csv has changed in the part that was loaded/);
  await run({ destination: { mode: "dedupe", primary_key: "id" } });
  expect(await rows("name", "events_current")).toEqual([["newer"]]);
  expect((await ask("status", "events")).state).toBe("idle");
});

test("a bad line is a dead letter with its file and line", async (context) => {
  const { write, run, deadLetters, pathOf } = await filePipeline(context, {
    destination: { columns: [{ name: "line", from: "_file.line" }] },
  });
  write("a.csv", 'id,name\n1,"two\nlines"\n2\n3,c\n');
  write("b.jsonl", '{"id":4}\n\n{"id":5,oops}\n{"id":"six"}\n');
  expect(await run()).toEqual(counts({ read: 6, written: 3, dead_letters: 3 }));
  expect((await deadLetters()).map(({ position, record }) => [position, record])).toEqual([
    [`${pathOf("a.csv")}:4`, "2"],
    [`${pathOf("b.jsonl")}:3`, '{"id":5,oops}'],
    [`${pathOf("b.jsonl")}:4`, '{"id":"six"}'],
  ]);
});

test.for(["own", "given"])("an overwrite replaces a table that is %s only when it is whole", async (kind, context) => {
  const { write, run, rows, refusal, file, crash, give, tables } = await filePipeline(context, {
    destination: { mode: "overwrite", batch: { max_rows: 2 } },
  });
  if (kind === "given") await give("(id Int32, name String) ENGINE = MergeTree ORDER BY id");
  write("a.json", JSON.stringify(events(3)));
  await run();
  write("a.json", JSON.stringify(events(5)).slice(0, -1));
  expect(await refusal("run", file())).toMatch(/a.json cannot be loaded: its array is never closed/);
  write("a.json", JSON.stringify(events(5)));
  await crash(2);
  expect(await rows(COLUMNS)).toEqual(rowsOf(3));
  await run();
  expect([await rows(COLUMNS), await tables()]).toEqual([rowsOf(5), ["events"]]);
});

test("Parquet's 64-bit integers, decimals and times stay exact", async (context) => {
  const { pathOf, run, rows, sql } = await filePipeline(context);
  await sql(`INSERT INTO FUNCTION file('${pathOf("a.parquet")}') SELECT 9007199254740993::Int64 AS id, toDecimal128('-12345678901234567890.123456789', 9) AS amount,
    toDecimal32('1.05', 2) AS price, toDateTime64('1969-12-31 23:59:59.123456789', 9, 'UTC') AS at, toDate32('2026-01-02') AS day, 'é"' AS text,
    [toDecimal64('0.1', 3)] AS list, NULL::Nullable(Float64) AS nothing`);
  await run();
  expect(await rows("id, amount, price, at, day, text, list")).toEqual([
    [
      "9007199254740993",
      "-12345678901234567890.123456789",
      1.05,
      "1969-12-31T23:59:59.123456789Z",
      "2026-01-02",
      'é"',
      "[0.100]",
    ],
  ]);
});

test("Parquet under LZ4 may have a column of nulls", async (context) => {
  const { pathOf, run, rows, sql } = await filePipeline(context);
  await sql(`INSERT INTO FUNCTION file('${pathOf("a.parquet")}') SELECT number AS id, concat('n', toString(id)) AS name,
    NULL::Nullable(String) AS nothing FROM numbers(3) SETTINGS output_format_parquet_compression_method = 'lz4'`);
  await run();
  expect(await rows(COLUMNS)).toEqual(rowsOf(3));
});

test.for(["'sound'", "['sound']"])(
  "a Parquet page of %s that fails its checksum fails the run",
  async (value, context) => {
    const { pathOf, write, refusal, file, sql } = await filePipeline(context);
    await sql(`INSERT INTO FUNCTION file('${pathOf("a.parquet")}') SELECT ${value} AS name
    SETTINGS output_format_parquet_compression_method = 'none'`);
    const bytes = readFileSync(pathOf("a.parquet"));
    bytes.write("wrong", bytes.indexOf("sound"));
    write("a.parquet", bytes);
    expect(await refusal("run", file())).toMatch(/a.parquet cannot be loaded: .* column name.* fails its checksum/);
  },
);

test("another encoding is named, and read once it is given", async (context) => {
  const { write, run, rows, refusal, file, pathOf } = await filePipeline(context);
  write("a.txt", Buffer.from("name\nJos\xe9\n", "latin1"));
  expect(await refusal("run", file())).toMatch(/a.txt cannot be loaded: it is not UTF-8/);
  write("a.txt", Buffer.from("\ufeffid\tname\r\n1\tJosé\r\n", "utf16le"));
  expect(await refusal("run", file())).toMatch(/a.txt cannot be loaded: it is not UTF-8/);
  await run({ files: { encoding: "utf-16" } });
  expect(await rows("name")).toEqual([["José"]]);
  expect(await refusal("run", file({ files: { path: pathOf("missing.csv") } }))).toMatch(/missing.csv does not exist/);
});

test("a CSV line that is cut inside its last cell waits for its end, or for ten quiet minutes", async (context) => {
  const { write, append, run, rows, pathOf } = await filePipeline(context);
  write("a.csv", "id,name\n0,n0\n");
  await run();
  append("a.csv", "1,n1\n2,n");
  await run();
  expect(await rows(COLUMNS)).toEqual(rowsOf(2));
  append("a.csv", "2\n3,n3");
  const longAgo = new Date(Date.now() - 11 * 60_000);
  utimesSync(pathOf("a.csv"), longAgo, longAgo);
  await run();
  expect(await rows(COLUMNS)).toEqual(rowsOf(4));
});

test.for(["append", "overwrite"])(
  "a new file that is being written gives no cut value, in %s mode",
  async (mode, context) => {
    const { write, append, run, rows } = await filePipeline(context, { destination: { mode } });
    write("a.csv", "id,name\n0,n0\n1,n");
    const writer = setInterval(() => append("a.csv", "n"), 20);
    await run().finally(() => clearInterval(writer));
    expect(await rows(COLUMNS)).toEqual(rowsOf(1));
  },
);

test("a last line that goes on after it was loaded is a change", async (context) => {
  const { write, append, run, rows, refusal, file } = await filePipeline(context);
  write("a.csv", "id,name\n0,n");
  await run();
  append("a.csv", "0\n");
  expect(await refusal("run", file())).toMatch(/a.csv has changed in the part that was loaded/);
  await run({ destination: { mode: "dedupe", primary_key: "id" } });
  expect(await rows(COLUMNS, "events_current")).toEqual(rowsOf(1));
});

test("a doubtful value in a later run names its setting, which then cures it", async (context) => {
  const { write, append, run, rows, refusal, file } = await filePipeline(context);
  write("a.csv", "title\nn;day\n1;01/01/2026\n");
  const files = { skip_rows: "1" };
  await run({ files });
  append("a.csv", "2;01/01/2026\n1.234;02/01/2026\n");
  expect(await refusal("run", file({ files }))).toMatch(/line 5, "1.234" .* Set file.decimal/);
  expect(await refusal("run", file({ files: { ...files, decimal: "," } }))).toMatch(/line 5, .* Set file.date_order/);
  await run({ files: { ...files, decimal: ",", date_order: "dmy" } });
  expect(await rows("toInt32(n), day")).toEqual([
    [1, "2026-01-01"],
    [2, "2026-01-01"],
    [1234, "2026-01-02"],
  ]);
});

test("empty files do not overwrite a table", async (context) => {
  const { write, run, rows, refusal, file } = await filePipeline(context, { destination: { mode: "overwrite" } });
  write("a.csv", FORMATS.csv(events(2)));
  write("b.csv.gz", gzipSync(""));
  await run();
  write("a.csv", "");
  expect(await refusal("run", file())).toMatch(/is empty, so the table is left as it is/);
  expect(await rows(COLUMNS)).toEqual(rowsOf(2));
});

test("rotation by copying and by gzip loses and doubles no line, whenever a run falls", async (context) => {
  const { write, append, run, rows, pathOf, crash } = await filePipeline(context);
  let count = 0;
  function log(more) {
    append("app.log", lines(events(more, count)));
    count += more;
  }
  const gzip = (from, to) => write(to, gzipSync(readFileSync(pathOf(from))));
  async function expectExact() {
    await run();
    expect(await rows(COLUMNS)).toEqual(rowsOf(count));
  }
  log(6000);
  await run();
  log(2);
  copyFileSync(pathOf("app.log"), pathOf("app.log.1"));
  await expectExact();
  write("app.log", "");
  log(2);
  await expectExact();

  log(2);
  gzip("app.log.1", "app.log.2.gz");
  rmSync(pathOf("app.log.1"));
  renameSync(pathOf("app.log"), pathOf("app.log.1"));
  log(2);
  gzip("app.log.1", "app.log.1.gz");
  await expectExact();
  rmSync(pathOf("app.log.1"));
  await expectExact();

  log(2);
  await crash(1);
  log(2);
  renameSync(pathOf("app.log.2.gz"), pathOf("app.log.3.gz"));
  gzip("app.log", "app.log-20260131.gz");
  write("app.log", "");
  log(2);
  await expectExact();
});

test("a last row of totals leaves the other rows their types", async (context) => {
  const { write, run, rows, deadLetters } = await filePipeline(context);
  write("a.csv", "id,n\n1,5\n2,6\nTotal,11\n");
  await run();
  expect(await rows("toTypeName(id), toInt32(n)")).toEqual([
    ["Nullable(Int64)", 5],
    ["Nullable(Int64)", 6],
  ]);
  expect((await deadLetters()).map(({ record }) => record)).toEqual(['{"id":"Total","n":11}']);
});

test("a CSV file whose first row is longer than a megabyte loads", async (context) => {
  const { write, run, rows } = await filePipeline(context);
  const lengths = [1_500_000, 3];
  write("long.csv", `id,name\n${lengths.map((length, id) => `${id},"${"x".repeat(length)}"\n`).join("")}`);
  await run();
  expect(await rows("id, toInt32(length(name))")).toEqual(lengths.map((length, id) => [`${id}`, length]));
});

const editMiddle = (text) => text.replace('"n10000"', '"edited"');

test("an edit in the middle of a file is a change, however the file is handled besides", async (context) => {
  const { write, append, run, refusal, file, pathOf, store, rows } = await filePipeline(context);
  const text = lines(events(20_000));
  const past = new Date("2026-01-01");
  function save(content) {
    write("app.log", content);
    utimesSync(pathOf("app.log"), past, past);
  }
  const expectStop = async () =>
    expect(await refusal("run", file())).toMatch(/has changed in the part that was loaded/);
  save(text);
  await run();
  // As an earlier release has stored it.
  await store("update weir_pipelines set progress = (progress::jsonb #- $1)::json", [
    ["positions", "events", pathOf("app.log"), "seal"],
  ]);
  expect(await run()).toEqual(counts({}));
  save(editMiddle(text));
  await expectStop();
  append("app.log", lines(events(1, 20_000)));
  await expectStop();
  renameSync(pathOf("app.log"), pathOf("app.log.1"));
  await expectStop();
  rmSync(pathOf("app.log.1"));
  write("app.log.1.gz", gzipSync(editMiddle(text)));
  await expectStop();
  rmSync(pathOf("app.log.1.gz"));
  save(text);
  expect(await run()).toEqual(counts({}));
  save(editMiddle(text));
  await run({ destination: { mode: "dedupe", primary_key: "id" } });
  expect(await rows("name", "events_current WHERE id = 10000")).toEqual([["edited"]]);
});

test("a large log that grows is checked a part at a time, and an edit behind that check is found, until it is undone", async () => {
  const path = scratchFile("x".repeat(40 * 2 ** 20));
  const mark = await withFile(path, async (file) => ({ ...(await identityOf(file)), seal: await sealOf(file) }));
  const check = async () => (mark.seal = await withFile(path, (file) => checkSeal(file, mark)));
  appendFileSync(path, "x");
  expect((await check()).sweep.at).toBeLessThan(mark.size / 2);
  writeFileSync(path, "y", { flag: "r+" });
  appendFileSync(path, "x");
  let saved = mark.seal;
  for (let runs = 0; runs < 5 && mark.seal; runs++) {
    saved = mark.seal;
    await check();
  }
  expect(mark.seal).toBeUndefined();
  mark.seal = saved;
  writeFileSync(path, "x", { flag: "r+" });
  expect(await check()).toBeDefined();
});
