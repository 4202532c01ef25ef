import { randomBytes } from "node:crypto";
import { Client, credentials, status } from "@grpc/grpc-js";
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace, ValueType } from "@opentelemetry/api";
import { AggregationType } from "@opentelemetry/sdk-metrics";
import protobuf from "protobufjs";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { listenForGrpc } from "../../../scheduler/api/ingest/grpc.ts";
import { documentIn } from "../../support/api.ts";
import { scratchFile, until } from "../../support/connector.ts";
import { range } from "../../support/messages.ts";
import { exportTo, logsOf, metricsOf, servePush, spansOf } from "../../support/push.ts";
import { pipelineFrom } from "../../support/scheduler.ts";

const SIGNALS = ["logs", "traces", "metrics"];
const TRANSPORTS = ["grpc", "http", "proto"];
const JSON_TYPE = { "content-type": "application/json" };
const EXPORT_LOGS = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
const RESOURCE = { "service.name": "shop" };
const at = (ns) => [1_767_225_600, ns];

const otlpPipeline = (context, signals, otlp = {}) =>
  pipelineFrom(context, () => ({}), {
    destination: { batch: { max_delay: "100ms" } },
    pipeline: {
      sources: signals.map((signal) => ({
        name: signal,
        otlp: { signal, ...otlp },
        dedup: { key: "_push.hash", window: "1h" },
      })),
    },
  });

test("OpenTelemetry's exporters give the same rows over each transport, and their retries are dropped", async (context) => {
  const pipeline = await otlpPipeline(context, SIGNALS);
  const server = await servePush(pipeline, pipeline.file());
  const attributes = { text: 'é"', int: -7, tiny: 1e-7, flag: true, list: [1, 2] };
  const spans = await spansOf(RESOURCE, (tracer) => {
    const parent = tracer.startSpan("parent", { kind: SpanKind.SERVER, startTime: at(1), attributes });
    const options = { startTime: at(2), links: [{ context: parent.spanContext() }] };
    const child = tracer.startSpan("child", options, trace.setSpan(ROOT_CONTEXT, parent));
    child
      .addEvent("retry", { n: 1 }, at(500_000_000))
      .setStatus({ code: SpanStatusCode.ERROR, message: "no" })
      .end(at(7));
    parent.end(at(1001));
  });
  const [child, parent] = spans.map((span) => span.spanContext());
  const logs = await logsOf(RESOURCE, (logger) => {
    const context = trace.setSpanContext(ROOT_CONTEXT, parent);
    logger.emit({
      timestamp: at(123_456_789),
      severityNumber: 17,
      severityText: "ERROR",
      body: "failed",
      attributes,
      context,
    });
    logger.emit({ timestamp: at(0), body: { a: [true, "x"], b: new Uint8Array([1, 255]) } });
  });
  const metrics = await metricsOf(
    RESOURCE,
    (meter) => {
      meter.createCounter("a", { unit: "By", valueType: ValueType.INT }).add(5);
      meter.createGauge("b").record(0);
      const histograms = [
        meter.createHistogram("c", { advice: { explicitBucketBoundaries: [2] } }),
        meter.createHistogram("d"),
      ];
      for (const histogram of histograms) for (const value of [0, 3, 6]) histogram.record(value);
    },
    [{ instrumentName: "d", aggregation: { type: AggregationType.EXPONENTIAL_HISTOGRAM, options: { maxSize: 2 } } }],
  );
  const ways = [{}, { compression: "gzip", path: "/ingest/events" }];
  for (const [signal, data] of Object.entries({ logs, traces: spans, metrics }))
    for (const transport of TRANSPORTS)
      for (const way of ways) expect(await exportTo(server, signal, transport, data, way)).toBeUndefined();
  // A record that differed in any byte by its transport would not be a duplicate.
  await until(async () =>
    expect((await pipeline.ask("status", "events")).counts).toMatchObject({ read: 48, written: 8, duplicates: 40 }),
  );

  const asText = { text: 'é"', int: "-7", tiny: "0.0000001", flag: "true", list: "[1,2]" };
  const { rows } = pipeline;
  expect(
    await rows(
      "timestamp, severity_number, severity_text, body, trace_id, span_id, attributes, resource_attributes, scope_name, scope_version",
      "logs",
    ),
  ).toEqual([
    [
      "2026-01-01T00:00:00.000000000Z",
      0,
      "",
      '{"a":[true,"x"],"b":"01ff"}',
      null,
      null,
      {},
      RESOURCE,
      "library",
      "1.2",
    ],
    [
      "2026-01-01T00:00:00.123456789Z",
      17,
      "ERROR",
      "failed",
      parent.traceId,
      parent.spanId,
      asText,
      RESOURCE,
      "library",
      "1.2",
    ],
  ]);
  const event =
    '{"timestamp":"2026-01-01T00:00:00.5Z","name":"retry","attributes":{"n":"1"},"dropped_attributes_count":0}';
  const link = `{"trace_id":"${parent.traceId}","span_id":"${parent.spanId}","trace_state":"","attributes":{},"dropped_attributes_count":0}`;
  expect(
    await rows(
      "name, kind, span_id, parent_span_id, duration_ns, status_code, status_message, events, links",
      "traces",
    ),
  ).toEqual([
    ["child", "INTERNAL", child.spanId, parent.spanId, "5", "ERROR", "no", [event], [link]],
    ["parent", "SERVER", parent.spanId, null, "1000", "UNSET", "", [], []],
  ]);
  expect(
    await rows(
      "metric_name, metric_type, metric_unit, aggregation_temporality, is_monotonic, value_int, value_double",
      "metrics",
    ),
  ).toEqual([
    ["a", "sum", "By", "CUMULATIVE", true, "5", null],
    ["b", "gauge", "", null, null, null, 0],
    ["c", "histogram", "", "CUMULATIVE", null, null, null],
    ["d", "exp_histogram", "", "CUMULATIVE", null, null, null],
  ]);
  expect(
    await rows(
      "metric_name, count, sum, min, max, bucket_counts, explicit_bounds, scale, zero_count, positive_offset, positive_bucket_counts",
      "metrics WHERE count > 0",
    ),
  ).toEqual([
    ["c", "3", 9, 0, 6, ["1", "2"], [2], null, null, null, []],
    ["d", "3", 9, 0, 6, [], [], 0, "1", 1, ["1", "1"]],
  ]);
  expect(await pipeline.types("logs")).toMatchObject({
    timestamp: "Nullable(DateTime64(9, 'UTC'))",
    severity_text: "LowCardinality(Nullable(String))",
    attributes: "Map(LowCardinality(String), String)",
  });
});

