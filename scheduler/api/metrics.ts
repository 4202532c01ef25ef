import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { summary } from "../../spec/api/answers.ts";
import type { AnswerOf } from "../commands/operations.ts";
import type { Meters } from "../runtime/host.ts";

type Summary = AnswerOf<"list">[number];

const GAUGES: [name: string, help: string, read: (pipeline: Summary) => number | null][] = [
  ["lag_records", "Records that the sources have and the table does not", ({ lag }) => lag],
  ["stalled", "1 if it has had work, and got none done, for 30 s", ({ stalled_since }) => Number(!!stalled_since)],
  ["window_keys", "Keys that its windows held in memory at the last batch", ({ window_keys }) => window_keys],
  ["join_waiting_records", "Left records that wait for a match", ({ counts }) => counts.waiting],
  ["dead_letters", "Dead letters that the store keeps", ({ dead_letters_kept }) => dead_letters_kept],
  [
    "last_batch_timestamp_seconds",
    "When its last batch was committed",
    ({ last_batch_at }) => (last_batch_at ? Date.parse(last_batch_at) / 1000 : null),
  ],
];

const RETRIED = ["run", "clickhouse", "source"];
const OUTCOMES = ["written", "duplicates", "filtered", "dead_letters", "expired", "right_records"] as const;

/** What the store says. It is the same from each worker. */
function storedMetrics(pipelines: Summary[]): Registry {
  const registry = new Registry();
  const about = (name: string, help: string, ...labels: string[]) => ({
    ...{ name: `weir_${name}`, help },
    ...{ labelNames: ["pipeline", ...labels], registers: [registry] },
  });
  const read = new Counter(about("records_read_total", "Records read"));
  const outcomes = new Counter(about("records_total", "Records by what became of them", "outcome"));
  const states = new Gauge(about("state", "1 for the state that it is in", "state"));
  const gauges = GAUGES.map(([name, help, figureOf]) => ({ gauge: new Gauge(about(name, help)), figureOf }));
  for (const pipeline of pipelines) {
    const { name, counts } = pipeline;
    read.labels(name).inc(counts.read);
    for (const outcome of OUTCOMES) outcomes.labels(name, outcome).inc(counts[outcome] ?? 0);
    for (const state of summary.shape.state.options) states.labels(name, state).set(Number(state === pipeline.state));
    for (const { gauge, figureOf } of gauges) {
      const figure = figureOf(pipeline);
      if (figure !== null) gauge.labels(name).set(figure);
    }
  }
  return registry;
}

/** Counts what this process does, and gives it to Prometheus with what the store says. */
export class Metrics implements Meters {
  private readonly registry = new Registry();
  readonly contentType = this.registry.contentType;
  private readonly batches = new Histogram({
    name: "weir_batch_seconds",
    help: "From sealing a batch to its commit",
    labelNames: ["pipeline"],
    buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60],
    registers: [this.registry],
  });
  private readonly retries = new Counter({
    name: "weir_retries_total",
    help: "Requests to ClickHouse or a source, and whole runs, that were tried again",
    labelNames: ["pipeline", "of"],
    registers: [this.registry],
  });
  /** The pipelines at the last scrape. */
  private names: string[] = [];

  constructor() {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
  }

  batch(pipeline: string, seconds: number): void {
    this.batches.labels(pipeline).observe(seconds);
  }

  retry(pipeline: string, of: string): void {
    this.retries.labels(pipeline, of).inc();
  }

  text(pipelines: Summary[]): Promise<string> {
    const names = new Set(pipelines.map(({ name }) => name));
    for (const name of this.names.filter((name) => !names.has(name))) {
      this.batches.remove(name);
      for (const of of RETRIED) this.retries.remove(name, of);
    }
    this.names = [...names];
    // A series that first appears at 1 shows no increase.
    for (const name of names) for (const of of RETRIED) this.retries.labels(name, of).inc(0);
    return Registry.merge([this.registry, storedMetrics(pipelines)]).metrics();
  }
}
