import type { StreamDescriptor } from "../../spec/airbyte.ts";
import type { DestinationConfig, StreamOptions } from "../../spec/destination-config.ts";
import { ConfigError } from "../../spec/parse.ts";
import type { ClickHouse } from "../engine/clickhouse/client.ts";
import { checkFragment, label, type TableName } from "../engine/clickhouse/sql.ts";
import { currentViewName } from "../engine/tables/current-view.ts";
import { resolveType } from "../engine/tables/resolve-type.ts";
import type { CatalogStream } from "./files.ts";
import { tableNames } from "./names.ts";

/** A stream of the catalog, with the settings that the config has for it. */
export interface Stream {
  name: string;
  /** Empty if it has none. */
  namespace: string;
  label: string;
  catalog: CatalogStream;
  options: StreamOptions;
  table: TableName;
  /** False if another stream's table has the name that the view of live rows would. */
  isViewNameFree: boolean;
  generation: number;
  /** What happens to the rows from before: they stay, or go with a refresh, or go with an overwrite that has no ids. */
  mode: "keep" | "refresh" | "overwrite";
}

export const streamLabel = ({ name, namespace }: StreamDescriptor) => (namespace ? `${namespace}.${name}` : name);
export const streamId = ({ name, namespace }: StreamDescriptor) => JSON.stringify([namespace ?? "", name]);

function modeOf(entry: CatalogStream): Stream["mode"] {
  const { generation_id: generation, minimum_generation_id: minimum } = entry;
  if (typeof minimum !== "number" || typeof generation !== "number") {
    return entry.destination_sync_mode === "overwrite" ? "overwrite" : "keep";
  }
  if (minimum === 0) return "keep";
  if (minimum === generation) return "refresh";
  throw new Error(
    `Stream ${streamLabel(entry.stream)} asks for a hybrid refresh: minimum_generation_id must be 0 or equal generation_id.`,
  );
}

/** Checks what can be checked without a catalog, and spells the column types as the server does. */
export async function resolveOptions(server: ClickHouse, options: StreamOptions): Promise<StreamOptions> {
  for (const setting of ["partition_by", "ttl"] as const)
    checkFragment(options[setting] ?? "", `Stream ${streamLabel(options)}: ${setting}`);
  const columns = [];
  for (const { name, type } of options.columns ?? []) {
    columns.push({
      name,
      type: await resolveType(server, type, `The type of column "${name}" of stream ${streamLabel(options)}`),
    });
  }
  return { ...options, columns };
}

export async function resolveStreams(
  server: ClickHouse,
  config: DestinationConfig,
  catalog: CatalogStream[],
): Promise<Stream[]> {
  const ids = catalog.map(({ stream }) => streamId(stream));
  const repeated = catalog.find((_, index) => ids.indexOf(ids[index]) < index);
  if (repeated) throw new ConfigError(`The catalog has the stream ${streamLabel(repeated.stream)} twice.`);

  const tables = tableNames(
    catalog.map(({ stream, destination_object_name }) => ({
      name: destination_object_name || stream.name,
      database: stream.namespace || config.database,
    })),
  );
  const tableLabels = new Set(tables.map(label));
  const unused = new Set(config.streams);
  const streams: Stream[] = [];
  for (const [index, entry] of catalog.entries()) {
    const { name } = entry.stream;
    const named = config.streams.filter((options) => options.name === name);
    const namespace = entry.stream.namespace || config.database;
    const options = named.find((one) => one.namespace === namespace) ?? named.find((one) => !one.namespace) ?? { name };
    unused.delete(options);
    // Before that, FINAL shows duplicates where the sort key is nullable.
    if (options.order_by && entry.destination_sync_mode === "append_dedup")
      server.require("23.11", "order_by in dedupe mode");
    streams.push({
      name,
      namespace: entry.stream.namespace ?? "",
      label: streamLabel(entry.stream),
      catalog: entry,
      options: await resolveOptions(server, options),
      table: tables[index],
      isViewNameFree: !tableLabels.has(label(currentViewName(tables[index]))),
      generation: entry.generation_id ?? 0,
      mode: modeOf(entry),
    });
  }
  // One destination may serve several connections, so this is no error, unless it looks like a slip.
  for (const options of unused) {
    const meant = streams.find(
      ({ name }) => name !== options.name && name.toLowerCase() === options.name.trim().toLowerCase(),
    );
    if (meant && !config.streams.some(({ name }) => name === meant.name)) {
      throw new ConfigError(
        `The config has settings for the stream "${options.name}", which the catalog spells "${meant.name}".`,
      );
    }
    server.warn(`The config has settings for the stream ${streamLabel(options)}, which is not in this catalog.`);
  }
  return streams;
}
