import { z } from "zod";

/** A fault that the user mends by changing a setting, a grant or a table. */
export class ConfigError extends Error {}

/** Of a union's forms, the only one that is wrong inside is the one that was meant. */
function innermost(issue: z.core.$ZodIssue): z.core.$ZodIssue[] {
  if (issue.code !== "invalid_union") return [issue];
  const meant = issue.errors.filter((issues) =>
    issues.every(({ path, code }) => path.length > 0 || code === "unrecognized_keys"),
  );
  if (meant.length !== 1) return [issue];
  return meant[0].flatMap(innermost).map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] }));
}

/** Validates `value`, naming the key of each fault. Values stay out of the message: they may be secrets. */
export function parse<Schema extends z.ZodType>(schema: Schema, value: unknown, subject: string): z.output<Schema> {
  const result = schema.safeParse(value, { error: (issue) => (issue.input === undefined ? "is required" : undefined) });
  if (result.success) return result.data;
  const faults = result.error.issues
    .flatMap(innermost)
    .map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message));
  throw new ConfigError(`The ${subject} is not valid. ${faults.join("; ")}`);
}
