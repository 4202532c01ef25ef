import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { randomFrom } from "../tools/seeded.ts";

export type FieldKind = keyof typeof SCHEMAS;

export interface Shape {
  name: string;
  records: number;
  fields: [name: string, kind: FieldKind][];
  /** A record has only this many of the fields after the first, in any order. */
  present?: number;
  /** Among Airbyte's messages, each record is of any of this many streams. */
  streams?: number;
  stateEvery?: number;
  /** The records come this many times over, since making them takes longer than loading them. */
  laps?: number;
}

/** How many values a field of the kind `user` has. */
export const USERS = 100_000;

const WIDE_KINDS: FieldKind[] = ["text", "integer", "text", "number", "word", "timestamp", "text", "boolean"];

export const mixedFields = (count: number): Shape["fields"] =>
  Array.from({ length: count }, (_, index) => [`field_${index}`, WIDE_KINDS[index % WIDE_KINDS.length]]);

/** Each makes about 1.2 GB. */
export const SHAPES: Shape[] = [
  {
    name: "narrow",
    records: 4_000_000,
    fields: [
      ["id", "id"],
      ["user_id", "integer"],
      ["event", "word"],
      ["country", "word"],
      ["description", "text"],
      ["amount", "number"],
      ["is_test", "boolean"],
      ["created_at", "timestamp"],
    ],
  },
  {
    name: "wide",
    records: 800_000,
    fields: [["id", "id"], ["created_at", "timestamp"], ...mixedFields(38)],
  },
  {
    name: "nested",
    records: 2_400_000,
    fields: [
      ["id", "id"],
      ["event", "word"],
      ["created_at", "timestamp"],
      ["customer", "object"],
      ["items", "array"],
    ],
  },
];

const SCHEMAS = {
  id: { type: "integer" },
  integer: { type: "integer" },
  user: { type: "integer" },
  number: { type: "number" },
  boolean: { type: "boolean" },
  timestamp: { type: "string", format: "date-time" },
  word: { type: "string" },
  text: { type: "string" },
  object: { type: "object" },
  array: { type: "array" },
  escaped: { type: "string" },
  nonLatin: { type: "string" },
  megabyte: { type: "string" },
  deep: { type: "object" },
};

const streamName = (index: number) => `events${index || ""}`;

export function catalogOf(shape: Shape, mode: "append" | "append_dedup") {
  const properties = Object.fromEntries(shape.fields.map(([name, kind]) => [name, SCHEMAS[kind]]));
  const streams = Array.from({ length: shape.streams ?? 1 }, (_, index) => ({
    stream: { name: streamName(index), json_schema: { type: "object", properties } },
    destination_sync_mode: mode,
    primary_key: [["id"]],
    cursor_field: ["created_at"],
  }));
  return { streams };
}

const START_MS = Date.UTC(2026, 0, 1);
const STATE_EVERY = 10_000;
const DEEP_LEVELS = 30;
const SEPARATORS = ['"', "\n", "\\", "\t", "\u0001", " "];
/** The first letters of Cyrillic, Greek, Arabic, Chinese and emoji. */
const ALPHABETS = [0x430, 0x3b1, 0x627, 0x4e00, 0x1f600];
/** Text is made and written in pieces of about this size. */
const PIECE_LENGTH = 2 ** 21;

