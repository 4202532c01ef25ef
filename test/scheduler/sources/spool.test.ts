import { expect, test } from "vitest";
import { BlockChunk } from "../../../scheduler/sources/block-chunk.ts";
import { KeptChunk } from "../../../scheduler/sources/kept-chunk.ts";
import { Spool, unpackRecords } from "../../../scheduler/sources/spool.ts";

test("the spool gives back bare records, those with meta, and tombstones", async () => {
  const block = { bytes: Buffer.from('{"a":1}\n{"b":22}\r\n{}{"d":4}'), starts: [0, 8, 18, 20], ends: [7, 16, 20, 27] };
  const facts = { timeMs: 5, origin: { source: "s", positionAt: () => 0 }, placeOf: (index) => `line ${index}` };
  const bare = new BlockChunk(block, { ...facts, stream: "bare" });
  const told = new BlockChunk(block, { ...facts, stream: "told", metaOf: (line) => ({ line }) });
  const tombstone = {
    stream: "t",
    position: "0:7",
    bytes: null,
    meta: Buffer.from("{}"),
    timeMs: 1,
    readMs: 2,
    ordinal: 3,
  };
  const slices = [
    { chunk: told, from: 1, to: 2 },
    { chunk: bare, from: 0, to: 0 },
    { chunk: bare, from: 1, to: 4 },
    { chunk: new KeptChunk([tombstone]), from: 0, to: 1 },
  ];
  const spool = new Spool(9);
  for (const slice of slices) spool.add(slice);
  const records = unpackRecords(await spool.packed(), 9);
  expect(
    records.map(({ stream, bytes, meta, timeMs, readMs, ordinal }) => [
      stream,
      bytes?.toString(),
      `${meta}`,
      timeMs,
      readMs,
      ordinal,
    ]),
  ).toEqual([
    ["told", '{"b":22}', '{"line":1}', 5, 9, 0],
    ["bare", '{"b":22}', "{}", 5, 9, 1],
    ["bare", "{}", "{}", 5, 9, 2],
    ["bare", '{"d":4}', "{}", 5, 9, 3],
    ["t", undefined, "{}", 1, 2, 3],
  ]);
});
