import { text } from "node:stream/consumers";
import type { ClickHouse } from "../../connector/engine/clickhouse/client.ts";
import { serverErrorType } from "../../connector/engine/clickhouse/errors.ts";
import { identifier, label, qualified } from "../../connector/engine/clickhouse/sql.ts";
import { formatStep } from "../../connector/engine/tables/steps.ts";
import type { Pipeline } from "../../spec/pipeline.ts";
import { stateTable } from "../load/state-tables.ts";
import { planWindowTable } from "../load/window-state.ts";
import { type PipelineFile, resolvePipeline } from "../pipeline-file.ts";
import { HeldError } from "../runtime/data-directory.ts";
import { nextDueTime } from "../runtime/due-times.ts";
import { describeFailure } from "../runtime/run.ts";
import { openSource } from "../sources/open-source.ts";
import type { Chunk, Source } from "../sources/source.ts";
import { checkStreams, type Stream, withSharedHints } from "../sources/stream.ts";
import { ensurePipeline, findPipeline, type PipelineRow, positionIn } from "../store/pipelines.ts";
import { vaultOf } from "../store/source-secrets.ts";
import { describeChange } from "../tables/mapping.ts";
import { mappingOf } from "../tables/mapping-changes.ts";
import { planDdl } from "../tables/plan-ddl.ts";
import { proposeForFields } from "../tables/propose.ts";
import { Sample } from "../tables/sample.ts";
import { StreamPlan, tableOf } from "../tables/stream-plan.ts";
import { type SchemaContext, StreamSchema } from "../tables/stream-schema.ts";
import { Witness } from "../tables/witness.ts";
import type { Call } from "./call.ts";

const NEW_PIPELINE_ID = "00000000-0000-0000-0000-000000000000";
const PREVIEWED_RUNS = 3;
const PATIENCE_MS = 60_000;

export interface Finding {
  subject: string;
  level: "ok" | "warning" | "error";
  message: string;
}

class Report {
  readonly findings: Finding[] = [];
  readonly ddl: string[] = [];

  constructor(private readonly name: string) {}

  add(level: Finding["level"], subject: string, message: string): void {
    if (!this.findings.some((other) => other.subject === subject && other.message === message))
      this.findings.push({ subject, level, message });
  }

  /** A failure is a finding, and the check goes on to what does not depend on it. */
  async attempt<Result>(subject: string, action: () => Promise<Result>): Promise<Result | undefined> {
    try {
      return await action();
    } catch (error) {
      if (error instanceof HeldError) throw error;
      this.add("error", subject, describeFailure(error, this.name));
      return undefined;
    }
  }
}

async function firstRecords(source: Source, position: unknown, { id }: Stream): Promise<Chunk | undefined> {
  for await (const chunk of source.read(position, { isBounded: true, streams: new Set([id]) }))
    if (chunk.count > 0) return chunk;
  return undefined;
}

/** Servers before 24.11 cannot be asked. */
async function missingGrants(server: ClickHouse, grants: string[]): Promise<string[] | undefined> {
  const missing: string[] = [];
  for (const grant of grants) {
    const answer = await server
      .read(`CHECK GRANT ${grant}`)
      .then(text, (error) => (serverErrorType(error) === "SYNTAX_ERROR" ? undefined : Promise.reject(error)));
    if (answer === undefined) return undefined;
    if (answer.trim() !== "1") missing.push(grant);
  }
  return missing;
}

async function checkGrants(report: Report, { site, plan, found }: StreamSchema): Promise<void> {
  const { server } = site;
  const everyTable = `${identifier(plan.table.database)}.*`;
  const isGiven = found && !found.isOwn;
  const altersTables = !isGiven || plan.window || plan.policyFor(found).newField !== "ignore";
  const grants = [
    ...(site.createDatabase().length > 0 ? [`CREATE DATABASE ON ${everyTable}`] : []),
    ...(isGiven ? [`INSERT ON ${qualified(plan.table)}`] : []),
    // Weir's own tables, its window, and the scratch table in which it examines a batch.
    ...["CREATE TABLE", "DROP TABLE", "INSERT", "SELECT", ...(altersTables ? ["ALTER TABLE"] : [])].map(
      (right) => `${right} ON ${everyTable}`,
    ),
    ...(!isGiven && plan.key.length > 0
      ? ["CREATE VIEW", "DROP VIEW"].map((right) => `${right} ON ${everyTable}`)
      : []),
  ];
  const missing = await missingGrants(server, grants);
  if (!missing)
    report.add("warning", "grants", `This server cannot say which grants the user has. It needs: ${grants.join("; ")}`);
  for (const grant of missing ?? [])
    report.add("error", "grants", `A grant is missing: GRANT ${grant} TO ${identifier(server.connection.username)}`);
}

