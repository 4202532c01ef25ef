import protobuf from "protobufjs";
import descriptor from "protobufjs/google/protobuf/descriptor.json" with { type: "json" };
import { SchemaError, type SchemaText } from "./codec.ts";

const googleType = (message: string) => `syntax = "proto3"; package google.type; message ${message}`;

/** Registries know these themselves, so a schema has no reference for them. */
const BUILT_IN = new Map([
  ["confluent/meta.proto", ""],
  [
    "confluent/type/decimal.proto",
    'syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }',
  ],
  ["google/type/date.proto", googleType("Date { int32 year = 1; int32 month = 2; int32 day = 3; }")],
  ["google/type/decimal.proto", googleType("Decimal { string value = 1; }")],
  ["google/type/latlng.proto", googleType("LatLng { double latitude = 1; double longitude = 2; }")],
  ["google/type/money.proto", googleType("Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }")],
  [
    "google/type/timeofday.proto",
    googleType("TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"),
  ],
]);

const wellKnown = (name: string): protobuf.INamespace | null =>
  name === "google/protobuf/descriptor.proto"
    ? descriptor
    : name.startsWith("google/protobuf/")
      ? protobuf.common.get(name)
      : null;

export const isBuiltIn = (name: string) => BUILT_IN.has(name) || Boolean(wellKnown(name));

export function importsOf(text: string): string[] {
  const { imports = [], weakImports = [] } = protobuf.parse(text);
  return [...imports, ...weakImports];
}

export const messagesIn = (parent: protobuf.NamespaceBase) =>
  parent.nestedArray.filter((nested) => nested instanceof protobuf.Type);

/** The messages at the top of the schema's own file, in order, with their types resolved. */
export function parseProtobuf({ text, references }: SchemaText): protobuf.Type[] {
  const root = new protobuf.Root();
  const parse = (source: string) => protobuf.parse(source, root, { keepCase: true });
  const { package: name } = parse(text);
  const own = messagesIn(name ? root.define(name) : root);
  const imports = new Set(importsOf(text));
  for (const file of imports) {
    const known = wellKnown(file);
    const source = references.get(file) ?? BUILT_IN.get(file);
    if (known) root.addJSON(known.nested ?? {});
    else if (source === undefined) throw new SchemaError(`it imports ${file}, which is not among its references`);
    else for (const further of parse(source).imports ?? []) imports.add(further);
  }
  root.resolveAll();
  return own;
}
