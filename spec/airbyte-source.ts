import { z } from "zod";
import { streamDescriptorSchema } from "./airbyte.ts";

const path = z.array(z.string());

const discoveredStreamSchema = z.looseObject({
  name: z.string(),
  namespace: z.string().nullish(),
  json_schema: z.record(z.string(), z.unknown()).default({}),
  supported_sync_modes: z.array(z.string()).nullish(),
  source_defined_cursor: z.boolean().nullish(),
  default_cursor_field: path.nullish(),
  source_defined_primary_key: z.array(path).nullish(),
});

/** What an Airbyte source prints, besides records. A state's content is opaque, and is kept as text. */
export const sourceMessageSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("LOG"), log: z.object({ level: z.string().nullish(), message: z.string().nullish() }) }),
  z.object({
    type: z.literal("CONNECTION_STATUS"),
    connectionStatus: z.object({ status: z.string(), message: z.string().nullish() }),
  }),
  z.object({ type: z.literal("CATALOG"), catalog: z.object({ streams: z.array(discoveredStreamSchema) }) }),
  z.object({ type: z.literal("STATE"), state: z.object({}) }),
  z.object({
    type: z.literal("CONTROL"),
    control: z.object({ connectorConfig: z.object({ config: z.record(z.string(), z.unknown()) }).nullish() }),
  }),
  z.object({
    type: z.literal("TRACE"),
    trace: z.object({
      error: z.object({ message: z.string().nullish(), internal_message: z.string().nullish() }).nullish(),
      stream_status: z.object({ stream_descriptor: streamDescriptorSchema, status: z.string() }).nullish(),
    }),
  }),
]);

export type DiscoveredStream = z.output<typeof discoveredStreamSchema>;
export type SourceMessage = z.output<typeof sourceMessageSchema>;
