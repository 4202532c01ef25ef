import type { ByteWriter } from "../../connector/engine/records/byte-writer.ts";
import { Char } from "../../connector/engine/records/chars.ts";
import {
  JsonInput,
  JsonSyntaxError,
  Kind,
  type Span,
  scanDocument,
} from "../../connector/engine/records/json-input.ts";
import { RecordReader } from "../sources/record-reader.ts";
import { type Chunk, isMetaField } from "../sources/source.ts";
import type { StreamSchema } from "../tables/stream-schema.ts";
import { type Outcome, RowMaker } from "./row-maker.ts";

const EMPTY_RECORD = new JsonInput(Buffer.from("{}"));

function isJson(text: string): boolean {
  try {
    return Boolean(scanDocument(new JsonInput(Buffer.from(text))));
  } catch (error) {
    if (error instanceof JsonSyntaxError) return false;
    throw error;
  }
}

/** Makes the primary key of a delete from a message's key: a JSON object with its fields, or the value of its only one. */
export class TombstoneMaker {
  readonly rows: RowMaker;
  private readonly reader = new RecordReader();
  private readonly key = this.reader.field("_kafka.key");
  private readonly decodedKey = this.reader.field("_kafka.decoded_key");
  /** The source's fields that the primary key is made from. */
  private readonly fields: string[];
  private readonly spans: Span[];

  constructor(schema: StreamSchema) {
    const columns = schema.columns.filter(({ name }) => schema.plan.key.includes(name));
    this.rows = new RowMaker(
      schema,
      columns.map((column) => ({ ...column, hasDefault: false })),
      false,
    );
    const { source, output } = this.rows.reader;
    const inputs = new Set(columns.flatMap(({ field }) => output.inputsOf(field)));
    this.fields = [...inputs].filter((field) => !isMetaField(field));
    this.spans = this.fields.map((field) => source.field(field));
  }

  write(chunk: Chunk, index: number, out: ByteWriter): Outcome {
    const { reader, key, decodedKey, fields } = this;
    const unread = reader.read(chunk, index, EMPTY_RECORD);
    if (unread !== undefined) return unread;
    if (key.kind !== Kind.String) return "it is a tombstone with no key";
    const text = reader.input.text(decodedKey.kind === Kind.String ? decodedKey : key);
    const first = text.charCodeAt(0);
    // Taken as text, it would delete a row that is not there, and leave the one that is.
    if (first === 0 && chunk.originals && fields.length > 0)
      return "it is a tombstone, and its key begins with a schema id that was not read";
    const value = first === Char.Quote && isJson(text) ? text : JSON.stringify(text);
    const record =
      first === Char.OpenBrace && isJson(text)
        ? text
        : fields.length === 1
          ? `{${JSON.stringify(fields[0])}:${value}}`
          : "{}";
    const fault = this.rows.write(chunk, index, out, new JsonInput(Buffer.from(record)));
    // An expression may make a key even of nothing, and that would be another row's.
    const lacking = fields.find((_, at) => this.spans[at].kind <= Kind.Null);
    if (fault === undefined && lacking) return `it is a tombstone, and its key lacks ${JSON.stringify(lacking)}`;
    return typeof fault === "string" ? `it is a tombstone, and ${fault}` : fault;
  }
}
