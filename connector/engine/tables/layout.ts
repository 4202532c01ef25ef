import { z } from "zod";
import { ConfigError } from "../../../spec/parse.ts";

// The columns that Weir adds. They are MATERIALIZED, which keeps them out of SELECT *.
export const ROW_IDENTITY = "_weir_row";
export const DELETED = "_weir_deleted";
export const VERSION = "_weir_version";
export const WINDOW_KEY = "_weir_window_key";
export const WINDOW_TIME = "_weir_window_time";
export const DEDUPE_COLUMNS = [ROW_IDENTITY, DELETED, VERSION];
export const HELPER_COLUMNS = [...DEDUPE_COLUMNS, WINDOW_KEY, WINDOW_TIME];

/** SQL for the identity of a tombstone that is kept as it came. It meets only the others of its key, and FINAL hides it. */
export const KEPT_TOMBSTONE = "'tombstone'";

const FORMAT_VERSION = 1;

const layoutSchema = z.object({
  /** The primary key's columns. Empty for an append table. */
  key: z.array(z.string()),
  /** The columns that order a key's versions: a cursor, or a log file and a position in it. */
  version: z.array(z.string()),
  /** Rows with a lower id were written under another cursor. */
  versionSince: z.string().optional(),
  deletes: z.object({ column: z.string(), hard: z.boolean() }).optional(),
  // These three are as configured. Where one is absent, a clause that the table has is the user's own.
  orderBy: z.array(z.string()).optional(),
  partitionBy: z.string().optional(),
  ttl: z.string().optional(),
  windowed: z.boolean(),
  cluster: z.string().optional(),
  /** Field and column, for each field whose column has another name. */
  renamed: z.array(z.tuple([z.string(), z.string()])),
  /** Rises with each overwrite, and so tells a staging table from the table that it has replaced. */
  serial: z.int(),
});

/** What a table was built for. It is stored with the table, as the comment of the row id's column. */
export type Layout = z.output<typeof layoutSchema>;

export const formatLayout = (layout: Layout) => JSON.stringify({ weir: FORMAT_VERSION, ...layoutSchema.parse(layout) });

export function parseLayout(comment: string): Layout | undefined {
  if (!comment.startsWith('{"weir":')) return undefined;
  const stored = JSON.parse(comment);
  if (stored.weir > FORMAT_VERSION) {
    throw new ConfigError(`A table has format ${stored.weir}, from a newer Weir than this one. Upgrade Weir.`);
  }
  return layoutSchema.parse(stored);
}
