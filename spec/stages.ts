import { z } from "zod";
import { durationMs } from "./duration.ts";
import { choice, count } from "./sources.ts";
import { names } from "./table-options.ts";

const field = z.string().min(1);

export const isWithin = (name: string, parent: string) => name === parent || name.startsWith(`${parent}.`);

/** YAML reads `1` and `true` as a number and a boolean, which are expressions too. */
export const expressionSchema = z.preprocess(
  (value) =>
    typeof value === "boolean" || (typeof value === "number" && Math.abs(value) < 2 ** 53) ? String(value) : value,
  z.string("must be an expression; put it in quotes").trim().min(1),
);

export const transformSchema = z
  .strictObject({
    set: z
      .record(field, expressionSchema)
      .default({})
      .describe(
        "Gives fields the values of expressions. Each reads the record as it came. Text needs its own quotes: `source: \"'web'\"`.",
      ),
    rename: z
      .record(field, field)
      .default({})
      .describe("From and to. A field that had the new name is replaced, in records that have both."),
    drop: z
      .union([z.array(field).max(0), names])
      .default([])
      .describe("Leaves fields out."),
    select: names
      .optional()
      .describe("Instead of `drop`: lets no other field through, except meta that `columns` names."),
  })
  .superRefine(({ rename, drop, select = [] }, context) => {
    const isMade = (name: string) => Object.values(rename).some((to) => isWithin(name, to));
    for (const name of [...drop, ...select].filter((name) => !isMade(name))) {
      const from = Object.keys(rename).find((field) => isWithin(name, field));
      if (from !== undefined)
        context.addIssue(
          `names ${name}, which is renamed before that; write ${rename[from]}${name.slice(from.length)}`,
        );
    }
  })
  .refine(({ drop, select }) => drop.length === 0 || !select, "takes drop or select, not both")
  .refine(({ rename }) => new Set(Object.values(rename)).size === Object.keys(rename).length, {
    path: ["rename"],
    message: "gives two fields the same name",
  });

const sideShape = {
  source: z.string().describe("The name of a Kafka source."),
  key: names.describe('As many fields on each side. They compare by value, so `1` meets `"1"`.'),
};

export const joinSchema = z
  .strictObject({
    type: choice("inner", "left")
      .default("inner")
      .describe(
        "When its wait is over, `inner` counts a left record as `expired`. `left` writes it without the right's fields, and counts it as `unmatched` too.",
      ),
    left: z
      .strictObject({ ...sideShape, window: durationMs.describe("How long a left record waits for its match.") })
      .describe("The facts. Each gives at most one row."),
    right: z
      .strictObject({
        ...sideShape,
        window: durationMs.describe(
          "How long a right record can be matched. For a topic that is a table, give years: `3650d`.",
        ),
        prefix: field.optional().describe("Goes before the name of every right field."),
      })
      .describe("The side that keeps its latest record for each key."),
    memory_mb: count(1, 2000)
      .default(256)
      .describe(
        "For the records that it holds and their indexes; batches on their way take more. Past that it asks ClickHouse, which is exact and slower.",
      ),
  })
  .refine(({ left, right }) => left.key.length === right.key.length, {
    path: ["right", "key"],
    message: "must have as many fields as the left key",
  });

export type TransformConfig = z.output<typeof transformSchema>;
export type JoinSettings = z.output<typeof joinSchema>;
