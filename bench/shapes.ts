import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { randomFrom } from "../tools/seeded.ts";

export type FieldKind = "id" | "integer" | "number" | "boolean" | "timestamp" | "word" | "text" | "object" | "array";

export interface Shape {
  name: string;
  records: number;
  fields: [name: string, kind: FieldKind][];
}

const WIDE_KINDS: FieldKind[] = ["text", "integer", "text", "number", "word", "timestamp", "text", "boolean"];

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
    fields: [
      ["id", "id"],
      ["created_at", "timestamp"],
      ...Array.from({ length: 38 }, (_, index): [string, FieldKind] => [
        `field_${index}`,
        WIDE_KINDS[index % WIDE_KINDS.length],
      ]),
    ],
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

const SCHEMAS: Record<FieldKind, object> = {
  id: { type: "integer" },
  integer: { type: "integer" },
  number: { type: "number" },
  boolean: { type: "boolean" },
  timestamp: { type: "string", format: "date-time" },
  word: { type: "string" },
  text: { type: "string" },
  object: { type: "object" },
  array: { type: "array" },
};

export function catalogOf(shape: Shape, mode: "append" | "append_dedup"): object {
  const properties = Object.fromEntries(shape.fields.map(([name, kind]) => [name, SCHEMAS[kind]]));
  const stream = { name: "events", json_schema: { type: "object", properties } };
  return { streams: [{ stream, destination_sync_mode: mode, primary_key: [["id"]], cursor_field: ["created_at"] }] };
}

const START_MS = Date.UTC(2026, 0, 1);
const STATE_EVERY = 10_000;

/** Makes a shape's records, in order. Every sixth has the id of one of the last thousand. The same seed gives the same. */
export function recordMaker(shape: Shape, seed: number): (index: number) => object {
  const below = randomFrom(seed);
  const words = Array.from({ length: 5000 }, () => below(36 ** (3 + below(4))).toString(36));
  const word = () => words[below(words.length)];
  const text = () => Array.from({ length: 5 + below(7) }, word).join(" ");
  const number = () => below(10_000_000) / 100;
  let ids = 0;
  const makers: Record<FieldKind, (index: number) => unknown> = {
    id: (index) => 1_000_000_000 + (index % 6 === 5 ? ids - below(Math.min(ids, 1000)) : ++ids),
    integer: () => below(10_000_000),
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
  };
  return (index) => Object.fromEntries(shape.fields.map(([name, kind]) => [name, makers[kind](index)]));
}

function* messages(shape: Shape, seed: number): Generator<string> {
  const recordAt = recordMaker(shape, seed);
  for (let first = 0; first < shape.records; first += STATE_EVERY) {
    const lines: string[] = [];
    for (let index = first; index < Math.min(shape.records, first + STATE_EVERY); index++) {
      const data = recordAt(index);
      lines.push(
        JSON.stringify({ type: "RECORD", record: { stream: "events", data, emitted_at: START_MS + (index >> 4) } }),
      );
    }
    const stream = { stream_descriptor: { name: "events" }, stream_state: { first } };
    yield `${lines.join("\n")}\n${JSON.stringify({ type: "STATE", state: { type: "STREAM", stream } })}\n`;
  }
}

export const writeMessages = (shape: Shape, seed: number, path: string) =>
  pipeline(messages(shape, seed), createWriteStream(path, { flush: true }));

/** The records alone, as JSON Lines. */
export function* recordLines(shape: Shape, seed: number): Generator<string> {
  const recordAt = recordMaker(shape, seed);
  for (let first = 0; first < shape.records; first += 1000) {
    yield Array.from(
      { length: Math.min(1000, shape.records - first) },
      (_, index) => `${JSON.stringify(recordAt(first + index))}\n`,
    ).join("");
  }
}

export const uniqueCount = ({ records }: Shape) => records - Math.floor(records / 6);
