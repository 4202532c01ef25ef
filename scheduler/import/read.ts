import { z } from "zod";
import { type V3File, v2Schema, v3Schema } from "../../spec/glassflow.ts";
import { ConfigError, parse } from "../../spec/parse.ts";
import type { Path } from "../../spec/references.ts";
import { upgrade } from "./upgrade.ts";
import type { Warn } from "./warn.ts";

const WITHOUT_COUNTERPART = ["name", "metadata", "resources", "pipeline_resources"];

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** The keys that a schema has stripped, and the sections that it has emptied for want of `enabled`. */
function leftOut(written: unknown, parsed: unknown, path: Path = []): string[] {
  if (!isObject(written) || !isObject(parsed)) return [];
  return Object.entries(written).flatMap(([key, value]) => {
    const inner = [...path, Array.isArray(written) ? Number(key) : key];
    const where = z.core.toDotPath(inner);
    if (!Object.hasOwn(parsed, key)) return `${where} is not a key that Weir knows of GlassFlow, and is left out.`;
    if (parsed[key] === undefined && isObject(value) && !("enabled" in value) && Object.keys(value).length > 0)
      return `${where} is left out, because it does not say "enabled: true".`;
    return leftOut(value, parsed[key], inner);
  });
}

function versionOf(document: Record<string, unknown>): number {
  if (document.version === undefined) return "source" in document ? 2 : 3;
  const digit = /^v?([123])(\.0)?$/i.exec(String(document.version).trim())?.[1];
  if (!digit) throw new ConfigError("The GlassFlow file is not valid. version: must be v1, v2 or v3");
  return Number(digit);
}

/** Any version of a GlassFlow file, as V3. */
export function readGlassFlow(document: unknown, warn: Warn): V3File {
  if (!isObject(document) || !("sink" in document))
    throw new ConfigError("This is not a GlassFlow pipeline file: it has no `sink`.");
  function read<Schema extends z.ZodType>(schema: Schema): z.output<Schema> {
    const parsed = parse(schema, document, "GlassFlow file");
    for (const message of leftOut(document, parsed)) warn(message);
    return parsed;
  }
  const unused = WITHOUT_COUNTERPART.filter((key) => key in document);
  if (unused.length > 0) warn(`Left out, as Weir has no such setting: ${unused.join(", ")}.`);
  if (versionOf(document) < 3) return upgrade(read(v2Schema), warn);
  const file = read(v3Schema);
  if (file.transforms.some(({ type }) => type === "filter"))
    warn(
      "The filter is kept as written, so true keeps a record. Before GlassFlow 3.0 true dropped it, and GlassFlow's own converter does not negate filters: check that this one says what you mean.",
    );
  return file;
}