test("JSON keeps 64-bit digits, quantiles and NaN, and a request that is wrong or would grow too large is refused", async (context) => {
  const pipeline = await otlpPipeline(context, ["metrics", "logs"]);
  const server = await servePush(pipeline, pipeline.file());
  const withMetrics = (metrics) => `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[${metrics}]}]}]}`;
  const body = withMetrics(`
    {"name":"a: 12345678901234567","gauge":{"dataPoints":[{"asInt":-9007199254740993,"timeUnixNano":1767225600000000001}]}},
    {"name":"b","newer":1,"gauge":{"dataPoints":[{"asDouble":"NaN"}]}},
    {"name":"c","summary":{"dataPoints":[{"count":"18446744073709551615","quantileValues":[{"quantile":0.5,"value":2}]}]}}`);
  expect(await server.post(body, JSON_TYPE, "/v1/metrics")).toMatchObject({ status: 200, text: "{}" });
  await pipeline.hasRows(
    "metric_name, toString(value_int), toString(value_double), toString(count), quantiles, quantile_values, toString(toUnixTimestamp64Nano(timestamp))",
    [
      ["a: 12345678901234567", "-9007199254740993", null, null, [], [], "1767225600000000001"],
      ["b", null, "nan", null, [], [], "0"],
      ["c", null, null, "18446744073709551615", [0.5], [2], "0"],
    ],
    "metrics",
  );

  for (const [expected, ...sent] of [
    [400, body, JSON_TYPE],
    [400, '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"traceId":"not hex"}]}]}]}', JSON_TYPE],
    [400, '{"resourceLogs":7}', JSON_TYPE],
    [400, Buffer.from([0x0a, 0x7f, 0x12]), {}],
    [413, Buffer.alloc(5_000_000, Buffer.from([0x0a, 0])), {}],
  ])
    expect((await server.post(...sent, "/v1/logs")).status).toBe(expected);
  const repeating = await logsOf({ wide: "x".repeat(2 ** 20) }, (logger) => range(65).map(() => logger.emit({})));
  const oversized = await logsOf(RESOURCE, (logger) => logger.emit({ body: "x".repeat(17 * 2 ** 20) }));
  for (const logs of [repeating, oversized]) {
    expect(await exportTo(server, "logs", "proto", logs, { compression: "gzip" })).toMatchObject({ code: 413 });
    expect(await exportTo(server, "logs", "grpc", logs, { compression: "gzip" })).toMatchObject({
      code: status.RESOURCE_EXHAUSTED,
    });
  }
  expect(await pipeline.store("select end_record::int from weir_queues where channel = 'logs'")).toEqual([
    { end_record: 0 },
  ]);
});

