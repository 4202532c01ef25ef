import assert from "node:assert/strict";
import { isUtf8 } from "node:buffer";
import { Envelope, MessageError, MessageType } from "../../../connector/airbyte/envelope.ts";
import type { RecordWriter } from "../../../connector/airbyte/record-writer.ts";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Decimal } from "../../../connector/engine/records/decimal.ts";
import { Fit } from "../../../connector/engine/records/encoders/encoder.ts";
import { ValueEncoder } from "../../../connector/engine/records/encoders/value-encoder.ts";
import {
  DEPTH_MAX,
  JsonInput,
  JsonSyntaxError,
  Kind,
  scanDocument,
} from "../../../connector/engine/records/json-input.ts";
import { writeCompact } from "../../../connector/engine/records/json-text.ts";
import { MomentReader } from "../../../connector/engine/records/moment-reader.ts";
import { ObjectScanner } from "../../../connector/engine/records/object-scanner.ts";
import { parseColumnType } from "../../../connector/engine/tables/column-type.ts";
import { attempt, type Target } from "../target.ts";
import { TYPES } from "./sql.ts";

const DOCUMENT = String.raw`{"id":12,"a":{"b":[1.5e3,-0.25,true,null],"c":"é\n\ud83d\ude00"}, "text" : "a long string, of many words"}`;
const DATES = [
  ...[
    "2024-02-29",
    "2024-02-29T23:59:59.123456789+05:30",
    "1969-12-31T23:59:59Z",
    "2021-01-02 12:00 AM",
    "20210102T000000Z",
  ],
  ...[
    "Sat, 02 Jan 2021 00:00:00 GMT",
    "2021-01-02T01:00:00+01:00[Europe/Paris]",
    "2 January 2021",
    "2021/1/2 1:02 PST",
  ],
];
const NUMBERS = [
  "0",
  "-12.5e3",
  "0.30000000000000004",
  "9007199254740993",
  "123456789012345678901234.567890",
  "4.9e-324",
];

/** Callers check that a record is UTF-8 before they scan it. */
const asText = (bytes: Buffer) => (isUtf8(bytes) ? bytes : Buffer.from(bytes.toString()));
const mayBeTooDeep = (text: string) => text.split(/[[{]/).length >= DEPTH_MAX;

export const json: Target = {
  seeds: [DOCUMENT, "[[], {}, false]"],
  refusals: [JsonSyntaxError],
  check(bytes) {
    const input = new JsonInput(asText(bytes));
    const text = input.bytes.toString();
    const expected = attempt(() => JSON.parse(text));
    if (expected !== undefined && !mayBeTooDeep(text)) assert.doesNotThrow(() => scanDocument(input));
    const out = new ByteWriter(1);
    writeCompact(input, scanDocument(input), out);
    assert.equal(JSON.stringify(JSON.parse(out.written().toString())), JSON.stringify(expected));
  },
};

const LINE = `{"type":"RECORD","record":{"namespace":"n","stream":"s","data":${DOCUMENT},"emitted_at":1767225600000}}`;
const RUN = new JsonInput(Buffer.from(`${LINE}\n`), true);

export const envelope: Target = {
  seeds: [LINE, '{"record":{"data":{"id":"x"},"emitted_at":1,"stream":"s","namespace":"n"},"type":"RECORD"}'],
  refusals: [JsonSyntaxError, MessageError],
  check(bytes) {
    const scanner = new ObjectScanner();
    const id = scanner.field(["id"]);
    let loaded: unknown[] = [];
    const add = (input: JsonInput, timeMs: number) => {
      loaded = ["RECORD", "n", "s", id.kind === Kind.Absent ? undefined : JSON.parse(input.source(id)), timeMs];
    };
    const writer = { plan: { name: "s", namespace: "n" }, encoder: { scanner }, add };
    const reader = new Envelope([writer as unknown as RecordWriter]);
    // A run of like lines teaches it the frame that it then guesses.
    for (let count = 0; count < 100; count++) reader.read(RUN, 0);

    const [line] = bytes.toString().split("\n");
    reader.read(new JsonInput(Buffer.from(`${line}\n`), true), 0);
    // `trim` also takes a byte order mark.
    if (reader.lastType !== MessageType.Record) return assert.notEqual(JSON.parse(line.trim() || "{}").type, "RECORD");
    const { type, record } = JSON.parse(line.trim());
    assert.deepEqual(loaded, [type, record.namespace, record.stream, record.data.id, Math.floor(record.emitted_at)]);
  },
};

export const dates: Target = {
  seeds: DATES,
  refusals: [],
  check(bytes) {
    const text = bytes.toString();
    const input = new JsonInput(Buffer.from(JSON.stringify(text)));
    const moment = new MomentReader();
    const epochMs = moment.read(input, scanDocument(input)) ? moment.epochMs : undefined;
    assert(epochMs === undefined || Number.isSafeInteger(epochMs));
    const [, day] = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-](0\d|1[0-8]):\d\d))?$/.exec(text) ?? [];
    if (!day) return;
    // Date takes 30 February for a day in March.
    const exists = new Date(day).toJSON()?.startsWith(day) && !Number.isNaN(Date.parse(text));
    assert.equal(epochMs, exists ? Date.parse(text) : undefined);
  },
};

