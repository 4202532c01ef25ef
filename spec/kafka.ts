import { z } from "zod";
import { formatShape } from "./formats.ts";
import { saslSchema, tlsSchema } from "./kafka-security.ts";
import { lowerCased } from "./parse.ts";

const INSTANT_ADVICE =
  'must be a time with its zone, such as "2026-01-31T12:00:00Z", a date, or milliseconds since 1970';

/** As milliseconds since 1970. A date alone is its midnight in UTC. */
export const instantMs = z.union(
  [
    z.int().min(1e11, INSTANT_ADVICE),
    z
      .string()
      .regex(/^\d{12,14}$/)
      .transform(Number),
    z
      .string()
      .transform((text) => text.trim().replace(" ", "T"))
      .pipe(z.union([z.iso.datetime({ offset: true }), z.iso.date()]))
      .transform(Date.parse),
  ],
  INSTANT_ADVICE,
);

const start = z.union(
  [
    z.preprocess(lowerCased, z.enum(["earliest", "latest"])),
    z.strictObject({
      timestamp: instantMs.describe("Begins at a time with its zone, a date, or milliseconds since 1970."),
    }),
    z.strictObject({ group: z.string().min(1).describe("Begins where this consumer group has come.") }),
  ],
  'must be earliest, latest, { timestamp: "2026-01-31T12:00:00Z" } or { group: name }',
);

export const kafkaSchema = z.strictObject({
  brokers: z
    .preprocess(
      (value) => [value].flat().flatMap((item) => (typeof item === "string" ? item.split(",") : item)),
      z
        .array(
          z
            .string()
            .trim()
            .regex(/^[^\s/:]+:\d{1,5}$/, 'must be "host:port"'),
        )
        .min(1),
    )
    .describe("Each as `host:port`."),
  topic: z
    .string()
    .regex(/^[\w.-]{1,249}$/, "must be one topic's name: letters, digits, dots, dashes and underscores")
    .describe("One topic's name."),
  ...formatShape,
  log_restarts: z
    .array(instantMs)
    .max(90)
    .optional()
    .describe("For Debezium, the times from which the database's log was numbered anew. Weir stops and names each."),
  start: start.default("earliest").describe("Where a pipeline with no saved position begins."),
  group: z
    .string()
    .min(1)
    .optional()
    .describe(
      "The group that shows Weir's offsets to lag tools; Weir never reads them back. By default `weir-<pipeline>`.",
    ),
  sasl: saslSchema.optional().describe("How to sign in."),
  tls: tlsSchema.default(false).describe("`true` trusts the public CAs."),
});

export type KafkaConfig = z.output<typeof kafkaSchema>;
