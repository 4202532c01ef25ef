import { Char } from "../../../connector/engine/records/chars.ts";
import { type Codec, SchemaError, type SchemaText, type Transcode } from "./codec.ts";
import {
  closeWith,
  constant,
  DOUBLE,
  FALSE,
  FLOAT,
  NULL,
  TRUE,
  writeBase64,
  writeConstant,
  writeInteger,
  writeString,
} from "./json-values.ts";
import {
  CONNECT_DECIMAL,
  CONNECT_PRECISION,
  decimalType,
  INTEGER_MEANINGS,
  textType,
  VARIABLE_DECIMAL,
  writeDecimal,
} from "./logical-types.ts";
import { damaged, type Wire } from "./wire.ts";

type Definition = Record<string, unknown>;

const NOTHING: Codec = { transcode: (_, out) => writeConstant(NULL, out) };

function pick<Item>(items: Item[], index: number | bigint, what: string): Item {
  return items[Number(index)] ?? damaged(`${what} is out of range`);
}

const TRUTHS = [FALSE, TRUE];
const BOOLEAN: Codec = {
  type: "Bool",
  transcode: (wire, out) => writeConstant(pick(TRUTHS, wire.view.getUint8(wire.take(1)), "a boolean"), out),
};

const transcodeString: Transcode = (wire, out) => writeString(wire.view, wire.take(wire.zigzag()), wire.at, out);

function integer(type: string, logicalName: unknown): Codec {
  const meaning = INTEGER_MEANINGS.get(logicalName);
  if (meaning) return { type: meaning.type, transcode: (wire, out) => meaning.write(wire.zigzag(), out) };
  return { type, transcode: (wire, out) => writeInteger(wire.zigzag(), out) };
}

/** With no `size`, each value has its own. */
function binary(definition: Definition, logicalName: unknown, size?: number): Codec {
  const read = (wire: Wire) => wire.since(wire.take(size ?? wire.zigzag()));
  if (logicalName === "decimal" || logicalName === CONNECT_DECIMAL) {
    const parameters = Object(definition["connect.parameters"]);
    const { precision = parameters[CONNECT_PRECISION], scale = parameters.scale ?? 0 } = definition;
    return {
      type: decimalType(precision, scale),
      transcode: (wire, out) => writeDecimal(read(wire), Number(scale), out),
    };
  }
  if (logicalName === "uuid" && size === 16) {
    const spell = (hex: string) => hex.replace(/(.{8})(.{4})(.{4})(.{4})(.*)/, '"$1-$2-$3-$4-$5"');
    return { type: "UUID", transcode: (wire, out) => void out.text(spell(read(wire).toString("hex"))) };
  }
  return { type: "String", transcode: (wire, out) => writeBase64(read(wire), out) };
}

const SCALE_AND_VALUE: Codec = {
  type: decimalType(),
  transcode(wire, out) {
    const scale = Number(wire.zigzag());
    writeDecimal(wire.since(wire.take(wire.zigzag())), scale, out);
  },
};

function enumeration(symbols: unknown[]): Codec {
  const texts = symbols.map((symbol) => constant(JSON.stringify(String(symbol))));
  return { type: "String", transcode: (wire, out) => writeConstant(pick(texts, wire.zigzag(), "an enum"), out) };
}

/** A value is written bare, without the name of its branch. */
function union(branches: Codec[]): Codec {
  const [first, ...others] = branches.filter((branch) => branch !== NOTHING);
  return {
    ...(others.length > 0 ? { type: "String", branches } : first),
    transcode: (wire, out) => pick(branches, wire.zigzag(), "a union's branch").transcode(wire, out),
  };
}

/** Arrays and maps come in blocks. A negative count is followed by the block's size. */
function blocks(item: Codec, isMap: boolean): Codec {
  return {
    type: isMap ? "object" : "array",
    transcode(wire, out) {
      wire.enter(out);
      out.byte(isMap ? Char.OpenBrace : Char.OpenBracket);
      for (let count = Number(wire.zigzag()); count !== 0; count = Number(wire.zigzag())) {
        if (count < 0) wire.zigzag();
        for (let left = Math.abs(count); left > 0; left--) {
          if (isMap) {
            transcodeString(wire, out);
            out.byte(Char.Colon);
          }
          item.transcode(wire, out);
          out.byte(Char.Comma);
          wire.checkSize(out);
        }
      }
      closeWith(isMap ? Char.CloseBrace : Char.CloseBracket, out);
      wire.depth--;
    },
  };
}