const SCALE = 9;
const decimalEncoder = new ValueEncoder(parseColumnType(`Decimal(38, ${SCALE})`));

export const decimals: Target = {
  seeds: NUMBERS,
  refusals: [],
  check(bytes) {
    const text = bytes.toString("latin1");
    const [, whole, fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i.exec(text) ?? [];
    const number = new Decimal();
    assert.equal(number.parse(new JsonInput(bytes).view, 0, bytes.length) === bytes.length, whole !== undefined);
    if (whole === undefined) return;
    assert.equal(number.toNumber(), Number(text));
    if (Math.abs(Number(exponent)) > 1000) return;

    const shift = BigInt(exponent) + BigInt(SCALE - fraction.length);
    const [up, down] = shift < 0n ? [1n, 10n ** -shift] : [10n ** shift, 1n];
    const digits = BigInt(whole + fraction) * up;
    const [input, out] = [new JsonInput(Buffer.from(`"${text}"`)), new ByteWriter()];
    const fit = decimalEncoder.write(input, scanDocument(input), out);
    if ((digits < 0n ? -digits : digits) / down >= 10n ** 38n) return assert.equal(fit, Fit.OutOfRange);
    assert.equal(fit, digits % down === 0n ? Fit.Exact : Fit.Coarsened);
    assert.equal((out.view.getBigInt64(8, true) << 64n) + out.view.getBigUint64(0, true), digits / down);
  },
};

const encoders = TYPES.map(parseColumnType).flatMap((type) =>
  [undefined, { isInferred: true }, { isInferred: false }].map((rules) => ({
    type,
    encoder: new ValueEncoder(type, "text", rules),
  })),
);

/** Any JSON into any column. */
export const values: Target = {
  seeds: [
    ...[DOCUMENT, ...NUMBERS, '[1,"2",null]', '{"a":1,"b":"x"}', "1767225600000"],
    ...[...DATES, "10.0.0.1", "::ffff:1.2.3.4", "123e4567-e89b-12d3-a456-426614174000"].map((text) => `"${text}"`),
  ],
  refusals: [JsonSyntaxError],
  check(bytes) {
    const input = new JsonInput(asText(bytes));
    const span = scanDocument(input);
    for (const { type, encoder } of encoders) {
      const out = new ByteWriter(1);
      assert.doesNotThrow(() => encoder.write(input, span, out), type.text);
      if ("bytes" in type && !type.nullable) assert.equal(out.length, type.bytes, type.text);
    }
  },
};
