import avro from "avsc";
import protobuf from "protobufjs";
import { onTestFinished } from "vitest";
import { framed, startRegistry } from "../../tools/schema-registry.ts";

export { framed };

export const record = (name, fields) => ({
  type: "record",
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
});

/** Its longs may be bigints. */
export function avroType(schema, options = {}) {
  const long = avro.types.LongType.__with({
    fromBuffer: (bytes) => bytes.readBigInt64LE(),
    toBuffer: (value) => Buffer.from(BigInt64Array.of(BigInt(value)).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value) => typeof value === "bigint" || Number.isInteger(value),
    compare: () => 0,
  });
  return avro.Type.forSchema(schema, {
    typeHook: (part) => (part === "long" || (part.type === "long" && !part.name) ? long : undefined),
    ...options,
  });
}

export function protobufRoot(...texts) {
  const root = new protobuf.Root();
  for (const name of ["timestamp", "wrappers", "struct", "duration"])
    root.addJSON(protobuf.common.get(`google/protobuf/${name}.proto`).nested);
  for (const text of texts) protobuf.parse(text, root, { keepCase: true });
  return root.resolveAll();
}

export const encodeProtobuf = (type, value) => Buffer.from(type.encode(type.fromObject(value)).finish());

/** A registry of the test's own. */
export async function makeRegistry(options) {
  const registry = await startRegistry(options);
  onTestFinished(registry.stop);
  return {
    ...registry,
    /** Registers a schema, and returns what makes its messages. */
    avro(schema, subject = "events-value") {
      const [id, type] = [registry.register(subject, schema), avroType(schema)];
      return (value) => framed(id, type.toBuffer(value));
    },
  };
}
