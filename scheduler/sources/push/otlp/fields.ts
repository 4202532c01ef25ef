import type { Signal } from "../../../../spec/push.ts";
import type { DeclaredField } from "../../stream.ts";

const TIME = "DateTime64(9, 'UTC')";
const LABEL = "LowCardinality(String)";
const ATTRIBUTES = "Map(LowCardinality(String), String)";
const COUNTS = "Array(UInt64)";
const FLOATS = "Array(Float64)";
/** Each as JSON text. */
const OBJECTS = "Array(String)";

const SHARED = {
  flags: "UInt32",
  attributes: ATTRIBUTES,
  resource_attributes: ATTRIBUTES,
  scope_name: LABEL,
  scope_version: LABEL,
  scope_attributes: ATTRIBUTES,
};

const TYPES: Record<Signal, Record<string, string>> = {
  logs: {
    timestamp: TIME,
    observed_timestamp: TIME,
    severity_number: "UInt8",
    severity_text: LABEL,
    body: "String",
    event_name: LABEL,
    trace_id: "String",
    span_id: "String",
    dropped_attributes_count: "UInt32",
  },
  traces: {
    trace_id: "String",
    span_id: "String",
    parent_span_id: "String",
    trace_state: "String",
    name: LABEL,
    kind: LABEL,
    start_timestamp: TIME,
    end_timestamp: TIME,
    duration_ns: "UInt64",
    status_code: LABEL,
    status_message: "String",
    events: OBJECTS,
    links: OBJECTS,
    dropped_events_count: "UInt32",
    dropped_links_count: "UInt32",
    dropped_attributes_count: "UInt32",
  },
  metrics: {
    timestamp: TIME,
    start_timestamp: TIME,
    metric_name: LABEL,
    metric_description: LABEL,
    metric_unit: LABEL,
    metric_type: LABEL,
    aggregation_temporality: LABEL,
    is_monotonic: "Bool",
    value_double: "Float64",
    value_int: "Int64",
    count: "UInt64",
    sum: "Float64",
    min: "Float64",
    max: "Float64",
    bucket_counts: COUNTS,
    explicit_bounds: FLOATS,
    scale: "Int32",
    zero_count: "UInt64",
    zero_threshold: "Float64",
    positive_offset: "Int32",
    positive_bucket_counts: COUNTS,
    negative_offset: "Int32",
    negative_bucket_counts: COUNTS,
    quantiles: FLOATS,
    quantile_values: FLOATS,
    exemplars: OBJECTS,
  },
};

export const fieldsOfSignal = (signal: Signal): DeclaredField[] =>
  Object.entries({ ...TYPES[signal], ...SHARED }).map(([name, type]) => ({ name, type }));
