import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { parse } from "csv-parse/sync";
import { HttpError } from "../../../scheduler/errors.ts";
import { FileError } from "../../../scheduler/sources/files/decoder.ts";
import { OpenFile } from "../../../scheduler/sources/files/open-file.ts";
import { findForm, isFinal, readPieces } from "../../../scheduler/sources/files/read-file.ts";
import { CopyError, copyBlocks, Spelled } from "../../../scheduler/sources/postgres/copy-rows.ts";
import { splitBody } from "../../../scheduler/sources/push/json-body.ts";
import type { FileConfig } from "../../../spec/sources.ts";
import { attempt, type Target, textsOf } from "../target.ts";

const JSON_LAYOUTS = ['[{"a":1}, {"b":[2,"]"]},\n3]', '{"a":1}\r\n\n{"b":2}\n', '{\n "a": 1\n}{"b":2}'];

/** The records of a CSV file, with nothing for each that is a dead letter. JSON is only split. */
async function readRows(bytes: Buffer, config: Omit<FileConfig, "path">): Promise<(object | undefined)[]> {
  const path = join(tmpdir(), "file");
  writeFileSync(path, bytes);
  const file = await OpenFile.open(path);
  const rows: (object | undefined)[] = [];
  try {
    const found = await findForm(file, { path: [path], ...config }, config.header ?? [], isFinal);
    for await (const piece of found ? readPieces(file, found.form, found.start, undefined, isFinal) : []) {
      if (typeof found?.form !== "object") continue;
      for (const [index, text] of textsOf(piece).entries())
        rows.push(piece.faults?.has(index) ? undefined : JSON.parse(text));
    }
    return rows;
  } finally {
    await file.close();
  }
}

/** With the format, the dialect and the cells' kinds left to be found. */
export const files: Target = {
  seeds: [
    ...JSON_LAYOUTS,
    'id,name,at,paid\n1,"a, ""b""",2024-01-31 12:00,true\n-2.5e3,é,2024-02-01,false\n',
    "Report\r\n\r\nday;sum;share\r\n31.01.2024;1.234,50;5%\r\n01.02.2024;7,25;NULL\r\n",
    'a\tb\n"1,000"\t\\N\n007\t01/13/2024',
  ],
  refusals: [FileError],
  check: (bytes) => readRows(bytes, {}),
};

export const csv: Target = {
  seeds: ['x,"a, ""b""",c\ny,"line\nbreak",\n"z",é\\,""\n', "x,y,z\r\nu,v,w"],
  refusals: [FileError],
  async check(bytes) {
    const header = ["a", "b", "c"];
    const rows = await readRows(bytes, { format: "csv", delimiter: ",", header });
    const options = { bom: true, skip_empty_lines: true, record_delimiter: ["\r\n", "\n", "\r"] };
    const expected = attempt(() => parse(bytes, options));
    // Weir passes over rows with nothing in them, and over the spaces that some writers put after each comma.
    if (expected?.[0]?.length !== header.length || /(^|[,\r\n]) /.test(bytes.toString())) return;
    const cells = rows.map((row) => header.map((name) => row && (Object(row)[name] ?? "")));
    const isFilled = (row: string[]) => row.some((cell) => cell !== "");
    assert.deepEqual(cells.filter(isFilled), expected.filter(isFilled));
  },
};

export const jsonBodies: Target = {
  seeds: JSON_LAYOUTS,
  refusals: [HttpError],
  check(bytes) {
    const texts = textsOf(splitBody(bytes));
    const whole = attempt(() => JSON.parse(bytes.toString()));
    if (typeof whole !== "object") return;
    const records = texts.map((text) => attempt(() => JSON.parse(text)));
    assert.equal(JSON.stringify(records), JSON.stringify(Array.isArray(whole) ? whole : [whole]));
  },
};

const COPIED = [Spelled.Number, Spelled.Bool, Spelled.Timestamp, Spelled.Text].map((spelled, index) => ({
  name: `c${index}`,
  spelled,
}));

export const copyRows: Target = {
  seeds: ['16384\t(0,1)\t-1.5\tt\t2024-01-31 12:00:00+00\ta\\tb\\\\"é\n16384\t(0,2)\tNaN\t\\N\tinfinity\t\n'],
  refusals: [CopyError],
  async check(bytes) {
    let count = 0;
    for await (const block of copyBlocks(Readable.from([bytes]), COPIED)) count += block.starts.length;
    assert.equal(count, bytes.filter((byte) => byte === 0x0a).length);
  },
};