/** `bytes` as a field of a field of a message, and so on. */
const within = (fields, bytes) =>
  fields.reduceRight(
    (inner, field) =>
      protobuf.Writer.create()
        .uint32(field * 8 + 2)
        .bytes(inner)
        .finish(),
    bytes,
  );
const withLogs = (logs) => `{"resourceLogs":[{"scopeLogs":[{"logRecords":[${logs}]}]}]}`;

test("a JSON value of the wrong type is refused, and a severity may come by its name", async (context) => {
  const pipeline = await otlpPipeline(context, ["logs"]);
  const server = await servePush(pipeline, pipeline.file());
  const post = async (logs) => (await server.post(withLogs(logs), JSON_TYPE, "/v1/logs")).status;
  for (const log of [
    '{"timeUnixNano":"2026-01-01T00:00:00Z"}',
    '{"timeUnixNano":-1}',
    '{"flags":4294967296}',
    '{"body":{"intValue":1.5}}',
    '{"body":{"intValue":"9223372036854775808"}}',
    '{"body":{"doubleValue":"many"}}',
    '{"body":{"boolValue":"false"}}',
    '{"body":{"stringValue":{"a":1}}}',
  ])
    expect.soft(await post(log), log).toBe(400);
  await post(`
    {"severityNumber":"SEVERITY_NUMBER_WARN2","body":{"intValue":"1e3"},"traceId":"","newer":{"traceId":"x"}},
    {"severityNumber":"17","body":{"doubleValue":"-Infinity"},"flags":null}`);
  await pipeline.hasRows(
    "severity_number, body",
    [
      [14, "1000"],
      [17, "-Infinity"],
    ],
    "logs",
  );
});

test("text that is not UTF-8 costs only its record, and a histogram's buckets count toward the limit", async (context) => {
  const pipeline = await otlpPipeline(context, ["logs", "metrics"]);
  const server = await servePush(pipeline, pipeline.file());
  const [bad, good] = ["a\xff", "b\xef\xbf\xbd"];
  const bytesOf = (text) => Buffer.from(text, "latin1");
  const asProtobuf = Buffer.concat([bad, good].map((text) => within([1, 2, 2, 5, 1], bytesOf(text))));
  const asJson = bytesOf(withLogs([bad, good].map((text) => `{"body":{"stringValue":"${text}."}}`)));
  expect.soft((await server.post(asProtobuf, {}, "/v1/logs")).status).toBe(200);
  expect((await server.post(asJson, JSON_TYPE, "/v1/logs")).status).toBe(200);
  const buckets = within([1, 2, 2, 10, 1, 8, 2], Buffer.alloc(2_000_001));
  expect.soft((await server.post(buckets, {}, "/v1/metrics")).status).toBe(413);
  await pipeline.hasRows("body", [["b\ufffd"], ["b\ufffd."]], "logs");
  await until(async () => expect(await pipeline.deadLetters()).toHaveLength(2));
});

test("without a token, gRPC answers only to loopback names", async (context) => {
  const pipeline = await otlpPipeline(context, ["logs"]);
  const server = await servePush(pipeline, pipeline.file());
  const codeFor = (authority) => {
    const client = new Client(server.grpcAddress, credentials.createInsecure(), {
      "grpc.default_authority": authority,
    });
    onTestFinished(() => client.close());
    return new Promise((resolve) =>
      client.makeUnaryRequest(EXPORT_LOGS, Buffer.from, String, "", (error) => resolve(error?.code ?? status.OK)),
    );
  };
  expect(await codeFor("localhost:4317")).toBe(status.OK);
  expect(await codeFor("weir.example:4317")).toBe(status.PERMISSION_DENIED);
});

test("a gRPC call whose message never comes is ended", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldAdvanceTime: true });
  onTestFinished(() => vi.useRealTimers());
  const accept = (_name, _signal, read) => {
    const reading = read({ hold() {} });
    vi.advanceTimersByTime(300_000);
    return reading;
  };
  const { port, close } = await listenForGrpc("127.0.0.1:0", { accept }, {});
  const client = new Client(`127.0.0.1:${port}`, credentials.createInsecure());
  onTestFinished(() => close(client.close()));
  const error = await new Promise((resolve) =>
    client.makeClientStreamRequest(EXPORT_LOGS, Buffer.from, String, resolve),
  );
  expect(error).toMatchObject({ code: status.UNAVAILABLE, details: expect.stringMatching(/too long/) });
});

