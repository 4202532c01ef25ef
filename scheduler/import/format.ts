import type { KafkaSource } from "../../spec/glassflow.ts";
import type { Warn } from "./warn.ts";

/** With a registry, each schema says what its format is. */
export function formatOf({ source_id, schema_registry, format = "json", schema }: KafkaSource, warn: Warn) {
  const { url, api_key: username, api_secret: password } = schema_registry ?? {};
  if (url) return { registry: { url, ...(username && { username, password }) } };
  const name = format.toLowerCase();
  if (name === "json" || name === "") return {};
  const { message_type: message } = Object(schema);
  const schema_file = `${source_id.replace(/\W/g, "_")}.${name === "avro" ? "avsc" : "proto"}`;
  warn(`Save the schema of ${source_id} as ${schema_file}, beside the pipeline's file.`);
  return { format: name, schema_file, ...(name === "protobuf" && message && { message }) };
}
