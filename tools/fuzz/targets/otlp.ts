import { HttpError } from "../../../scheduler/errors.ts";
import type { Encoding } from "../../../scheduler/sources/push/otlp/decode.ts";
import { flatten } from "../../../scheduler/sources/push/otlp/flatten.ts";
import { messageType } from "../../../scheduler/sources/push/otlp/protocol.ts";
import { SIGNALS, type Signal } from "../../../spec/push.ts";
import { type Target, textsOf } from "../target.ts";

const list = { arrayValue: { values: [{ intValue: "-1" }, { doubleValue: 0.5 }, { bytesValue: "AQI=" }] } };
const attributes = [{ key: "k", value: { kvlistValue: { values: [{ key: "é", value: list }] } } }];
const ids = { traceId: "0123456789abcdef0123456789abcdef", spanId: "0123456789abcdef" };
const point = { attributes, timeUnixNano: "1767225600000000000" };
const span = { ...ids, kind: 2, endTimeUnixNano: "5", events: [point], links: [ids], status: { code: 2 } };
const metrics = [
  {
    name: "m",
    sum: { isMonotonic: true, dataPoints: [{ ...point, asInt: "1", exemplars: [{ ...ids, asDouble: 1 }] }] },
  },
  { histogram: { dataPoints: [{ count: "3", bucketCounts: ["1", "2"], explicitBounds: [0.5] }] } },
  { exponentialHistogram: { dataPoints: [{ scale: -1, positive: { offset: 1, bucketCounts: ["1"] } }] } },
  { summary: { dataPoints: [{ quantileValues: [{ quantile: 0.5, value: 2 }] }] } },
];
const logRecords = [{ ...ids, ...point, severityNumber: 9, body: { stringValue: "text" } }];

const REQUESTS: Record<Signal, object> = {
  logs: { resourceLogs: [{ resource: { attributes }, scopeLogs: [{ scope: { name: "s" }, logRecords }] }] },
  traces: { resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] },
  metrics: { resourceMetrics: [{ scopeMetrics: [{ metrics }] }] },
};

function check(signal: Signal, encoding: Encoding, body: Buffer): void {
  for (const text of textsOf(flatten(signal, encoding, body, { hold() {} }))) JSON.parse(text);
}

/** The first byte picks the signal. */
export const otlpProtobuf: Target = {
  seeds: SIGNALS.map((signal, index) => {
    const type = messageType(signal);
    return Buffer.concat([Buffer.of(index), type.encode(type.fromObject(REQUESTS[signal])).finish()]);
  }),
  refusals: [HttpError],
  check: (bytes) => check(SIGNALS[bytes[0]] ?? "logs", "protobuf", bytes.subarray(1)),
};

export const otlpJson: Target = {
  seeds: SIGNALS.map((signal) => JSON.stringify(REQUESTS[signal])),
  refusals: [HttpError],
  check: (bytes) =>
    check(SIGNALS.find((signal) => bytes.includes(Object.keys(REQUESTS[signal])[0])) ?? "logs", "json", bytes),
};
