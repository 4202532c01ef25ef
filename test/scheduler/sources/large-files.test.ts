// These files are large enough to be decoded in a thread.
import { readFileSync } from "node:fs";
import { parquetMetadata } from "hyparquet";
import { expect, test } from "vitest";
import { range } from "../../support/messages.ts";
import { counts, filePipeline } from "../../support/scheduler.ts";

const ROWS = 18_000;
const PADDING = "x".repeat(4000);
const csv = `id,day,padding\n${range(ROWS)
  .map((id) => `${id},01/01/2026,${PADDING}\n`)
  .join("")}`;
const IN_BATCHES = { destination: { batch: { max_rows: 1000 } } };

test("a large CSV file is exact after a crash, with its bad line and its unfinished one", async (context) => {
  const { write, append, run, rows, crash, deadLetters, pathOf } = await filePipeline(context, IN_BATCHES);
  write("a.csv", `${csv}short\n${ROWS},01/01`);
  await crash(1);
  await run();
  expect(await rows("toInt32(id)")).toEqual(range(ROWS).map((id) => [id]));
  expect((await deadLetters()).map(({ position }) => position)).toEqual([`${pathOf("a.csv")}:${ROWS + 2}`]);
  append("a.csv", "/2026,y\n");
  expect(await run()).toEqual(counts({ read: 1, written: 1 }));
});

test("a doubtful value at the end of a large CSV file is named, and the rows before it are kept", async (context) => {
  const { write, rows, refusal, file } = await filePipeline(context);
  write("a.csv", `${csv}${ROWS},01/02/2026,y\n`);
  expect(await refusal("run", file())).toMatch(/a.csv cannot be loaded: on line 18002, .* Set file.date_order/);
  expect(await rows("toInt32(id)")).toHaveLength(ROWS);
});

/** Row groups of several pages, with dictionaries and without, and with nulls. */
const VALUES = `SELECT number::Int64 AS id, if(id % 3 = 0, NULL, concat('"é', toString(id % 7))) AS word,
  if(id % 5 = 0, NULL, fromUnixTimestamp64Micro(id * 999999937 - 5000000000, 'UTC')) AS at,
  if(id = 9000, 9007199254740993, -id * 1000003)::Int64 AS large, repeat(hex(id), 400) AS padding, range(id % 3) AS list
  FROM numbers(${ROWS})`;
const writeParquet = (sql, path) =>
  sql(`INSERT INTO FUNCTION file('${path}') ${VALUES} SETTINGS output_format_parquet_compression_method = 'none',
    output_format_parquet_row_group_size = 7000, output_format_parquet_data_page_size = 4096, output_format_parquet_batch_size = 256`);

test("a large Parquet file is exact after crashes inside its row groups", async (context) => {
  const { pathOf, run, rows, crash, sql } = await filePipeline(context, IN_BATCHES);
  await writeParquet(sql, pathOf("a.parquet"));
  await crash(3);
  await crash(7);
  await run();
  const columns = "toInt32(id), word, toUnixTimestamp64Micro(at), large, length(padding), toString(list)";
  expect(await rows(columns)).toEqual((await sql(`SELECT ${columns} FROM (${VALUES})`)).map(Object.values));
});

test("a damaged page of a large Parquet file fails the run", async (context) => {
  const { pathOf, write, refusal, file, sql } = await filePipeline(context);
  await writeParquet(sql, pathOf("a.parquet"));
  const bytes = new Uint8Array(readFileSync(pathOf("a.parquet")));
  const start = Number(parquetMetadata(bytes.buffer).row_groups[1].columns[1].meta_data.data_page_offset);
  write("a.parquet", bytes.fill(0, start, start + 100));
  expect(await refusal("run", file())).toMatch(/a.parquet cannot be loaded: it is not valid Parquet/);
});
