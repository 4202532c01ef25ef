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
    set: z.record(field, expressionSchema).default({}),
    rename: z.record(field, field).default({}),
    drop: z.union([z.array(field).max(0), names]).default([]),
    select: names.optional(),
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

const sideShape = { source: z.string(), key: names, window: durationMs };

export const joinSchema = z
  .strictObject({
    type: choice("inner", "left").default("inner"),
    left: z.strictObject(sideShape),
    right: z.strictObject({ ...sideShape, prefix: field.optional() }),
    memory_mb: count(1, 2000).default(256),
  })
  .refine(({ left, right }) => left.key.length === right.key.length, {
    path: ["right", "key"],
    message: "must have as many fields as the left key",
  });

export type TransformConfig = z.output<typeof transformSchema>;
export type JoinSettings = z.output<typeof joinSchema>;
