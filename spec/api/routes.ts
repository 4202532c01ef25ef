import { z } from "zod";
import { count } from "../sources.ts";
import * as answers from "./answers.ts";

export interface Route {
  method: "get" | "post" | "put" | "delete";
  /** Under /api/v1. */
  path: string;
  summary: string;
  query?: z.ZodObject;
  body?: z.ZodType;
  answer: z.ZodType;
  status?: number;
}

/** It is checked once its secrets and references are filled in. OpenAPI shows the file's schema in its place. */
export const pipelineBody = z.union(
  [z.record(z.string(), z.unknown()), z.string()],
  "must be a pipeline, or its file's text",
);

const flag = z.stringbool().default(false);
const paging = <After extends z.ZodType>(after: After, limit: number) =>
  z.strictObject({ after: after.optional(), limit: count(1, 1000).default(limit) });
const id = count(0, Number.MAX_SAFE_INTEGER);
const options = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape);
const someLetters = options({ ids: z.array(z.int().min(0)).optional().describe("By default, all of them.") });
const draft = options({ pipeline: pipelineBody });
const samples = z
  .record(z.string(), z.string())
  .default({})
  .describe("By source, JSON records to use in place of its own: one, an array, or one on each line.");
const state = z.object({ state: z.string().describe("JSON text, as an Airbyte source's --state takes it.") });
const bySource = z.strictObject({ source: z.string().optional() });

const routeFor =
  <const Method>(method: Method) =>
  <const Path extends string, const Rest>(path: Path, summary: string, rest: Rest) => ({
    method,
    path,
    summary,
    ...rest,
  });
const [get, post, put, remove] = [routeFor("get"), routeFor("post"), routeFor("put"), routeFor("delete")];

