// The messages of protocol.ts, as protobufjs decodes them.
import type { Long } from "protobufjs";

export type Int64 = Long | number;
export type Bytes = Uint8Array | number[];

export interface AnyValue {
  /** The one that is set. */
  value?: Exclude<keyof AnyValue, "value">;
  stringValue: string;
  boolValue: boolean;
  intValue: Int64;
  doubleValue: number;
  arrayValue: { values: AnyValue[] };
  kvlistValue: { values: KeyValue[] };
  bytesValue: Bytes;
}

export interface KeyValue {
  key: string;
  value: AnyValue | null;
}

export interface Attributed {
  attributes: KeyValue[];
}

interface Limited extends Attributed {
  droppedAttributesCount: number;
}

interface InTrace {
  traceId: Bytes;
  spanId: Bytes;
}

export interface Scope extends Attributed {
  name: string;
  version: string;
}

type Envelope<Resources extends string, Scopes extends string, Items extends string, Item> = Record<
  Resources,
  ({ resource: Attributed | null } & Record<Scopes, ({ scope: Scope | null } & Record<Items, Item[]>)[]>)[]
>;

export type Request = Envelope<"resourceLogs", "scopeLogs", "logRecords", LogRecord> &
  Envelope<"resourceSpans", "scopeSpans", "spans", Span> &
  Envelope<"resourceMetrics", "scopeMetrics", "metrics", Metric>;

export interface LogRecord extends Limited, InTrace {
  timeUnixNano: Int64;
  observedTimeUnixNano: Int64;
  severityNumber: number;
  severityText: string;
  body: AnyValue | null;
  flags: number;
  eventName: string;
}

export interface Span extends Limited, InTrace {
  traceState: string;
  parentSpanId: Bytes;
  name: string;
  kind: number;
  startTimeUnixNano: Int64;
  endTimeUnixNano: Int64;
  events: (Limited & { timeUnixNano: Int64; name: string })[];
  droppedEventsCount: number;
  links: (Limited & InTrace & { traceState: string })[];
  droppedLinksCount: number;
  status: { message: string; code: number } | null;
  flags: number;
}

export interface Measurement {
  timeUnixNano: Int64;
  asDouble?: number | null;
  asInt?: Int64 | null;
}

interface Buckets {
  offset: number;
  bucketCounts: Int64[];
}

/** Of any type of metric. */
export interface Point extends Attributed, Measurement {
  startTimeUnixNano: Int64;
  flags: number;
  count?: Int64;
  sum?: number | null;
  min?: number | null;
  max?: number | null;
  bucketCounts?: Int64[];
  explicitBounds?: number[];
  scale?: number;
  zeroCount?: Int64;
  zeroThreshold?: number;
  positive?: Buckets | null;
  negative?: Buckets | null;
  quantileValues?: { quantile: number; value: number }[];
  exemplars?: (Measurement & InTrace & { filteredAttributes: KeyValue[] })[];
}

export type MetricKind = "gauge" | "sum" | "histogram" | "exponentialHistogram" | "summary";

export type Metric = { name: string; description: string; unit: string } & Record<
  MetricKind,
  { dataPoints: Point[]; aggregationTemporality?: number; isMonotonic?: boolean } | null
>;
