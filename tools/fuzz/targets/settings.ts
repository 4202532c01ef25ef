// What users write. The manual's examples are the seeds.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";
import { ObjectScanner } from "../../../connector/engine/records/object-scanner.ts";
import { compileExpression, EvaluationError, ExpressionError } from "../../../scheduler/expressions/expression.ts";
import { importGlassFlow } from "../../../scheduler/import/import.ts";
import { parsePipelineText, resolvePipeline } from "../../../scheduler/pipeline-file.ts";
import { nextDueTime } from "../../../scheduler/runtime/due-times.ts";
import { ConfigError } from "../../../spec/parse.ts";
import { parseSchedule, ScheduleError } from "../../../spec/schedule.ts";
import type { Target } from "../target.ts";

const NOW_MS = Date.UTC(2026, 2, 28, 12);

const blocksIn = (page: string, language: string) =>
  [...readFileSync(`docs/${page}`, "utf8").matchAll(new RegExp(`\`\`\`${language}\n(.*?)\n\`\`\``, "gs"))].map(
    ([, body]) => body,
  );

const RECORD = new JsonInput(Buffer.from(blocksIn("expressions.md", "json")[0]));

export const expressions: Target = {
  seeds: blocksIn("expressions.md", "js").flatMap((block) => block.split("\n").map((line) => line.split(" // ")[0])),
  refusals: [ExpressionError, EvaluationError],
  check(bytes) {
    const scanner = new ObjectScanner();
    const expression = compileExpression(bytes.toString(), {
      input: RECORD,
      nowMs: NOW_MS,
      field: (name, isLiteral) => scanner.field(isLiteral ? [name] : name.split(".")),
      path: (path) => scanner.field(path),
    });
    scanner.scan(RECORD, 0, 0);
    const out = new ByteWriter(4);
    // A number comes back as it is, and is not written.
    if (typeof expression.write(out) !== "number") JSON.parse(out.written().toString());
  },
};

export const schedules: Target = {
  seeds: [
    "*/5 1-3 * * *",
    "0 0 12 ? * 2-6 * Europe/Berlin",
    "0 0 0 L * ?",
    "5/15 0 0 ? JAN 6#3",
    "@daily",
    "every 1h30m",
  ],
  refusals: [ScheduleError, ConfigError],
  check(bytes) {
    const dueMs = nextDueTime(parseSchedule(bytes.toString(), undefined), 0, NOW_MS);
    assert(dueMs === undefined || (dueMs > NOW_MS && !Number.isNaN(new Date(dueMs).getTime())), `due at ${dueMs}`);
  },
};

const PIPELINES = [
  blocksIn("pipelines.md", "yaml")[0],
  ...["join", "logs"].map((name) => readFileSync(`examples/${name}.yaml`, "utf8")),
];

export const pipelineFiles: Target = {
  seeds: PIPELINES.flatMap((text) => [text, JSON.stringify(parsePipelineText(text, "file"))]),
  refusals: [ConfigError],
  check: (bytes) =>
    resolvePipeline({
      document: parsePipelineText(bytes.toString(), "file"),
      environment: { CLICKHOUSE_PASSWORD: "p", ALERT_URL: "http://localhost" },
    }),
};

const connection_params = {
  brokers: ["k:9092"],
  protocol: "SASL_SSL",
  mechanism: "PLAIN",
  username: "u",
  password: "p",
};
const server = {
  host: "h",
  port: "9000",
  http_port: "8123",
  database: "d",
  username: "u",
  password: "cA==",
  secure: true,
};
const column = { name: "id", column_name: "id", column_type: "String" };
const transforms = [{ expression: "upper(id)", output_name: "id", output_type: "string" }];
const sides = ["a", "b"].map((source_id) => ({ source_id, key: "id", time_window: "1d12h" }));

const GLASSFLOW_V3 = {
  version: "v3",
  pipeline_id: "p",
  sources: sides.map(({ source_id }) => ({ type: "kafka", source_id, topic: "t", connection_params })),
  transforms: [
    { type: "dedup", source_id: "a", config: { key: "id", time_window: "1h" } },
    { type: "filter", source_id: "a", config: { expression: "id != ''" } },
  ],
  join: {
    enabled: true,
    left_source: sides[0],
    right_source: sides[1],
    output_fields: [{ source_id: "a", name: "id" }],
  },
  sink: { type: "clickhouse", connection_params: server, table: "t", max_delay_time: "1s", mapping: [column] },
};

const GLASSFLOW_V2 = {
  pipeline_id: "p",
  source: {
    type: "kafka",
    connection_params,
    topics: [{ name: "t", deduplication: { enabled: true, id_field: "id", time_window: "1h" } }],
  },
  filter: { enabled: true, expression: "id == ''" },
  stateless_transformation: { id: "x", enabled: true, type: "expr_lang_transform", config: { transform: transforms } },
  sink: { type: "clickhouse", ...server, table: "t" },
  schema: { fields: [{ source_id: "x", type: "string", ...column }] },
};

export const glassflow: Target = {
  seeds: [GLASSFLOW_V3, GLASSFLOW_V2].map((file) => JSON.stringify(file)),
  refusals: [ConfigError],
  check(bytes) {
    const { yaml } = importGlassFlow(parsePipelineText(bytes.toString(), "file"));
    assert.doesNotThrow(() => parsePipelineText(yaml, "result"));
  },
};
