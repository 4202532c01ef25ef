import type protobuf from "protobufjs";
import { messageOf } from "../../../connector/engine/clickhouse/errors.ts";
import type { WriterSchema } from "../stream.ts";
import { compileAvro } from "./avro.ts";
import { type Codec, SchemaError, type SchemaText } from "./codec.ts";
import { compileJsonSchema } from "./json-schemas.ts";
import { DecodeError, damaged, type Wire } from "./wire.ts";

export type Writer = WriterSchema & Codec;

/** A compiled schema. One of Protobuf's has many messages, and each is a writer. */
export interface Schema {
  /** Reads what follows the id in Confluent's framing. */
  framed(wire: Wire): Writer;
  bare(wire: Wire): Writer;
}

const INDEXES_MAX = 100;

/** `message` names the one to read, whatever the framing says. */
async function compileProtobuf(id: string, text: SchemaText, message: string | undefined): Promise<Schema> {
  const [{ compileMessage }, { messagesIn, parseProtobuf }] = await Promise.all([
    import("./protobuf.ts"),
    import("./protobuf-schema.ts"),
  ]);
  const messages = parseProtobuf(text);
  if (messages.length === 0) throw new SchemaError("it defines no message");
  const withNested = (types: protobuf.Type[]): protobuf.Type[] =>
    types.flatMap((type) => [type, ...withNested(messagesIn(type))]);
  const nameOf = ({ fullName }: protobuf.Type) => fullName.slice(1);
  const all = withNested(messages);
  const chosen = all.find((type) => nameOf(type) === message) ?? all.find(({ name }) => name === message);
  if (message && !chosen) throw new SchemaError(`it has no message ${message}, only ${all.map(nameOf).join(", ")}`);
  const writers = new Map<protobuf.Type, Writer>();
  function writerOf(type: protobuf.Type): Writer {
    let writer = writers.get(type);
    if (!writer) {
      writer = { ...compileMessage(type), id: `${id} (${nameOf(type)})` };
      writers.set(type, writer);
    }
    return writer;
  }
  return {
    // The indexes lead to a nested message. A count of zero is short for the first one.
    framed(wire) {
      const count = wire.zigzag();
      if (count < 0 || count > INDEXES_MAX) damaged("its message indexes are out of range");
      let type = messages[0];
      for (let level = 0; level < count; level++) {
        const index = Number(wire.zigzag());
        if (!chosen) type = (level === 0 ? messages : messagesIn(type))[index] ?? damaged("no message has its index");
      }
      return writerOf(chosen ?? type);
    },
    bare() {
      if (chosen || messages.length === 1) return writerOf(chosen ?? messages[0]);
      throw new DecodeError("its schema has several messages: name one with `message`");
    },
  };
}

/** A topic with several kinds of record has a union of them, and each is a writer. */
function schemaOf(id: string, codec: Codec): Schema {
  const whole = { ...codec, id };
  const kinds = codec.branches?.map(({ fields }, index) => ({ ...whole, fields, id: `${id} (branch ${index})` }));
  function writerOf(wire: Wire): Writer {
    if (!kinds) return whole;
    const { at } = wire;
    const index = Number(wire.zigzag());
    wire.at = at;
    return kinds[index] ?? whole;
  }
  return { framed: writerOf, bare: writerOf };
}

/** Whatever is wrong with the text, it throws a `SchemaError`. */
export async function compileSchema(id: string, text: SchemaText, message?: string): Promise<Schema> {
  try {
    if (text.format === "protobuf") return await compileProtobuf(id, text, message);
    return schemaOf(id, text.format === "avro" ? compileAvro(text) : compileJsonSchema(text));
  } catch (error) {
    // It may quote the schema, and is stored as a dead letter's reason.
    throw new SchemaError(messageOf(error).replace(/\p{Cc}+/gu, " "));
  }
}