/** Makes a shape's records, in order. Every sixth has the id of one of the last thousand. The same seed gives the same. */
export function recordMaker(shape: Shape, seed: number): (index: number) => object {
  const below = randomFrom(seed);
  const words = Array.from({ length: 5000 }, () => below(36 ** (3 + below(4))).toString(36));
  const word = () => words[below(words.length)];
  const text = () => Array.from({ length: 5 + below(7) }, word).join(" ");
  const number = () => below(10_000_000) / 100;
  const respell = (latin: string, index: number) =>
    latin.replace(/./g, (letter) => String.fromCodePoint(ALPHABETS[index % 5] + Number.parseInt(letter, 36)));
  const nonLatinWords = words.map(respell);
  const nest = (levels: number): unknown =>
    levels === 0
      ? word()
      : levels % 3 === 0
        ? [below(100), nest(levels - 1)]
        : { n: below(100), [word()]: nest(levels - 1) };
  let ids = 0;
  const makers: Record<FieldKind, (index: number) => unknown> = {
    id: (index) => 1_000_000_000 + (index % 6 === 5 ? ids - below(Math.min(ids, 1000)) : ++ids),
    integer: () => below(10_000_000),
    user: () => below(USERS),
    number,
    boolean: () => below(2) === 0,
    timestamp: (index) => new Date(START_MS + index * 10 + below(1000)).toISOString(),
    word,
    text,
    object: () => ({
      id: below(1_000_000),
      name: `${word()} ${word()}`,
      address: { street: text(), city: word(), geo: { lat: number(), lon: number() } },
      tags: [word(), word()],
    }),
    array: () => Array.from({ length: 1 + below(5) }, () => ({ sku: word(), quantity: below(9), price: number() })),
    escaped: () => text().replaceAll(" ", () => SEPARATORS[below(SEPARATORS.length)]),
    nonLatin: () => Array.from({ length: 5 + below(7) }, () => nonLatinWords[below(words.length)]).join(" "),
    megabyte: () => Array.from({ length: 24_000 }, text).join(" "),
    deep: () => ({ root: nest(DEEP_LEVELS - 1) }),
  };
  const [first, ...rest] = shape.fields;
  const fields = () =>
    shape.present ? [first, ...Array.from({ length: shape.present }, () => rest[below(rest.length)])] : shape.fields;
  return (index) => Object.fromEntries(fields().map(([name, kind]) => [name, makers[kind](index)]));
}

function* inLaps({ laps = 1, ...shape }: Shape, piecesOf: (lap: Shape) => Iterable<string>): Generator<string> {
  const pieces = laps === 1 ? piecesOf(shape) : [...piecesOf({ ...shape, records: shape.records / laps })];
  for (let lap = 0; lap < laps; lap++) yield* pieces;
}

function* messages(shape: Shape, seed: number): Generator<string> {
  const { records, streams = 1, stateEvery = STATE_EVERY } = shape;
  const recordAt = recordMaker(shape, seed);
  const below = randomFrom(seed);
  let piece = "";
  for (let index = 0; index < records; index++) {
    const name = streamName(below(streams));
    const record = { stream: name, data: recordAt(index), emitted_at: START_MS + (index >> 4) };
    piece += `${JSON.stringify({ type: "RECORD", record })}\n`;
    const isLast = index + 1 === records;
    if ((index + 1) % stateEvery === 0 || isLast) {
      const stream = { stream_descriptor: { name }, stream_state: { index } };
      piece += `${JSON.stringify({ type: "STATE", state: { type: "STREAM", stream } })}\n`;
    }
    if (piece.length < PIECE_LENGTH && !isLast) continue;
    yield piece;
    piece = "";
  }
}

export const writeMessages = (shape: Shape, seed: number, path: string) =>
  pipeline(
    inLaps(shape, (lap) => messages(lap, seed)),
    createWriteStream(path, { flush: true }),
  );

function* lines(shape: Shape, seed: number): Generator<string> {
  const recordAt = recordMaker(shape, seed);
  let piece = "";
  for (let count = 1; count <= shape.records; count++) {
    piece += `${JSON.stringify(recordAt(count - 1))}\n`;
    if (count % 1000 !== 0 && piece.length < PIECE_LENGTH && count < shape.records) continue;
    yield piece;
    piece = "";
  }
}

/** The records alone, as JSON Lines, a thousand at a time unless they are large. */
export const recordLines = (shape: Shape, seed: number) => inLaps(shape, (lap) => lines(lap, seed));

export const uniqueCount = ({ records }: Shape) => records - Math.floor(records / 6);
