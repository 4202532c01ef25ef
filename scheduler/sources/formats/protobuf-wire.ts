import { damaged, type Wire } from "./wire.ts";

export const enum WireType {
  Varint,
  Fixed64,
  Sized,
  Group,
  GroupEnd,
  Fixed32,
}

export const numberOf = (tag: number) => tag >>> 3;
export const wireTypeOf = (tag: number): WireType => tag & 7;

const GROUP_DEPTH_MAX = 100;

/** Passes the value that follows `tag`. Returns where its content ends, which for a group is before its closing tag. */
export function skipValue(wire: Wire, tag: number, depth = 0): number {
  if (numberOf(tag) === 0) damaged("a field has the number 0");
  switch (wireTypeOf(tag)) {
    case WireType.Varint:
      wire.int32();
      break;
    case WireType.Fixed64:
      wire.take(8);
      break;
    case WireType.Sized:
      wire.take(wire.uint64());
      break;
    case WireType.Fixed32:
      wire.take(4);
      break;
    case WireType.Group:
      while (depth < GROUP_DEPTH_MAX) {
        const end = wire.at;
        const inner = wire.int32();
        if (inner === tag + 1) return end;
        skipValue(wire, inner, depth + 1);
      }
      return damaged("its groups are nested too deep");
    default:
      damaged("a field has no valid wire type");
  }
  return wire.at;
}

/** Passes the sized value or the group that follows `tag`, and returns its content. */
export function takeContent(wire: Wire, tag: number): Buffer {
  if (wireTypeOf(tag) === WireType.Sized) return wire.since(wire.take(wire.uint64()));
  const start = wire.at;
  return wire.input.bytes.subarray(start, skipValue(wire, tag));
}
