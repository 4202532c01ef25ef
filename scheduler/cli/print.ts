import { isEndless } from "../../spec/pipeline.ts";
import type { AnswerOf } from "../commands/operations.ts";
import type { Counts } from "../counts.ts";

const RECORD_CHARS_MAX = 200;

export const whole = (count: number) => count.toLocaleString("en-US");

/** Records and their fields' names must not drive the terminal. */
export const printable = (text: string) =>
  text.replace(/(?!\n)\p{Cc}/gu, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);

function table(head: string[], rows: (string | number | null)[][], empty: string): string {
  if (rows.length === 0) return empty;
  const cells = [head, ...rows].map((row) =>
    row.map((cell) => (typeof cell === "number" ? whole(cell) : (cell ?? "-"))),
  );
  const widths = head.map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

const singular = (plural: string) => plural.replace(/(?<=ch)es$|(?<!s)s$/, "");

export function formatCounts({ read, written, ...rest }: Counts): string {
  const others = Object.entries(rest).filter(([, count]) => count > 0);
  return [
    `${whole(read)} read`,
    `${whole(written)} written`,
    ...others.map(([name, count]) => `${whole(count)} ${(count === 1 ? singular(name) : name).replace("_", " ")}`),
  ].join(", ");
}

export const formatReplay = (counts: Counts, name: string) =>
  counts.dead_letters === 0
    ? formatCounts(counts)
    : `${formatCounts(counts)}\nA replay uses the pipeline as it was last applied or run. For the reasons: scheduler dead-letters ${name} summary`;

export const formatList = (pipelines: AnswerOf<"list">) =>
  table(
    ["NAME", "STATE", "LAG", "RECORDS/S", "WRITTEN", "DEAD LETTERS", "LAST BATCH"],
    pipelines.map(({ name, state, lag, records_per_second, counts, last_batch_at }) => [
      name,
      state,
      lag,
      records_per_second,
      counts.written,
      counts.dead_letters,
      last_batch_at,
    ]),
    "No pipeline is saved. Add one with: scheduler apply FILE",
  );

export const formatStatus = (pipelines: AnswerOf<"status">) =>
  pipelines
    .map((pipeline) =>
      [
        `${pipeline.name}: ${pipeline.state}, version ${pipeline.version}${pipeline.served ? "" : ", run by hand"}`,
        ...(pipeline.workers.some(Boolean)
          ? [`  workers       ${pipeline.workers.map((worker) => worker ?? "none").join(", ")}`]
          : []),
        ...pipeline.deals.map(
          ({ source, by, because }) =>
            `  dealt         ${source} ${by === "all" ? "to all" : `by ${by}`}${because ? `, since ${because}` : ""}`,
        ),
        ...(pipeline.sources.some(({ kind }) => isEndless({ [kind]: {} }))
          ? [`  lag           ${pipeline.lag === null ? "unknown" : whole(pipeline.lag)}`]
          : []),
        `  rate          ${whole(pipeline.records_per_second)} records a second`,
        `  last batch    ${pipeline.last_batch_at ?? "none"}`,
        ...(pipeline.next_run_at ? [`  next run      ${pipeline.next_run_at}`] : []),
        `  in all        ${formatCounts(pipeline.counts)}`,
        `  dead letters  ${whole(pipeline.dead_letters_kept)} kept${pipeline.dead_letters_kept > 0 ? `; see: scheduler dead-letters ${pipeline.name} summary` : ""}`,
        ...(pipeline.paused_because ? [`  paused        ${pipeline.paused_because}`] : []),
        ...(pipeline.last_error ? [`  last error    ${pipeline.last_error.at} ${pipeline.last_error.message}`] : []),
      ].join("\n"),
    )
    .join("\n\n") || formatList([]);

const indent = (text: string) => text.replace(/^/gm, "    ");

export function formatRuns(runs: AnswerOf<"runs">, withLogs: boolean): string {
  const rows = runs.map(({ id, started_at, duration_ms, cause, status, counts, error }) => [
    ...[String(id), started_at, duration_ms === null ? null : (duration_ms / 1000).toFixed(1), cause, status],
    ...[formatCounts(counts), error?.replaceAll("\n", " ") ?? null],
  ]);
  const [head, ...lines] = table(
    ["ID", "STARTED", "SECONDS", "BY", "STATUS", "COUNTS", "WHY"],
    rows,
    "It has not run yet.",
  ).split("\n");
  return [head, ...lines.flatMap((line, index) => [line, ...(withLogs ? runs[index].log.map(indent) : [])])].join("\n");
}

export const formatSchema = (versions: AnswerOf<"schema">) =>
  versions
    .map(({ stream, version, status, changed_at, changes, ddl }) =>
      [
        `${stream}, version ${version}: ${status}, ${changed_at}`,
        ...changes.map((change) => `  ${change}`),
        ...ddl.map(indent),
      ].join("\n"),
    )
    .join("\n\n") || "It has no table yet.";

export const formatCheck = ({ findings, ddl }: AnswerOf<"check">) =>
  [
    ...findings.map(({ level, subject, message }) => `${level.padEnd(7)}  ${subject}: ${message}`),
    ...(ddl.length > 0 ? ["", "A run would begin with:", "", ...ddl] : []),
  ].join("\n");

export const formatPreview = (streams: AnswerOf<"preview">) =>
  streams
    .flatMap(({ table, columns, stages }) =>
      stages.map(({ stage, source, records }) =>
        [
          stage === "row"
            ? `Rows for ${table}${columns.length > 0 ? ` (${columns.map(({ name, type }) => `${name} ${type}`).join(", ")})` : ""}`
            : `${source}, ${stage === "source" ? "as read" : `after the ${stage}`}`,
          ...records.map(
            ({ position, record, dropped }) => `  ${position}  ${record?.replace(/\s*\n\s*/g, " ") ?? `(${dropped})`}`,
          ),
          ...(records.length === 0 ? ["  None."] : []),
        ].join("\n"),
      ),
    )
    .join("\n\n");

export const formatDeadLetters = (letters: AnswerOf<"listDeadLetters">) =>
  letters
    .map(({ id, position, reason, record, record_base64 }) => {
      const text = record?.replaceAll("\n", " ") ?? (record_base64 ? `base64:${record_base64}` : "(no value)");
      return `${id}  ${position}  ${reason}\n    ${text.slice(0, RECORD_CHARS_MAX)}${text.length > RECORD_CHARS_MAX ? "..." : ""}`;
    })
    .join("\n") || "No dead letters.";

export function formatSummary(groups: AnswerOf<"summariseLetters">, name: string): string {
  const reasons = table(
    ["COUNT", "STREAM", "FIRST ID", "LAST SEEN", "REASON"],
    groups.map(({ count, stream, first_id, last_at, reason }) => [count, stream, String(first_id), last_at, reason]),
    "No dead letters.",
  );
  if (groups.length === 0) return reasons;
  const advice = new Set(groups.flatMap(({ advice }) => advice ?? []));
  const next = `Once the cause is mended and the file applied: scheduler dead-letters ${name} replay`;
  return [reasons, "", ...advice, next].join("\n");
}
