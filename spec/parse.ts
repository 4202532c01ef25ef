import { z } from "zod";

export interface Fault {
  field: string;
  message: string;
}

/** A fault that the user mends by changing a setting, a grant or a table. */
export class ConfigError extends Error {
  constructor(
    message: string,
    options?: ErrorOptions,
    readonly faults: Fault[] = [],
  ) {
    super(message, options);
  }

  static at(path: PropertyKey[], message: string): ConfigError {
    const field = z.core.toDotPath(path);
    return new this(`${field}: ${message}`, undefined, [{ field, message }]);
  }
}

export const lowerCased = (value: unknown) => (typeof value === "string" ? value.trim().toLowerCase() : value);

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
  const issues = result.error.issues.flatMap(innermost);
  const told = issues.map(({ path, message }) => (path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message));
  const faults = issues.flatMap((issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => ({ field: z.core.toDotPath([...issue.path, key]), message: "is not a known key" }))
      : { field: z.core.toDotPath(issue.path), message: issue.message },
  );
  throw new ConfigError(`The ${subject} is not valid. ${told.join("; ")}`, undefined, faults);
}
