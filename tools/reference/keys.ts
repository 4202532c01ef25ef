// What a zod schema says of one key.
import { z } from "zod";
import { durationMs } from "../../spec/duration.ts";

type Schema = z.core.$ZodType;

/** The schema and all that it wraps, down to what a file has to hold. */
function layersOf(schema: Schema): Schema[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault)
    return [schema, ...layersOf(schema.unwrap())];
  if (schema instanceof z.ZodPipe)
    return [schema, ...layersOf(schema.in instanceof z.ZodTransform ? schema.out : schema.in)];
  return [schema];
}

const coreOf = (schema: Schema) => layersOf(schema).at(-1) as Schema;
const takes = (schema: Schema, value: unknown) => z.safeParse(schema, value).success;

export const code = (value: unknown) => `\`${value}\``;

export const descriptionOf = (schema: Schema) =>
  layersOf(schema)
    .map((layer) => z.globalRegistry.get(layer)?.description)
    .find(Boolean);

export function defaultOf(schema: Schema): string {
  if (!takes(schema, undefined)) return "required";
  const filler = layersOf(schema).find((layer) => layer instanceof z.ZodDefault || layer instanceof z.ZodPrefault);
  const value = filler?.def.defaultValue;
  return value === undefined || typeof value === "object" ? "" : code(value);
}

/** The mappings with keys of their own that a key can hold, and whether they lie in a list. */
export function mappingsOf(schema: Schema, isListed = false): { mapping: z.ZodObject; isListed: boolean }[] {
  const core = coreOf(schema);
  if (core instanceof z.ZodObject) return [{ mapping: core, isListed }];
  if (core instanceof z.ZodArray) return mappingsOf(core.element, true);
  return core instanceof z.ZodUnion ? core.options.flatMap((option) => mappingsOf(option, isListed)) : [];
}

function rangeOf({ minValue, maxValue }: z.ZodNumber): string {
  const hasEnd = maxValue !== null && maxValue < Number.MAX_SAFE_INTEGER;
  return hasEnd ? `${minValue} to ${maxValue.toLocaleString("en")}` : "number";
}

function formsOf(schema: Schema, mapping: string): string[] {
  const core = coreOf(schema);
  if (core === coreOf(durationMs)) return ["duration"];
  if (core instanceof z.ZodUnion) return core.options.flatMap((option) => formsOf(option, mapping));
  if (core instanceof z.ZodEnum) return core.options.map(code);
  if (core instanceof z.ZodLiteral) return [...core.values].map(code);
  if (core instanceof z.ZodObject) return [mapping];
  if (core instanceof z.ZodRecord) return [core.valueType instanceof z.ZodUnknown ? "mapping" : "mapping of text"];
  if (core instanceof z.ZodBoolean || (takes(schema, "true") && z.parse(schema, "true") === true)) return ["boolean"];
  if (core instanceof z.ZodNumber) return [rangeOf(core)];
  if (core instanceof z.ZodArray) {
    // Some lists take a bare name for an entry, and one entry for the list.
    const single = takes(schema, "name:1") ? ["text"] : [];
    return [...single, `list of ${typeOf(core.element, mapping, single)}`];
  }
  if (core._zod.def.type === "string") return ["text"];
  throw new Error(`The reference has no name for the type ${core._zod.def.type}.`);
}

/** `mapping` is what to call one that has keys of its own. */
export const typeOf = (schema: Schema, mapping: string, others: string[] = []) =>
  new Intl.ListFormat("en-GB", { type: "disjunction" }).format(new Set([...others, ...formsOf(schema, mapping)]));
