import type { ByteWriter } from "../../../connector/engine/records/byte-writer.ts";
import type { SchemaFormat } from "../../../spec/formats.ts";
import type { StatedType } from "../stream.ts";
import type { Wire } from "./wire.ts";

/** Reads one value, and writes it as JSON. */
export type Transcode = (wire: Wire, out: ByteWriter) => void;

/** One type of a schema, compiled. */
export interface Codec extends StatedType {
  transcode: Transcode;
  /** Of a union of Avro's. */
  branches?: Codec[];
}

export interface SchemaText {
  format: SchemaFormat;
  text: string;
  /** All that it refers to, directly or not, by the name under which it does. */
  references: Map<string, string>;
}

/** The schema cannot be compiled. */
export class SchemaError extends Error {}
