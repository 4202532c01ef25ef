import { Span } from "../../../connector/engine/records/json-input.ts";
import { type Codec, SchemaError, type SchemaText } from "./codec.ts";
import { arrayShape, connectShape, objectShape, type Shape, writeShaped } from "./json-shapes.ts";
import { textType } from "./logical-types.ts";

/** `number` is not here: it may have more digits than a float, and only its values tell. */
const PLAIN_TYPES = new Map<unknown, string>(
  Object.entries({
    ...{ boolean: "Bool", integer: "Int64", float: "Float32", double: "Float64" },
    ...{ int8: "Int8", int16: "Int16", int32: "Int32", int64: "Int64", bytes: "String" },
  }),
);

/** The `schema` that Kafka Connect's JSON converter puts beside each `payload`. */
export function shapeOfConnectSchema(schema: unknown): Shape {
  const { type, name, parameters, fields, items } = Object(schema);
  const semantic = connectShape(name, Object(parameters));
  if (semantic) return semantic;
  if (type === "array") return arrayShape(shapeOfConnectSchema(items));
  if (type === "struct" && Array.isArray(fields))
    return objectShape(new Map(fields.map((field) => [String(field?.field), shapeOfConnectSchema(field)])));
  return { type: type === "string" ? textType(name) : PLAIN_TYPES.get(type) };
}

/** Only what names a type counts. A field that it leaves open gets its type from its values. */
function shapeOfJsonSchema(root: unknown, references: SchemaText["references"]): Shape {
  const documents = new Map([...references].map(([name, text]) => [name, JSON.parse(text)]));
  const shapes = new Map<unknown, Shape>();

  function follow(reference: string, home: unknown): Shape {
    const [name, pointer = ""] = reference.split("#");
    const document = name ? documents.get(name) : home;
    const keys = pointer.split("/").slice(1);
    const target = keys.reduce((part, key) => part?.[key.replaceAll("~1", "/").replaceAll("~0", "~")], document);
    return shapeOf(target, document);
  }

  function describe(schema: unknown, home: unknown): Shape {
    const { $ref, type, oneOf, anyOf = oneOf, title, format, properties, items, ...more } = Object(schema);
    if (typeof $ref === "string") return follow($ref, home);
    const branches = Array.isArray(anyOf) ? anyOf.filter((branch) => branch?.type !== "null") : [];
    if (branches.length === 1 && !properties) return shapeOf(branches[0], home);
    const kinds = [type ?? (properties ? "object" : [])].flat().filter((kind) => kind !== "null");
    if (kinds.length !== 1) return {};
    const semantic = connectShape(title, Object(more["connect.parameters"]));
    if (semantic) return semantic;
    if (kinds[0] === "array") return arrayShape(shapeOf(items, home));
    if (kinds[0] === "object")
      return objectShape(
        new Map(Object.entries(properties ?? {}).map(([name, field]) => [name, shapeOf(field, home)])),
      );
    if (/^float(32|64)$/.test(more["connect.type"])) return { type: more["connect.type"].replace("f", "F") };
    if (kinds[0] !== "string") return { type: PLAIN_TYPES.get(kinds[0]) };
    return { type: textType(format ?? (String(title).includes(".") && title)) };
  }

  function shapeOf(schema: unknown, home: unknown): Shape {
    // A schema that holds itself meets the blank.
    if (!shapes.has(schema)) shapes.set(schema, {}).set(schema, describe(schema, home));
    return shapes.get(schema) as Shape;
  }

  return shapeOf(root, root);
}

export function compileJsonSchema({ text, references }: SchemaText): Codec {
  const root = JSON.parse(text);
  if (root?.type === "record") throw new SchemaError("it is an Avro schema");
  const shape = shapeOfJsonSchema(root, references);
  const span = new Span();
  return {
    ...shape,
    transcode({ input, at, end }, out) {
      if (shape.respell) {
        input.end = end;
        input.finish(input.scan(at, span, 0));
        writeShaped(shape, input, span, out);
      } else out.copyBytes(input.bytes.subarray(at, end));
    },
  };
}
