import { ConfigError } from "../../../spec/parse.ts";
import type { Mode } from "../../../spec/sources.ts";
import type { TableProgress } from "./pass.ts";
import type { TableJob } from "./table-jobs.ts";

/** A stream's saved progress, with the mode and the ClickHouse table for which it holds. */
export interface TableMark {
  mode: Mode;
  into: string;
  progress: TableProgress;
}

export const markOf = ({ stream, into }: TableJob, progress: TableProgress): TableMark => ({
  mode: stream.mode,
  into,
  progress,
});

/** What still holds of `mark`, now that the pipeline's file may have changed. */
export function progressOf({ stream, into }: TableJob, mark: TableMark | undefined): TableProgress {
  if (!mark) return {};
  if (stream.mode !== "append") return mark.mode === stream.mode && mark.into === into ? mark.progress : {};
  if (mark.mode === "append") return mark.progress;
  if (mark.into !== into) return {};
  throw new ConfigError(
    `${into} was last filled in ${mark.mode} mode, so appending ${stream.id} would double its rows. Give the stream another \`table\`, or load all of the pipeline's tables anew: scheduler reset NAME --truncate`,
  );
}

/** An append stream does not start again in a new table, which may be the old one renamed. */
export function moveWarning({ stream, into }: TableJob, mark: TableMark | undefined): string | undefined {
  if (stream.mode !== "append" || mark?.mode !== "append" || mark.into === into) return undefined;
  if (!mark.progress.done && !mark.progress.pass) return undefined;
  return `${stream.id} goes on in ${into}, without the rows that it loaded into ${mark.into}. Copy them, or load all of the pipeline's tables anew: scheduler reset NAME --truncate`;
}
