import parseDuration from "parse-duration";
import { z } from "zod";

// The library reads "abc 5" as 5 and a bare number as milliseconds, so the shape is checked first.
const SHAPE = /^\s*(\d+(\.\d+)?\s*(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)\s*)+$/;
const ADVICE = 'must be a length of time with its unit, such as "30s", "15m", "1h" or "7d"';
/** Added to the present, it still gives a date. */
const MS_MAX = 100_000 * 366 * 86_400_000;

/** Text such as "1h30m", as milliseconds. A capital M is refused: it could mean months. */
export const durationMs = z
  .string(ADVICE)
  .refine((text) => SHAPE.test(text.toLowerCase()) && !/\d\s*M(?![a-z])/.test(text.replace(/MS|MIN/g, "")), ADVICE)
  .transform((text) => Math.round(parseDuration(text) ?? 0))
  .refine((ms) => ms > 0, "must be longer than zero")
  .refine((ms) => ms <= MS_MAX, "must be at most 100,000 years");
