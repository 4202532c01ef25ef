// Weir reads these only as it has written them, so what varies is the records that they hold.
import assert from "node:assert/strict";
import { type Block, BlockChunk } from "../../../scheduler/sources/block-chunk.ts";
import { joinBlocks, packEntry, recordsIn, unpackEntry } from "../../../scheduler/sources/push/entry.ts";
import { Spool, unpackRecords } from "../../../scheduler/sources/spool.ts";
import { type Target, textsOf } from "../target.ts";

const SEEDS = ['{"a":1}\n{"b":"é"}\r\n\n{}\n{"long":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}\n'];

function linesOf(bytes: Buffer): Block {
  const lines = [...bytes.toString("latin1").matchAll(/[^\r\n]*/g)];
  return { bytes, starts: lines.map(({ index }) => index), ends: lines.map((line) => line.index + line[0].length) };
}

/** Some part of `count` records, as the input says. */
const rangeIn = (count: number, [first = 0, second = 0]: Buffer) =>
  [first % (count + 1), count - (second % (count + 1))].sort((a, b) => a - b);

export const queueEntries: Target = {
  seeds: SEEDS,
  refusals: [],
  async check(bytes) {
    const blocks = [bytes.subarray(0, bytes.length >> 1), bytes].map(linesOf);
    const texts = blocks.flatMap(textsOf);
    const entry = unpackEntry({ bytes: await packEntry(joinBlocks(blocks)), end: 100 + texts.length, timeMs: 0 });
    const [from, to] = rangeIn(texts.length, bytes);
    assert.deepEqual(textsOf(recordsIn(entry, 100 + from, 100 + to)), texts.slice(from, to));
  },
};

export const spool: Target = {
  seeds: SEEDS,
  refusals: [],
  async check(bytes) {
    const block = linesOf(bytes);
    const facts = { stream: "s", timeMs: 0, origin: { source: "s", positionAt: () => 0 }, placeOf: String };
    const chunks = [facts, { ...facts, metaOf: (line: number) => ({ line }) }].map(
      (told) => new BlockChunk(block, told),
    );
    const [from, to] = rangeIn(block.starts.length, bytes);
    const kept = new Spool(0);
    for (const chunk of chunks) kept.add({ chunk, from, to });
    const texts = textsOf(block).slice(from, to);
    assert.deepEqual(
      unpackRecords(await kept.packed(), 0).map((record) => record.bytes?.toString()),
      [...texts, ...texts],
    );
  },
};
