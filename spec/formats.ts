import { z } from "zod";
import { certificatesSchema } from "./kafka-security.ts";
import { choice } from "./sources.ts";

const registrySchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: "must be an http or https URL" })
    .refine(
      (url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url),
      "must have no credentials or query: use username and password",
    ),
  username: z.string().min(1).optional(),
  password: z.string().optional(),
  tls: certificatesSchema.optional(),
});

/** How a topic's messages are written. */
export const formatShape = {
  format: choice("json", "avro", "protobuf", "json_schema").optional(),
  registry: registrySchema.optional(),
  schema_file: z.string().min(1).optional(),
  message: z.string().min(1).optional(),
  framing: choice("confluent", "none").optional(),
  unwrap: choice("debezium").optional(),
};

export type FormatConfig = z.output<z.ZodObject<typeof formatShape>>;
export type RegistryConfig = z.output<typeof registrySchema>;
export type SchemaFormat = Exclude<FormatConfig["format"], "json" | undefined>;

export function checkFormat(config: FormatConfig, context: z.RefinementCtx): void {
  const { format, registry, schema_file, message, framing } = config;
  const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", path, message });
  const hasSchema = format !== undefined && format !== "json";
  if (registry && schema_file) refuse("does not go with a registry", "schema_file");
  if (hasSchema && !registry && !schema_file) refuse("needs a registry or a schema_file", "format");
  if (!hasSchema && (schema_file || (registry && format)))
    refuse(`must be avro, protobuf or json_schema with a ${registry ? "registry" : "schema_file"}`, "format");
  if (message && !(schema_file && format === "protobuf")) refuse("is only for a Protobuf schema_file", "message");
  if (framing && !schema_file) refuse("is only for a schema_file", "framing");
  if (registry?.password && !registry.username) refuse("is required with a password", "registry", "username");
  if (registry?.tls && /^http:/i.test(registry.url)) refuse("needs an https URL", "registry", "tls");
}