export const ROUTES = {
  getServer: get("/server", "Say what this server is, and what it allows", { answer: answers.server }),
  listPipelines: get("/pipelines", "List the saved pipelines, by name", {
    query: paging(z.string().regex(/^[\w.-]*$/, "must be a name"), 200),
    answer: answers.page(answers.summary),
  }),
  createPipeline: post("/pipelines", "Save a new pipeline, and start it", {
    query: z.strictObject({ paused: flag }),
    body: pipelineBody,
    answer: answers.applied,
    status: 201,
  }),
  getPipeline: get("/pipelines/{name}", "Show a pipeline's state, lag, rate and counts", {
    query: z.strictObject({ fresh: flag.describe("Ask Kafka for the lag now.") }),
    answer: answers.status,
  }),
  applyPipeline: put("/pipelines/{name}", "Save a pipeline, keeping its positions and windows", {
    query: z.strictObject({
      paused: flag,
      version: id.optional().describe("Refuse if this is no longer its version."),
    }),
    body: pipelineBody,
    answer: answers.applied,
  }),
  deletePipeline: remove("/pipelines/{name}", "Delete a pipeline, and keep its table", {
    answer: answers.changedState,
  }),
  getDefinition: get("/pipelines/{name}/definition", "Show a pipeline's file, without its secrets", {
    answer: answers.definition,
  }),
  pause: post("/pipelines/{name}/pause", "Stop a pipeline until it is resumed", { answer: answers.changedState }),
  resume: post("/pipelines/{name}/resume", "Let a paused pipeline go on", {
    body: options({ force: z.boolean().default(false).describe("Even while most records become dead letters.") }),
    answer: answers.changedState,
  }),
  sync: post("/pipelines/{name}/sync", "Run a pipeline now, and wait for it", { answer: answers.runResult }),
  seek: post("/pipelines/{name}/seek", "Move a pipeline's positions", {
    body: options({
      to: z.string().describe("earliest, latest, available, a time, or offsets such as 0=100,1=250"),
      source: z.string().optional(),
      truncate: z.boolean().default(false),
    }),
    answer: z.object({ name: z.string(), to: z.string() }),
  }),
  reset: post("/pipelines/{name}/reset", "Forget a pipeline's positions, window and dead letters", {
    body: options({ truncate: z.boolean().default(false) }),
    answer: z.object({ name: z.string(), truncated: z.boolean() }),
  }),
  getHistory: get("/pipelines/{name}/history", "Give a pipeline's counts and lag over time", {
    query: z.strictObject({ span: z.enum(["15m", "1h", "6h", "24h"]).default("15m") }),
    answer: answers.history,
  }),
  listTables: get("/pipelines/{name}/tables", "Ask ClickHouse for the size of a pipeline's tables", {
    answer: z.array(answers.table),
  }),
  listRuns: get("/pipelines/{name}/runs", "List a pipeline's runs with their logs, the latest first", {
    query: paging(id, 20),
    answer: answers.page(answers.run),
  }),
  listSchemas: get("/pipelines/{name}/schema", "List the versions of a pipeline's schema, the latest first", {
    query: paging(id, 50),
    answer: answers.page(answers.schemaVersion),
  }),
  approveSchema: post("/pipelines/{name}/schema/approve", "Approve the change of schema that waits", {
    answer: answers.changedState,
  }),
  listDeadLetters: get("/pipelines/{name}/dead-letters", "List the records that failed, the oldest first", {
    query: paging(id, 100),
    answer: answers.page(answers.deadLetter),
  }),
  summariseDeadLetters: get("/pipelines/{name}/dead-letters/summary", "Count dead letters by reason", {
    query: paging(id, 100),
    answer: answers.page(answers.deadLetterGroup),
  }),
  replayDeadLetters: post("/pipelines/{name}/dead-letters/replay", "Send dead letters through the pipeline again", {
    body: someLetters,
    answer: answers.counts,
  }),
  discardDeadLetters: post("/pipelines/{name}/dead-letters/discard", "Delete dead letters", {
    body: someLetters,
    answer: z.object({ discarded: z.int() }),
  }),
  getState: get("/pipelines/{name}/state", "Show an Airbyte source's state", { query: bySource, answer: state }),
  setState: put("/pipelines/{name}/state", "Replace an Airbyte source's state", {
    query: bySource,
    body: state,
    answer: state,
  }),
  run: post("/run", "Save a pipeline, sync it to its sources' present end, and wait for that", {
    body: draft,
    answer: answers.runResult,
  }),
  check: post("/check", "Try a pipeline's connections, and give its pending DDL and missing grants", {
    body: draft.extend({ samples }),
    answer: answers.checkReport,
  }),
  preview: post("/preview", "Show sample records after each stage, and the rows that they would give", {
    body: draft.extend({
      samples,
      limit: z.int().min(1).max(1000).default(10),
      stream: z.string().optional().describe("Only the stream with this id."),
      rows: z.boolean().default(true).describe("If false, ClickHouse is not asked, and there need be no destination."),
    }),
    answer: z.array(answers.previewedStream),
  }),
  render: post("/render", "Check a pipeline without connecting, and give it as an object and as YAML", {
    body: draft,
    answer: answers.definition.omit({ version: true }),
  }),
  importPipeline: post("/import", "Turn a GlassFlow pipeline into a Weir one. Nothing is saved.", {
    body: options({ file: z.string().describe("Its text."), resume: z.boolean().default(false) }),
    answer: z.object({ yaml: z.string(), warnings: z.array(z.string()) }),
  }),
  exploreTopics: post(
    "/explore/topics",
    "List a Kafka source's topics. The pipeline needs only that source's connection.",
    {
      body: draft.extend({ source: z.string().optional().describe("By default, the first.") }),
      answer: z.array(z.object({ name: z.string(), partitions: z.int() })),
    },
  ),
  exploreStreams: post("/explore/streams", "List the streams of a pipeline's sources. It needs no destination.", {
    body: draft,
    answer: z.array(answers.discoveredStream),
  }),
  exploreClickHouse: post(
    "/explore/clickhouse",
    "List the databases and tables of a pipeline's destination. It needs no source.",
    {
      body: draft,
      answer: answers.catalog,
    },
  ),
  sql: post("/sql", "Query the embedded ClickHouse", {
    body: options({ query: z.string(), format: z.string().default("JSONEachRow") }),
    answer: z.object({ output: z.string() }),
  }),
} as const satisfies Record<string, Route>;

export type RouteName = keyof typeof ROUTES;
type Part<Name extends RouteName, Key> = Key extends keyof (typeof ROUTES)[Name]
  ? (typeof ROUTES)[Name][Key]
  : z.ZodUndefined;
export type QueryOf<Name extends RouteName> = z.output<Part<Name, "query">>;
export type BodyOf<Name extends RouteName> = z.output<Part<Name, "body">>;
export type SentBodyOf<Name extends RouteName> = z.input<Part<Name, "body">>;
export type ReplyOf<Name extends RouteName> = z.output<Part<Name, "answer">>;
