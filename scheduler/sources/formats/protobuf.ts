import protobuf from "protobufjs";
import { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import { Char } from "../../../connector/engine/records/chars.ts";
import { JsonInput } from "../../../connector/engine/records/json-input.ts";
import type { Codec, Transcode } from "./codec.ts";
import { closeWith, constant, NULL, writeConstant } from "./json-values.ts";
import { measureOf, scalarOf, wireTypeFor } from "./protobuf-values.ts";
import { numberOf, skipValue, takeContent, WireType, wireTypeOf } from "./protobuf-wire.ts";
import { damaged, Wire } from "./wire.ts";

const ABSENT = -1;
/** These stand for the value of their one field. */
const WRAPPERS = /^\.google\.protobuf\.((Double|Float|U?Int(32|64)|Bool|String|Bytes|List)?Value|Struct)$/;

/** One field of a message. */
interface Slot {
  index: number;
  wireType: WireType;
  isPackable: boolean;
  /** The others of its oneof. */
  rivals: number[];
  /** What precedes its value in JSON. */
  key: DataView;
  /** Its value when it is left out, unless it then has none. */
  fallback: DataView | undefined;
  /** `first` and `last` are the places of its first and last tags. */
  write(wire: Wire, first: number, last: number, out: ByteWriter): void;
}

type Part = Pick<Slot, "wireType" | "fallback" | "write"> & { codec: Codec; isMessage?: boolean };

/** Every type's default is what zeros decode to. */
function defaultOf({ transcode }: Codec, size: number): DataView {
  const out = new ByteWriter();
  transcode(new Wire().open(new JsonInput(Buffer.alloc(size)), 0, size, out), out);
  return constant(out.written().toString());
}

/** Of a scalar that is given twice, the last counts. */
function scalarPart(field: protobuf.Field, type = field.type): Part {
  const codec = scalarOf(field, type);
  const { transcode } = codec;
  return {
    codec,
    wireType: wireTypeFor(type),
    fallback: defaultOf(codec, 8),
    write(wire, _first, last, out) {
      wire.at = last;
      wire.int32();
      transcode(wire, out);
    },
  };
}

/** Calls `visit` after each tag of one field, from its first to its last. `visit` passes the value. */
function eachTag(wire: Wire, first: number, last: number, visit: (tag: number, at: number) => void): void {
  wire.at = first;
  const number = numberOf(wire.int32());
  for (wire.at = first; wire.at <= last; ) {
    const { at } = wire;
    const tag = wire.int32();
    if (numberOf(tag) === number) visit(tag, at);
    else skipValue(wire, tag);
  }
}

/** A message that is given in pieces is the message of their bytes joined. */
function messagePart(codec: Codec, wireType: WireType): Part {
  function write(wire: Wire, first: number, last: number, out: ByteWriter): void {
    const { input, end } = wire;
    if (first === last && wireType === WireType.Sized) {
      wire.at = first;
      wire.int32();
      wire.moveTo(input, wire.take(wire.uint64()), wire.at);
      codec.transcode(wire, out);
      wire.end = end;
      return;
    }
    const pieces: Buffer[] = [];
    eachTag(wire, first, last, (tag) => pieces.push(takeContent(wire, tag)));
    const { at } = wire;
    const whole = new JsonInput(pieces.length > 1 ? Buffer.concat(pieces) : pieces[0]);
    wire.moveTo(whole, 0, whole.end);
    codec.transcode(wire, out);
    wire.moveTo(input, at, end);
  }
  return { codec, wireType, fallback: undefined, write, isMessage: true };
}

function repeatedPart(item: Part, isMap: boolean): Part {
  const isPackable = !item.isMessage && item.wireType !== WireType.Sized;
  function write(wire: Wire, first: number, last: number, out: ByteWriter): void {
    out.byte(isMap ? Char.OpenBrace : Char.OpenBracket);
    eachTag(wire, first, last, (tag, at) => {
      if (isPackable && wireTypeOf(tag) === WireType.Sized) writePacked(wire, item.codec.transcode, out);
      else {
        item.write(wire, at, at, out);
        out.byte(Char.Comma);
      }
      wire.checkSize(out);
    });
    closeWith(isMap ? Char.CloseBrace : Char.CloseBracket, out);
  }
  const codec = { type: isMap ? "object" : "array", transcode: item.codec.transcode };
  return { ...item, codec, fallback: constant(isMap ? "{}" : "[]"), write };
}

function writePacked(wire: Wire, transcode: Transcode, out: ByteWriter): void {
  const { input, end } = wire;
  for (wire.moveTo(input, wire.take(wire.uint64()), wire.at); wire.at < wire.end; out.byte(Char.Comma)) {
    transcode(wire, out);
    wire.checkSize(out);
  }
  wire.end = end;
}

/** Fields come in any order and any number of times, so a message is indexed first, and then written in the schema's order. */
class Layout {
  private readonly slots: Slot[] = [];
  private readonly byNumber: (Slot | undefined)[] = [];
  /** By depth, since a message may hold its own kind: each slot's first and last place. */
  private readonly places: Int32Array[] = [];

  add(
    number: number,
    key: string,
    { wireType, fallback, write }: Part,
    isPackable = false,
    rivals: number[] = [],
  ): void {
    const slot = { index: this.slots.length, key: constant(key), wireType, fallback, write, isPackable, rivals };
    this.slots.push(slot);
    this.byNumber[number] = slot;
  }

  private index(wire: Wire): Int32Array {
    this.places[wire.depth] ??= new Int32Array(this.slots.length * 2);
    const places = this.places[wire.depth];
    for (let at = 0; at < places.length; at += 2) places[at] = ABSENT;
    while (wire.at < wire.end) {
      const { at } = wire;
      const tag = wire.int32();
      skipValue(wire, tag);
      const slot = this.byNumber[numberOf(tag)];
      if (slot === undefined) continue;
      if (wireTypeOf(tag) !== slot.wireType && !(slot.isPackable && wireTypeOf(tag) === WireType.Sized))
        damaged(`field ${numberOf(tag)} has another wire type`);
      for (let rival = 0; rival < slot.rivals.length; rival++) places[slot.rivals[rival] * 2] = ABSENT;
      if (places[slot.index * 2] === ABSENT) places[slot.index * 2] = at;
      places[slot.index * 2 + 1] = at;
    }
    return places;
  }

  /** Each field that has a value, after its key. */
  writeFields(wire: Wire, out: ByteWriter): void {
    wire.enter(out);
    const { slots } = this;
    const places = this.index(wire);
    for (let index = 0; index < slots.length; index++) {
      const { key, fallback, write } = slots[index];
      const first = places[index * 2];
      if (first === ABSENT && fallback === undefined) continue;
      writeConstant(key, out);
      if (first === ABSENT) writeConstant(fallback as DataView, out);
      else write(wire, first, places[index * 2 + 1], out);
    }
    wire.at = wire.end;
    wire.depth--;
  }
}

/** Writes `"key":value`. */
function entryCodec(key: Part, value: Part): Codec {
  const isText = key.wireType === WireType.Sized;
  const layout = new Layout();
  layout.add(1, isText ? "" : '"', key);
  layout.add(2, isText ? ":" : '":', { ...value, fallback: value.fallback ?? NULL });
  return { transcode: (wire, out) => layout.writeFields(wire, out) };
}

const mapPart = (key: Part, value: Part) => repeatedPart(messagePart(entryCodec(key, value), WireType.Sized), true);

/** A codec's `transcode` takes all that is left on the wire for one message. */
export function compileMessage(root: protobuf.Type): Codec {
  const compiled = new Map<protobuf.Type, Codec>();

  function singlePart(field: protobuf.Field): Part {
    const { resolvedType: type, delimited } = field;
    if (!(type instanceof protobuf.Type)) return scalarPart(field);
    return messagePart(
      measureOf(field, type) ?? codecOf(type),
      delimited && !field.map ? WireType.Group : WireType.Sized,
    );
  }

  function partOf(field: protobuf.Field): Part {
    const { resolvedType: type } = field;
    // Older registries spell a map as a list of its entries.
    const entry = type instanceof protobuf.Type && type.getOption("map_entry") ? type.fieldsById : {};
    if (entry[1] && entry[2] && !entry[1].resolvedType) return mapPart(scalarPart(entry[1]), singlePart(entry[2]));
    const one = singlePart(field);
    if (field instanceof protobuf.MapField) return mapPart(scalarPart(field, field.keyType), one);
    if (field.repeated) return repeatedPart(one, false);
    return field.hasPresence || field.partOf ? { ...one, fallback: undefined } : one;
  }

  function codecOf(type: protobuf.Type): Codec {
    const known = compiled.get(type);
    if (known) return known;
    const layout = new Layout();
    const isWrapper = WRAPPERS.test(type.fullName);
    const fields = new Map<string, Codec>();
    const transcode: Transcode = (wire, out) => {
      const start = out.length;
      layout.writeFields(wire, out);
      if (out.length === start) out.text(isWrapper ? "null" : "{}");
      else if (!isWrapper) {
        // Each key follows a comma, and the first of those becomes the brace.
        out.view.setUint8(start, Char.OpenBrace);
        out.byte(Char.CloseBrace);
      }
    };
    const codec: Codec = { type: "object", fields: isWrapper ? undefined : fields, transcode };
    compiled.set(type, codec);
    const all = type.fieldsArray;
    for (const field of all) {
      const part = partOf(field);
      const rivals = field.partOf?.fieldsArray.filter((other) => other !== field).map((other) => all.indexOf(other));
      const isPackable = field.repeated && !part.isMessage;
      layout.add(field.id, isWrapper ? "" : `,${JSON.stringify(field.name)}:`, part, isPackable, rivals);
      fields.set(field.name, part.codec);
      if (isWrapper) codec.type = all.length === 1 ? part.codec.type : "String";
    }
    return codec;
  }

  return codecOf(root);
}
