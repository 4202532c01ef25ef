import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { type ConfiguredStream, configuredCatalogSchema } from "../../spec/airbyte.ts";
import { type DestinationConfig, parseDestinationConfig } from "../../spec/destination-config.ts";
import { ConfigError, parse } from "../../spec/parse.ts";
import { messageOf } from "../engine/clickhouse/errors.ts";
import { JsonInput, JsonSyntaxError, Kind, scanDocument } from "../engine/records/json-input.ts";
import { Members } from "../engine/records/members.ts";
import { ObjectScanner } from "../engine/records/object-scanner.ts";

export type CatalogStream = ConfiguredStream & {
  /** The schema's top-level fields as written. `JSON.parse` would move those named like numbers to the front. */
  fieldOrder: string[];
};

/** Our scanner finds the fault, because `JSON.parse` quotes the text around it, and that may be a password. */
async function readJson(path: string, subject: string): Promise<JsonInput> {
  const bytes = await readFile(path).catch((error) => {
    throw new ConfigError(`The ${subject} file cannot be read: ${messageOf(error)}`);
  });
  if (!isUtf8(bytes)) throw new ConfigError(`The ${subject} file ${path} is not UTF-8 text. Save it as UTF-8.`);
  const input = new JsonInput(Buffer.from(new TextDecoder().decode(bytes)));
  try {
    scanDocument(input);
  } catch (error) {
    if (!(error instanceof JsonSyntaxError)) throw error;
    const lines = input.bytes.toString("utf8", 0, error.position).split("\n");
    const place = `line ${lines.length}, column ${lines[lines.length - 1].length + 1}`;
    throw new ConfigError(`The ${subject} file ${path} is not valid JSON at ${place}: ${error.message}.`);
  }
  return input;
}

export async function readConfig(path: string, warn: (message: string) => void): Promise<DestinationConfig> {
  const input = await readJson(path, "config");
  const { config, warnings } = parseDestinationConfig(JSON.parse(input.bytes.toString()));
  for (const warning of warnings) warn(warning);
  return config;
}

function fieldOrders(input: JsonInput): string[][] {
  const root = new ObjectScanner();
  const streams = root.field(["streams"]);
  root.scan(input, input.skipSpace(0), 0);
  const entry = new ObjectScanner();
  const properties = entry.field(["stream", "json_schema", "properties"]);
  const orders: string[][] = [];
  for (const entries = new Members().open(input, streams); entries.next(input); ) {
    entry.clear();
    entry.scan(input, entries.value.start, 0);
    const names: string[] = [];
    if (properties.kind === Kind.Object) {
      for (const fields = new Members().open(input, properties); fields.next(input); )
        names.push(input.text(fields.key));
    }
    orders.push(names);
  }
  return orders;
}

export async function readCatalog(path: string): Promise<CatalogStream[]> {
  const input = await readJson(path, "catalog");
  const { streams } = parse(configuredCatalogSchema, JSON.parse(input.bytes.toString()), "catalog");
  const orders = fieldOrders(input);
  return streams.map((stream, index) => ({ ...stream, fieldOrder: orders[index] }));
}
