import { z } from "zod";
import { certificatesSchema } from "./kafka-security.ts";
import { choice } from "./sources.ts";

const registrySchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: "must be an http or https URL" })
    .refine((url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url), "must have no credentials or query: use username and password")
    .describe("The registry's address, with no credentials."),
  username: z.string().min(1).optional().describe("For HTTP Basic."),
  password: z.string().optional().describe("That user's password."),
  tls: certificatesSchema.optional().describe("For an `https` URL."),
});

/** How a topic's messages are written. */
export const formatShape = {
  format: choice("json", "avro", "protobuf", "json_schema")
    .optional()
    .describe("By default `json`, or with a registry each schema's own type."),
  registry: registrySchema.optional().describe("A schema registry with Confluent's API."),
  schema_file: z
    .string()
    .min(1)
    .optional()
    .describe(
      "One schema for all messages, in place of a registry. Its Protobuf imports must lie in or under its folder.",
    ),
  message: z
    .string()
    .min(1)
    .optional()
    .describe("Which message of a Protobuf file to read. Not needed if there is one, or if messages are framed."),
  framing: choice("confluent", "none")
    .optional()
    .describe("For a schema file. By default each message tells; one in Avro that reads both ways is a dead letter."),
  unwrap: choice("debezium").optional().describe("Takes each row out of its change event."),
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