test("a header picks the pipeline, and gRPC is guarded, and tells a sender to retry when the buffer is full", async (context) => {
  const pipeline = await otlpPipeline(context, ["logs"], { buffer_mb: 1 });
  const other = pipeline.file({ pipeline: { name: "other" }, destination: { table: "other" } });
  await pipeline.ask("apply", pipeline.file(), "--paused");
  const server = await servePush(pipeline, other, { WEIR_INGEST_TOKEN: "push" });
  const authorization = "Bearer push";
  const codeOf = async (transport, body, headers) =>
    (await exportTo(server, "logs", transport, await logsOf(RESOURCE, (logger) => logger.emit({ body })), { headers }))
      ?.code;
  const toOther = { authorization, "x-weir-pipeline": "other" };
  const cases = [
    [undefined, "grpc", toOther],
    [undefined, "proto", { authorization, "x-glassflow-pipeline-id": "other" }],
    [status.UNAUTHENTICATED, "grpc", { ...toOther, authorization: "Bearer wrong" }],
    [status.PERMISSION_DENIED, "grpc", { ...toOther, origin: "http://other.example" }],
    [status.NOT_FOUND, "grpc", { authorization, "x-weir-pipeline": "none" }],
    [status.INVALID_ARGUMENT, "grpc", { authorization }],
    [401, "http", { "x-weir-pipeline": "other" }],
  ];
  for (const [index, [code, transport, headers]] of cases.entries())
    expect(await codeOf(transport, `case ${index}`, headers)).toBe(code);
  await pipeline.hasRows("body", [["case 0"], ["case 1"]], "other");
  const swapped = documentIn(other);
  swapped.sources[0].otlp.signal = "traces";
  await until(async () => expect((await pipeline.ask("status", "other")).counts.written).toBe(2));
  expect(await pipeline.refusal("apply", scratchFile(swapped))).toMatch(/has positions as a logs source/);

  const toPaused = { authorization, "x-weir-pipeline": "events" };
  expect(await codeOf("grpc", randomBytes(2 ** 20).toString("base64"), toPaused)).toBeUndefined();
  expect(await codeOf("grpc", "one more", toPaused)).toBe(status.UNAVAILABLE);
});

test("a GlassFlow pipeline of spans imports and runs", async (context) => {
  const pipeline = await otlpPipeline(context, []);
  const { host, port, username, password } = inject("connection");
  const glassFlowFile = scratchFile({
    version: "v3",
    pipeline_id: "spans",
    sources: [{ type: "otlp.traces", source_id: "spans" }],
    transforms: [
      { type: "filter", source_id: "spans", config: { expression: "duration_ns > 10" } },
      { type: "dedup", source_id: "spans", config: { key: "attributes.order", time_window: "1h" } },
    ],
    sink: {
      connection_params: { host, http_port: port, username, password, database: pipeline.database, secure: false },
      table: "events",
      mapping: [
        { name: "start_timestamp", column_name: "At", column_type: "DateTime64(9, 'UTC')" },
        { name: "parent_span_id", column_name: "Parent", column_type: "String" },
        { name: "attributes", column_name: "Tags", column_type: "Map(String, String)" },
      ],
    },
  });
  const server = await servePush(pipeline, scratchFile((await pipeline.attempt("import", glassFlowFile)).stdout));
  const spans = await spansOf(RESOURCE, (tracer) => {
    for (const [order, endNs] of [
      [1, 50],
      [1, 60],
      [2, 5],
    ])
      tracer.startSpan("pay", { startTime: at(1), attributes: { order } }).end(at(endNs));
  });
  await exportTo(server, "traces", "grpc", spans, { headers: { "x-glassflow-pipeline-id": "spans" } });
  await pipeline.hasRows("At, Parent, Tags", [["2026-01-01T00:00:00.000000001Z", "", { order: "1" }]]);
});

test("`check` shows the table of a transform that computes every column, before anything is pushed", async (context) => {
  const pipeline = await otlpPipeline(context, ["logs"]);
  const { ddl } = await pipeline.ask(
    "check",
    pipeline.file({ pipeline: { transform: { set: { loud: "upper(body)" }, select: ["loud"] } } }),
  );
  expect(ddl.join()).toMatch(/CREATE TABLE[^;]*`loud`/);
});
