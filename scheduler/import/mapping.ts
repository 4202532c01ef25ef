import type { Join, Sink, V3File } from "../../spec/glassflow.ts";
import { ConfigError } from "../../spec/parse.ts";
import { bracketed, warnIfUnreadable } from "./expressions.ts";
import { rightPrefix } from "./join.ts";
import type { Warn } from "./warn.ts";

type Entry = Sink["mapping"][number];

/** Where a column's value comes from, and its GlassFlow type if that is known. */
type Origin = ({ field: string } | { expression: string }) & { type: string | undefined };

/** GlassFlow leaves a result of any other `output_type` as it is, but for `bool`. */
function cast(expression: string, type: string | undefined): string {
  if (type === "string") return `toString${bracketed(expression)}`;
  if (type === "float64") return `float(${bracketed(expression)} ?? 0)`;
  return type === "int" || type === "int64" ? `int(${bracketed(expression)} ?? 0)` : expression;
}

/** GlassFlow never makes a table, so it lets these go without their parameters. */
const INCOMPLETE_TYPE = /\b(Enum8|Enum16|FixedString|Array|Map)\b(?!\s*\()/;

const declaredIn = ({ sources }: V3File, name: string, sourceId?: string) =>
  sources
    .flatMap((source) =>
      source.type === "kafka" && source.source_id === (sourceId ?? source.source_id) ? source.schema_fields : [],
    )
    .find((field) => field.name === name);

function joinedOrigin(file: V3File, join: Join, entry: Entry): Origin {
  // The right side wins a clash of names.
  const sides = [join.right_source.source_id, join.left_source.source_id];
  const named = sides.filter((side) => side === entry.source_id);
  const candidates = named.length > 0 ? named : sides;
  const outputs = candidates.flatMap((side) => join.output_fields.filter(({ source_id }) => source_id === side));
  const { source_id, name } = outputs.find(({ name, output_name = name }) => output_name === entry.name) ?? {
    source_id: named[0] ?? sides.find((side) => declaredIn(file, entry.name, side)),
    name: entry.name,
  };
  if (!source_id)
    throw new ConfigError(`The column ${entry.column_name} is mapped from ${name}, which the join does not give.`);
  const prefix = source_id === join.right_source.source_id ? rightPrefix(join) : "";
  return { field: prefix + name, type: declaredIn(file, name, source_id)?.type };
}

/** Finds each entry's origin: in the join's output, or else the stateless step's, or else the source. */
function originFinder(file: V3File, warn: Warn): (entry: Entry) => Origin {
  const { join } = file;
  const [stateless, ...others] = file.transforms.filter((step) => step.type === "stateless");
  if (join && stateless) warn("The stateless transform is left out: GlassFlow does not run one beside a join.");
  if (join) return (entry) => joinedOrigin(file, join, entry);
  if (others.length > 0) warn("There are several stateless transforms. Only the first is carried over.");
  return ({ name, column_name }) => {
    const output = stateless?.config.transforms.findLast(({ output_name }) => output_name === name);
    if (!output) {
      if (stateless) warn(`${name} is not an output of the stateless transform, so it is taken from the source.`);
      return { field: name, type: declaredIn(file, name)?.type };
    }
    const { expression, output_type: type } = output;
    warnIfUnreadable(expression, column_name, warn);
    if (type === "bool") warn(`${name} is not cast to bool: its expression has to give a boolean, 0 or 1.`);
    return { expression: cast(expression, type), type };
  };
}

function typeOf({ column_name, column_type = "" }: Entry, { type }: Origin, warn: Warn) {
  if (INCOMPLETE_TYPE.test(column_type)) {
    warn(`The type of ${column_name} lacks its parameters and is left out. That matters only if the table is missing.`);
    return {};
  }
  const isTime = /^(\w+\()*DateTime/.test(column_type) && !/^(Array|Map)/.test(column_type);
  const isText = type === "string" || type === "bytes";
  if (isTime && isText && /'(?!UTC')\w[^']*'/.test(column_type))
    warn(`In ${column_name}, a time with no zone is now read in the column's zone. GlassFlow read it as UTC.`);
  return { type: column_type || undefined, unit: isTime && !isText ? "s" : undefined };
}

/**
 * The transform that lets only the mapped values through, and their columns. Each value takes its column's name:
 * under its own, it would also fill a column of that name that the mapping leaves alone.
 */
export function mappingOf(file: V3File, warn: Warn) {
  const { mapping } = file.sink;
  if (mapping.length === 0) throw new ConfigError("The GlassFlow file maps no field to a column.");
  const originOf = originFinder(file, warn);
  const entries = mapping.map((entry) => ({ entry, origin: originOf(entry) }));
  const set = new Map<string, string>();
  const firstColumns = new Map<string, string>();
  const columns = entries.map(({ entry, origin }) => {
    const name = entry.column_name;
    let from: string | undefined;
    if ("expression" in origin) set.set(name, origin.expression);
    else if (firstColumns.has(origin.field)) from = firstColumns.get(origin.field);
    else firstColumns.set(origin.field, name);
    return { name, from, ...typeOf(entry, origin, warn) };
  });
  const moved = [...firstColumns].filter(([field, column]) => field !== column).map(([field]) => field);
  // Renaming a nested field takes it out of its parent, unless the parent is renamed too, if only to the same name.
  const rename = [...firstColumns].filter(([field]) => moved.some((name) => `${name}.`.startsWith(`${field}.`)));
  const transform = {
    set: set.size > 0 ? Object.fromEntries(set) : undefined,
    rename: rename.length > 0 ? Object.fromEntries(rename) : undefined,
    select: columns.filter(({ from }) => !from).map(({ name }) => name),
  };
  return { transform, columns };
}
