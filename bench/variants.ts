import { flags } from "./flags.ts";
import { type FieldKind, mixedFields, SHAPES, type Shape } from "./shapes.ts";

/** A shape, and how it is delivered. */
export interface Variant extends Shape {
  partitions?: number;
  codec?: string;
  /** Of a round trip to ClickHouse. */
  delayMs?: number;
  isSlow?: boolean;
}

const LAPS = 10;
const NARROW = SHAPES[0].fields;
const [ID] = NARROW;
const withText = (kind: FieldKind): Shape["fields"] => [...NARROW, ["title", kind], ["body", kind]];

/** The counts make about 400 MB of records. */
const variant = (name: string, records: number, more: Partial<Variant> = {}): Variant => ({
  name,
  records: Math.ceil((records * Number(flags.scale)) / 100) * 100,
  laps: LAPS,
  fields: NARROW,
  ...more,
});
const narrow = (name: string, more?: Partial<Variant>) => variant(name, 2_000_000, more);

export const OF_RECORDS = [
  narrow("Ordinary"),
  variant("3 columns", 6_000_000, { fields: NARROW.slice(0, 3) }),
  variant("300 columns", 40_000, { fields: [ID, ...mixedFields(299)] }),
  variant("10 of 100 fields, shuffled", 1_200_000, { fields: [ID, ...mixedFields(99)], present: 9 }),
  variant("Escapes", 1_200_000, { fields: withText("escaped") }),
  variant("Non-Latin text", 1_000_000, { fields: withText("nonLatin") }),
  variant("30 levels deep", 700_000, { fields: [...NARROW, ["tree", "deep"]] }),
  variant("1 MB records", 400, { fields: [...NARROW, ["body", "megabyte"]] }),
];

export const OF_AIRBYTE = [
  narrow("200 streams, interleaved", { streams: 200 }),
  narrow("A state every 100", { stateEvery: 100 }),
];

export const OF_KAFKA = [
  narrow("1 partition", { partitions: 1 }),
  narrow("128 partitions", { partitions: 128 }),
  ...["gzip", "snappy", "lz4", "zstd"].map((codec) => narrow(codec, { codec })),
];

export const REMOTE = narrow("Server 50 ms away", { delayMs: 50 });

export const SIZES: Variant[] = [
  { name: "Small", records: 1000, fields: NARROW },
  variant("Ten times as many", 20_000_000, { laps: 10 * LAPS, isSlow: true }),
];

/** For the ways in whose inputs take long to set up. */
export const HALVES = [...OF_RECORDS, ...SIZES].map((one) =>
  one.laps ? { ...one, records: Math.ceil(one.records / 2 / one.laps) * one.laps } : one,
);

export const isFlat = ({ fields }: Variant) => fields.every(([, kind]) => kind !== "deep");

/** Every record names a user, for expressions and a join to read. */
export const withUser = (one: Variant): Variant => ({
  ...one,
  fields: [["user_id", "user"], ...one.fields.filter(([name]) => name !== "user_id")],
});
