import { z } from "zod";
import { formatShape, pem } from "./formats.ts";

export const lowerCased = (value: unknown) => (typeof value === "string" ? value.trim().toLowerCase() : value);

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
    z.strictObject({ timestamp: instantMs }),
    z.strictObject({ group: z.string().min(1) }),
  ],
  'must be earliest, latest, { timestamp: "2026-01-31T12:00:00Z" } or { group: name }',
);

export const kafkaSchema = z.strictObject({
  brokers: z.preprocess(
    (value) => [value].flat().flatMap((item) => (typeof item === "string" ? item.split(",") : item)),
    z
      .array(
        z
          .string()
          .trim()
          .regex(/^[^\s/:]+:\d{1,5}$/, 'must be "host:port"'),
      )
      .min(1),
  ),
  topic: z.string().regex(/^[\w.-]{1,249}$/, "must be one topic's name: letters, digits, dots, dashes and underscores"),
  ...formatShape,
  start: start.default("earliest"),
  /** Where positions are mirrored for lag tools. */
  group: z.string().min(1).optional(),
  sasl: z
    .strictObject({
      mechanism: z.preprocess(lowerCased, z.enum(["plain", "scram-sha-256", "scram-sha-512"])),
      username: z.string(),
      password: z.string(),
    })
    .optional(),
  tls: z
    .union(
      [
        z.boolean(),
        z.stringbool(),
        z.strictObject({
          ca: pem("certificate").optional(),
          cert: pem("certificate").optional(),
          key: pem("private key").optional(),
          verify: z.boolean().default(true),
        }),
      ],
      "must be true, false, or { ca, cert, key, verify }",
    )
    .default(false),
});

export type KafkaConfig = z.output<typeof kafkaSchema>;
export type KafkaStart = KafkaConfig["start"];
