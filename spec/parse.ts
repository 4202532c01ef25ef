import { z } from "zod";

/** A fault that the user mends by changing a setting, a grant or a table. */
export class ConfigError extends Error {}

/** Validates `value`, naming the key of each fault. Values stay out of the message: they may be secrets. */
export function parse<Schema extends z.ZodType>(schema: Schema, value: unknown, subject: string): z.output<Schema> {
  const result = schema.safeParse(value, { error: (issue) => (issue.input === undefined ? "is required" : undefined) });
  if (result.success) return result.data;
  const faults = result.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message,
  );
  throw new ConfigError(`The ${subject} is not valid. ${faults.join("; ")}`);
}
