import { createRequire } from "node:module";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { LoggerProvider, SimpleLogRecordProcessor } from "@opentelemetry/sdk-logs";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { send } from "./api.ts";

const require = createRequire(import.meta.url);

/** A `serve` whose ports are both free ones. */
export async function servePush({ start }, files, environment = {}) {
  const server = start(["serve", "--port", "0", "--grpc-port", "0", ...[files].flat()], environment);
  await server.logged(/Serving on/);
  const url = /Serving on (http:[^"\s]+)/.exec(server.stderr)[1];
  return Object.assign(server, {
    url,
    grpcAddress: /over gRPC on ([^"\s]+)/.exec(server.stderr)[1],
    post: (body, headers = {}, path = "/ingest/events") => send(url + path, { method: "POST", headers, body }),
  });
}

const EXPORTERS = { logs: ["logs", "Log"], traces: ["trace", "Trace"], metrics: ["metrics", "Metric"] };

/** Sends `data` with OpenTelemetry's exporter for `transport`: http, proto or grpc. Returns its error, if any. */
export async function exportTo(server, signal, transport, data, { headers = {}, path = "", ...options } = {}) {
  const [packageName, className] = EXPORTERS[signal];
  const Exporter = require(`@opentelemetry/exporter-${packageName}-otlp-${transport}`)[`OTLP${className}Exporter`];
  const metadata = require("@grpc/grpc-js").Metadata.fromHttp2Headers(headers);
  const exporter = new Exporter({
    timeoutMillis: 60_000,
    ...options,
    ...(transport === "grpc"
      ? { url: `http://${server.grpcAddress}`, metadata }
      : { url: `${server.url}${path}/v1/${signal}`, headers }),
  });
  const { error } = await new Promise((resolve) => exporter.export(data, resolve));
  await exporter.shutdown();
  return error;
}

// Each of these lets `record` use the SDK, and returns what it would export.

export async function logsOf(resource, record) {
  const logs = [];
  const exporter = { export: (batch, done) => done({ code: logs.push(...batch) && 0 }), async forceFlush() {} };
  const provider = new LoggerProvider({
    resource: resourceFromAttributes(resource),
    processors: [new SimpleLogRecordProcessor({ exporter })],
  });
  record(provider.getLogger("library", "1.2"));
  await provider.forceFlush();
  return logs;
}

export async function spansOf(resource, record) {
  const exporter = new InMemorySpanExporter();
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes(resource),
    spanProcessors: [new SimpleSpanProcessor(exporter)],
  });
  record(provider.getTracer("library", "1.2"));
  await provider.forceFlush();
  return exporter.getFinishedSpans();
}

export async function metricsOf(resource, record, views = []) {
  const reader = new (class extends MetricReader {})();
  record(
    new MeterProvider({ resource: resourceFromAttributes(resource), readers: [reader], views }).getMeter(
      "library",
      "1.2",
    ),
  );
  return (await reader.collect()).resourceMetrics;
}
