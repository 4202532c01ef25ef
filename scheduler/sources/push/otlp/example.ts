import type { Signal } from "../../../../spec/push.ts";
import { flatten } from "./flatten.ts";

const attribute = (key: string, stringValue: string) => ({ key, value: { stringValue } });

const resource = { attributes: [attribute("service.name", "example")] };
const scope = { name: "example", version: "1.0" };
const attributes = [attribute("http.route", "/orders")];
const ids = { traceId: "0123456789abcdef0123456789abcdef", spanId: "0123456789abcdef" };
const [startTimeUnixNano, timeUnixNano] = ["1767225600000000000", "1767225600250000000"];

const times = { timeUnixNano, observedTimeUnixNano: timeUnixNano };
const log = {
  ...ids,
  ...times,
  attributes,
  severityNumber: 9,
  severityText: "INFO",
  body: { stringValue: "Order placed" },
};
const span = { ...ids, attributes, name: "POST /orders", kind: 2, startTimeUnixNano, endTimeUnixNano: timeUnixNano };
const metric = {
  name: "queue.fill",
  gauge: { dataPoints: [{ attributes, startTimeUnixNano, timeUnixNano, asDouble: 0.25 }] },
};

const REQUESTS: Record<Signal, object> = {
  logs: { resourceLogs: [{ resource, scopeLogs: [{ scope, logRecords: [log] }] }] },
  traces: { resourceSpans: [{ resource, scopeSpans: [{ scope, spans: [span] }] }] },
  metrics: { resourceMetrics: [{ resource, scopeMetrics: [{ scope, metrics: [metric] }] }] },
};

/** A record to preview while none is queued. */
export const exampleRecord = (signal: Signal) =>
  flatten(signal, "json", Buffer.from(JSON.stringify(REQUESTS[signal])), { hold() {} }).bytes.toString();