/** It exists before its fields, since they may refer to it. */
function emptyRecord() {
  const fields = new Map<string, Codec>();
  const keys: DataView[] = [];
  const values: Transcode[] = [];
  const transcode: Transcode = (wire, out) => {
    wire.enter(out);
    out.byte(Char.OpenBrace);
    for (let index = 0; index < keys.length; index++) {
      writeConstant(keys[index], out);
      values[index](wire, out);
    }
    out.byte(Char.CloseBrace);
    wire.depth--;
  };
  function add(name: unknown, field: Codec): void {
    if (typeof name !== "string" || fields.has(name)) throw new SchemaError("each field needs a name of its own");
    keys.push(constant(`${keys.length > 0 ? "," : ""}${JSON.stringify(name)}:`));
    values.push(field.transcode);
    fields.set(name, field);
  }
  return { codec: { type: "object", fields, transcode }, add };
}

function listIn(definition: Definition, key: string): Definition[] {
  const list = definition[key];
  if (!Array.isArray(list)) throw new SchemaError(`${definition.name} needs a list of ${key}`);
  return list;
}

const fullName = (name: string, namespace: unknown) =>
  name.includes(".") || !namespace ? name : `${namespace}.${name}`;

/** A schema is JSON, and is walked as such: the Avro libraries turn its names into code, and drop Connect's attributes. */
export function compileAvro({ text, references }: SchemaText): Codec {
  const named = new Map<string, Codec>();

  function define(definition: Definition, outer: string, logicalName: unknown): Codec {
    if (typeof definition.name !== "string") throw new SchemaError(`each ${definition.type} needs a name`);
    const name = fullName(definition.name, definition.namespace ?? outer);
    const known = (codec: Codec) => named.set(name, codec).get(name) as Codec;
    if (definition.type === "enum") return known(enumeration(listIn(definition, "symbols")));
    if (definition.type === "fixed") {
      if (!Number.isInteger(definition.size)) throw new SchemaError(`${name} needs a size`);
      return known(binary(definition, logicalName, Number(definition.size)));
    }
    const fields = listIn(definition, "fields");
    if (name === VARIABLE_DECIMAL && fields.map(({ type }) => type).join() === "int,bytes")
      return known(SCALE_AND_VALUE);
    const { codec, add } = emptyRecord();
    known(codec);
    for (const field of fields) add(field.name, compile(field.type, name.split(".").slice(0, -1).join(".")));
    return codec;
  }

  function compile(schema: unknown, namespace: string): Codec {
    if (Array.isArray(schema)) return union(schema.map((branch) => compile(branch, namespace)));
    const definition: Definition = typeof schema === "string" ? { type: schema } : Object(schema);
    const { type, logicalType: logicalName = definition["connect.name"] } = definition;
    switch (type) {
      case "null":
        return NOTHING;
      case "boolean":
        return BOOLEAN;
      case "int":
        return integer("Int32", logicalName);
      case "long":
        return integer("Int64", logicalName);
      case "float":
        return FLOAT;
      case "double":
        return DOUBLE;
      case "string":
        return { type: textType(logicalName), transcode: transcodeString };
      case "bytes":
        return binary(definition, logicalName);
      case "array":
        return blocks(compile(definition.items, namespace), false);
      case "map":
        return blocks(compile(definition.values, namespace), true);
      case "record":
      case "error":
      case "enum":
      case "fixed":
        return define(definition, namespace, logicalName);
    }
    if (type && typeof type === "object") return compile(type, namespace);
    const codec = named.get(fullName(String(type), namespace)) ?? named.get(String(type));
    if (!codec) throw new SchemaError(`the type ${type} is not defined`);
    return codec;
  }

  for (const reference of references.values()) compile(JSON.parse(reference), "");
  const codec = compile(JSON.parse(text), "");
  return {
    ...codec,
    transcode(wire, out) {
      codec.transcode(wire, out);
      if (wire.at < wire.end) damaged("bytes are left over");
    },
  };
}