async function checkTable(
  report: Report,
  context: SchemaContext,
  pipeline: Pipeline,
  stream: Stream,
  row: PipelineRow | undefined,
  chunk: Chunk | undefined,
) {
  const plan = await StreamPlan.resolve(context.server, pipeline, stream);
  const schema = await StreamSchema.read(context, plan);
  const { site, found } = schema;
  const subject = label(plan.table);
  await checkGrants(report, schema);
  const sample = chunk && new Sample(chunk, 0);
  const changes = sample
    ? proposeForFields(plan, found, mappingOf(plan, found, schema.mapping), sample)
    : await schema.catalogChanges();
  const { steps, warnings } = await planDdl(site, plan, found, changes);
  const windowTable = stateTable(
    plan.table.database,
    context.pipelineId,
    row?.progress.generation ?? "",
    stream.id,
    "window",
  );
  const windowSteps = plan.window ? (await planWindowTable(site, windowTable)).steps : [];
  report.ddl.push(...[...steps, ...windowSteps].map(formatStep));
  for (const warning of warnings) report.add("warning", subject, warning);
  for (const change of changes)
    if (change.kind === "ignore")
      report.add("warning", subject, `It has no column for a field, so Weir will ${describeChange(change)}.`);
  const keys = plan.window?.key.concat(plan.window.time_field ?? []) ?? [];
  for (const [index, values] of (sample?.values(keys) ?? []).entries()) {
    if (values.size === 0)
      report.add(
        "warning",
        `source ${stream.source}`,
        `dedup names "${keys[index]}", which none of the next records has.`,
      );
  }
  const doubt = found && !found.isOwn ? (await Witness.open(context.server, found)).doubt : undefined;
  if (doubt)
    report.add("warning", subject, `After a crash, a batch may be stored twice, because ${doubt}. Nothing is lost.`);
  const state = found
    ? `is ${found.isOwn ? "Weir's own" : `a ${found.engine} that Weir did not make`}`
    : "will be made";
  report.add("ok", subject, `it ${state}, and is loaded in ${stream.mode} mode`);
}

function checkSchedule(report: Report, { schedule }: Pipeline): void {
  if (schedule.kind !== "cron") return;
  const times = [Date.now()];
  while (times.length <= PREVIEWED_RUNS) times.push(nextDueTime(schedule, 0, times[times.length - 1]) ?? 0);
  const format = new Intl.DateTimeFormat("en-GB", {
    timeZone: schedule.timezone,
    dateStyle: "full",
    timeStyle: "long",
  });
  report.add(
    "ok",
    "schedule",
    `the next runs are on ${times
      .slice(1)
      .map((ms) => format.format(ms))
      .join("; ")}`,
  );
}

/** Returns its streams. One whose types have to be inferred comes with its next records. */
async function checkSource(
  report: Report,
  source: Source,
  name: string,
  position: unknown,
): Promise<{ stream: Stream; chunk?: Chunk }[]> {
  const subject = `source ${name}`;
  const streams = (await report.attempt(subject, () => source.discover())) ?? [];
  if (streams.length === 0) return [];
  const chunk = await report.attempt(subject, async () => {
    for (const { level, message } of await source.check(position)) report.add(level, subject, message);
    return streams[0].declared ? undefined : firstRecords(source, position, streams[0]);
  });
  return streams.map((stream) => ({ stream, chunk }));
}

/** Tries every connection, and says what a run would change. It loads nothing. */
export async function check({ host, signal }: Call, file: PipelineFile) {
  const pipeline = resolvePipeline(file);
  const report = new Report(pipeline.name);
  const { log } = host;
  const db = await report.attempt("store", () => host.store());
  // A source may rotate its token in any command, and the new one needs a place.
  const row =
    db && (await (pipeline.sources.some(({ airbyte }) => airbyte) ? ensurePipeline : findPipeline)(db, pipeline.name));
  const { clickhouse } = pipeline.destination;
  const impatient =
    clickhouse === "embedded"
      ? clickhouse
      : {
          ...clickhouse,
          timeouts: { ...clickhouse.timeouts, outage: Math.min(clickhouse.timeouts.outage, PATIENCE_MS) },
        };
  const server = await report.attempt("ClickHouse", () =>
    host.connect(impatient, { graceMs: 0, warn: log.warn, signal }),
  );
  if (server) report.add("ok", "ClickHouse", "it answers");
  checkSchedule(report, pipeline);
  try {
    const found: { stream: Stream; chunk?: Chunk }[] = [];
    for (const config of pipeline.sources) {
      const source = await openSource(pipeline, config, {
        log,
        graceMs: 0,
        vault: db && row && vaultOf(db, host.secrets, row.id, config.name),
      });
      found.push(
        ...(await checkSource(report, source, config.name, row && positionIn(row.progress, config.name)).finally(() =>
          source.close?.(),
        )),
      );
    }
    const streams = withSharedHints(found.map(({ stream }) => stream));
    await report.attempt("streams", async () => checkStreams(streams, pipeline.sources));
    const isFresh = Object.keys(row?.progress.positions ?? {}).length === 0;
    const context = db &&
      server && { server, db, log, isFresh, pipelineId: row?.id ?? NEW_PIPELINE_ID, onSchemaChange() {} };
    for (const [index, stream] of streams.entries()) {
      if (context)
        await report.attempt(label(tableOf(pipeline, stream)), () =>
          checkTable(report, context, pipeline, stream, row, found[index].chunk),
        );
    }
  } finally {
    await server?.close();
  }
  const { findings, ddl } = report;
  return { ok: findings.every(({ level }) => level !== "error"), findings, ddl: [...new Set(ddl)] };
}
