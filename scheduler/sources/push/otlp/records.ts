// One record for each log record, span and data point, with the fields that fields.ts declares.
import type { Int64, LogRecord, Measurement, Metric, MetricKind, Span } from "./messages.ts";
import { attributesOf, idOf, integerOf, textOf, timeOf } from "./values.ts";

const SPAN_KINDS = ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"];
const STATUS_CODES = ["UNSET", "OK", "ERROR"];
const TEMPORALITIES = ["UNSPECIFIED", "DELTA", "CUMULATIVE"];
const METRIC_TYPES: [MetricKind, string][] = [
  ["gauge", "gauge"],
  ["sum", "sum"],
  ["histogram", "histogram"],
  ["exponentialHistogram", "exp_histogram"],
  ["summary", "summary"],
];

const nameIn = (names: string[], code = 0) => names[code] ?? names[0];
const integerOrNull = (value: Int64 | null = null) => (value === null ? null : integerOf(value));
/** A number that was not sent reads as 0, from the message's prototype. */
const ifSent = <Message extends object, Key extends keyof Message>(message: Message, key: Key) =>
  Object.hasOwn(message, key) ? message[key] : null;

export const logRecords = (log: LogRecord) => [
  {
    timestamp: timeOf(log.timeUnixNano),
    observed_timestamp: timeOf(log.observedTimeUnixNano),
    severity_number: log.severityNumber,
    severity_text: log.severityText,
    body: textOf(log.body),
    event_name: log.eventName,
    trace_id: idOf(log.traceId),
    span_id: idOf(log.spanId),
    flags: log.flags,
    dropped_attributes_count: log.droppedAttributesCount,
    attributes: attributesOf(log.attributes),
  },
];

export function spanRecords(span: Span) {
  const duration = integerOf(span.endTimeUnixNano) - integerOf(span.startTimeUnixNano);
  return [
    {
      trace_id: idOf(span.traceId),
      span_id: idOf(span.spanId),
      parent_span_id: idOf(span.parentSpanId),
      trace_state: span.traceState,
      name: span.name,
      kind: nameIn(SPAN_KINDS, span.kind),
      start_timestamp: timeOf(span.startTimeUnixNano),
      end_timestamp: timeOf(span.endTimeUnixNano),
      duration_ns: duration > 0n ? duration : 0n,
      status_code: nameIn(STATUS_CODES, span.status?.code),
      status_message: span.status?.message ?? "",
      events: span.events.map((event) => ({
        timestamp: timeOf(event.timeUnixNano),
        name: event.name,
        attributes: attributesOf(event.attributes),
        dropped_attributes_count: event.droppedAttributesCount,
      })),
      links: span.links.map((link) => ({
        trace_id: idOf(link.traceId),
        span_id: idOf(link.spanId),
        trace_state: link.traceState,
        attributes: attributesOf(link.attributes),
        dropped_attributes_count: link.droppedAttributesCount,
      })),
      dropped_events_count: span.droppedEventsCount,
      dropped_links_count: span.droppedLinksCount,
      flags: span.flags,
      dropped_attributes_count: span.droppedAttributesCount,
      attributes: attributesOf(span.attributes),
    },
  ];
}

const measurementOf = (measurement: Measurement) => ({
  timestamp: timeOf(measurement.timeUnixNano),
  value_double: ifSent(measurement, "asDouble"),
  value_int: integerOrNull(ifSent(measurement, "asInt")),
});

export function* metricRecords(metric: Metric) {
  for (const [kind, type] of METRIC_TYPES) {
    const { dataPoints = [], aggregationTemporality, isMonotonic = null } = metric[kind] ?? {};
    for (const point of dataPoints)
      yield {
        ...measurementOf(point),
        start_timestamp: timeOf(point.startTimeUnixNano),
        metric_name: metric.name,
        metric_description: metric.description,
        metric_unit: metric.unit,
        metric_type: type,
        aggregation_temporality:
          aggregationTemporality === undefined ? null : nameIn(TEMPORALITIES, aggregationTemporality),
        is_monotonic: isMonotonic,
        count: integerOrNull(point.count),
        sum: kind === "summary" ? point.sum : ifSent(point, "sum"),
        min: ifSent(point, "min"),
        max: ifSent(point, "max"),
        bucket_counts: point.bucketCounts?.map(integerOf) ?? [],
        explicit_bounds: point.explicitBounds ?? [],
        scale: point.scale ?? null,
        zero_count: integerOrNull(point.zeroCount),
        zero_threshold: point.zeroThreshold ?? null,
        positive_offset: point.positive?.offset ?? null,
        positive_bucket_counts: point.positive?.bucketCounts.map(integerOf) ?? [],
        negative_offset: point.negative?.offset ?? null,
        negative_bucket_counts: point.negative?.bucketCounts.map(integerOf) ?? [],
        quantiles: point.quantileValues?.map(({ quantile }) => quantile) ?? [],
        quantile_values: point.quantileValues?.map(({ value }) => value) ?? [],
        exemplars: (point.exemplars ?? []).map((exemplar) => ({
          ...measurementOf(exemplar),
          trace_id: idOf(exemplar.traceId),
          span_id: idOf(exemplar.spanId),
          attributes: attributesOf(exemplar.filteredAttributes),
        })),
        flags: point.flags,
        attributes: attributesOf(point.attributes),
      };
  }
}
